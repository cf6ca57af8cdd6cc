"""Faults in the planner that give wrong numbers, and that only the Program can show to be faults."""

import pytest

import insitu
from insitu.coalesce import shared_outputs
from insitu.dialects import linalg, scf
from insitu.memory.buffers import Assignment
from insitu.program.views import Permute, Slice
from tests.support import Compiled, bufferized

# Each iteration inserts `{written}` and reads `{read}` of the init.
SHIFT = """
func.func @main(%t: !T) -> !T {{
  %r = scf.forall (%i) in (3) shared_outs(%out = %t) -> !T {{
    %next = affine.apply affine_map<(i) -> (i + 1)>(%i)
    %old = tensor.extract_slice %t[{read}] [{size}] [1] : !T to tensor<{size}xi32>
    %new = arith.addi %old, %old : tensor<{size}xi32>
    scf.forall.in_parallel {{
      tensor.parallel_insert_slice %new into %out[{written}] [{size}] [1] : tensor<{size}xi32> into !T
    }}
  }}
  return %r : !T
}}"""
OTHER_TILE = SHIFT.format(read="%i", written="%next", size=1)
OVERLAPPING_TILES = SHIFT.format(read="%i", written="%i", size=2)
INSERT = """
func.func @main(%t: !T, %part: tensor<2xi32>) -> !T {
  %r = tensor.insert_slice %part into %t[1] [2] [1] : tensor<2xi32> into !T
  return %r : !T
}"""
TRANSPOSE = """
func.func @main(%t: !T) -> !T {
  %square = tensor.expand_shape %t [[0, 1]] output_shape [2, 2] : !T into tensor<2x2xi32>
  %empty = tensor.empty() : tensor<2x2xi32>
  %turned = linalg.transpose ins(%square : tensor<2x2xi32>) outs(%empty : tensor<2x2xi32>) permutation = [1, 0]
  %twice = arith.addi %turned, %turned : tensor<2x2xi32>
  %r = tensor.collapse_shape %twice [[0, 1]] : tensor<2x2xi32> into !T
  return %r : !T
}"""

# The first transpose's view would be right, and has the same types as the second's.
TWO_TRANSPOSES = TRANSPOSE.replace(
    "%twice = arith.addi %turned, %turned",
    """%same = linalg.transpose ins(%square : tensor<2x2xi32>) outs(%empty : tensor<2x2xi32>) permutation = [0, 1]
  %twice = arith.addi %turned, %same""",
)
TURN = Permute((1, 0))


def any_slice(use, output):
    return bool(use.targets) and isinstance(use.targets[0].view, Slice)


def unpermuted(view, source, shape):
    return source.strided(shape, source.explicit_strides(), source.offset)


FAULTS = {
    "the init is read from the output outside the iteration's tile": (
        (shared_outputs, "_takes_own_tile", any_slice),
        (OTHER_TILE, [], [1, 2, 4, 6]),
        "outside the tile of its own iteration",
    ),
    "the init is read from the output although tiles overlap": (
        (scf, "do_tiles_meet", lambda *_: False),
        (OVERLAPPING_TILES, [], [2, 4, 6, 8]),
        "where another iteration may write it",
    ),
    "an inserted tensor is never copied": (
        (Assignment, "copies_into", lambda *_: False),
        (INSERT, [[7, 8]], [1, 7, 8, 4]),
        "copies nothing, but its source is not in its place",
    ),
    "a transposed view has the strides of its source": (
        (Permute, "layout", unpermuted),
        (TRANSPOSE, [], [2, 6, 4, 8]),
        "has wrong strides",
    ),
    "a transpose is read with the wrong permutation": (
        (linalg, "_permutation", lambda *_: Permute((0, 1))),
        (TRANSPOSE, [], [2, 6, 4, 8]),
        "has wrong strides",
    ),
    "a transpose is read with the permutation of another": (
        (linalg, "_permutation", lambda *_: TURN),
        (TWO_TRANSPOSES, [], [2, 5, 5, 8]),
        "has wrong strides",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_checker_rejects_the_fault(name, monkeypatch):
    fault, (text, more, right), message = FAULTS[name]
    assert Compiled(text, donate=True)([1, 2, 3, 4], *more) == right
    monkeypatch.setattr(*fault)
    assert Compiled(text, donate=True, verify=False)([1, 2, 3, 4], *more) != right
    with pytest.raises(insitu.InsituError, match=message):
        bufferized(text, donate=True)
