"""Reads a module into a Program: its functions, then the memrefs that pass between them.

This is the last code that writes to the nodes, and the last that walks the input's MLIR.
"""

from collections.abc import Iterable

from insitu.program.nodes import Function, Program
from insitu.read.concurrency import hold_captured_tensors
from insitu.read.functions import find_functions, read_requested_layouts
from insitu.read.memrefs.input_memory import follow_memrefs
from insitu.read.memrefs.materializations import pin_materializations
from insitu.read.reader import Reader, drop_scalar_bodies
from insitu.read.type_reader import TypeReader
from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.graphs import components
from insitu.support.options import Options


def read_program(root: IrOperation, options: Options) -> Program:
    types = TypeReader(bindings_of(root), options)
    functions = list(find_functions(root, types))
    for function in functions:
        with function.limits_reached:
            Reader(function, types, options).read()
    followed = follow_memrefs(functions, types.ir, options)
    for function in functions:
        hold_captured_tensors(function, must_free=options.convention.frees_buffers)
        drop_scalar_bodies(function)
        if function not in followed:  # Otherwise the checker follows them too.
            function.sites = ()
    pin_materializations(functions, donate=options.donate)
    groups = list(components(functions, _callees))
    for group in groups:
        for function in group:
            function.recursive = len(group) > 1 or function in _callees(function)
            read_requested_layouts(function, types)
    return Program(root, functions, groups)


def _callees(function: Function) -> Iterable[Function]:
    return filter(None, map(function.callee, function.calls))
