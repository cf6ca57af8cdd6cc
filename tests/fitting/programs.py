"""Small programs on floats, and the comparison of a fitted one with its original."""

import numpy as np
from mlir import ir

import insitu
from insitu.fitting.building import erase_unused
from insitu.fitting.cones import Cone, even_strips
from insitu.fitting.stripping import run_in_strips
from insitu.fitting.survey import Survey
from insitu.support.options import Options
from tests.support import Compiled, parse

TYPES = """
!X = tensor<30x8xf32>
!Wide = tensor<30x64xf32>
#rows = affine_map<(i, j) -> (i, j)>
"""


def feed_forward(fill="", down="", empty="tensor.empty()"):
    """Its peak is %wide. The texts are attributes of two ops, and the op that makes the result."""
    return f"""{TYPES}
func.func @main(%x: !X, %up: tensor<8x64xf32>, %down: tensor<64x8xf32>) -> !X {{
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : !Wide
  %z = linalg.fill {fill} ins(%zero : f32) outs(%e : !Wide) -> !Wide
  %wide = linalg.matmul ins(%x, %up : !X, tensor<8x64xf32>) outs(%z : !Wide) -> !Wide
  %square = arith.mulf %wide, %wide : !Wide
  %e2 = {empty} : !X
  %z2 = linalg.fill ins(%zero : f32) outs(%e2 : !X) -> !X
  %out = linalg.matmul {down} ins(%square, %down : !Wide, tensor<64x8xf32>) outs(%z2 : !X) -> !X
  return %out : !X
}}"""


def bits_of(text, **options):
    """Of the results, and of the memref arguments afterwards, on fixed random inputs."""
    main = ir.SymbolTable(parse(text).operation)["main"]
    types = main.attributes["function_type"].value.inputs
    random = np.random.default_rng(0)
    inputs = [random.normal(size=each.shape).astype(np.float32) for each in types]
    compiled = Compiled(text, **options)
    returned = compiled.program.main(*inputs)
    assert compiled.heap.report().is_clean
    results = returned if isinstance(returned, tuple) else [returned]
    memrefs = [x for x, each in zip(inputs, types, strict=True) if isinstance(each, ir.MemRefType)]
    return [np.asarray(each).tobytes() for each in (*results, *memrefs)]


def fitted(text, size="min", **options):
    """The module and what was done to it. It must compute the same bits as before."""
    module = parse(text)
    outcome = insitu.fit(module, size, **options)
    assert bits_of(str(module), **options) == bits_of(text, **options)
    return module, outcome


def stripped(text, dim, count, **options):
    """The same, with the largest cone of the last result in strips. Gives its ops' names."""
    module = parse(text)
    with module.context, ir.Location.unknown():
        profile = next(Survey(module.operation, Options(**options), may_loop=True).profiles())
        root = profile.ops[-1].operands[-1].value
        cone = Cone(profile, root, even_strips(root, dim, [count]))
        if ops := [member.op for member in cone.grow()]:
            run_in_strips(profile, list(map(profile.position, ops)), dim, count)
            erase_unused(ops)
    assert bits_of(str(module), **options) == bits_of(text, **options)
    return module, [op.name.partition(".")[2] for op in reversed(ops)]
