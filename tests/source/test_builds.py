"""Loading the bindings for a command."""

import subprocess
import sys

CODE = """
import sys
from insitu.source.builds import load_build

ir = load_build("mlir").ir
print("numpy" in sys.modules)
with ir.Context() as context, ir.Location.unknown():
    print(ir.AttrBuilder.get("I64ElementsAttr")([1, 2], context))
import numpy
print(numpy.ones(2).sum())
"""


def test_numpy_is_loaded_only_once_it_is_used():
    lines = subprocess.check_output([sys.executable, "-c", CODE], text=True).splitlines()
    assert lines == ["False", "dense<[1, 2]> : tensor<2xi64>", "2.0"]


def test_parsing_leaves_the_op_classes_of_the_host_program_on():
    code = """
from insitu.source import Input, parse
print(type(parse(Input("in.mlir", b"func.func private @f()")).body.operations[0]).__name__)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "FuncOp\n"
