"""A part is built in its window only if the offset can be computed before the part is."""

import pytest

from tests.support import bufferized, ops_in


@pytest.mark.parametrize(
    ("offset", "is_early"),
    [
        ("arith.divui %i, %c2 : index", True),
        ("affine.apply affine_map<(i) -> (i mod 2)>(%i)", True),
        ("arith.divui %c2, %i : index", False),
        ("arith.remsi %i, %minus : index", False),
        ("index.ceildivs %c2, %i", False),
        ("affine.apply affine_map<(i)[n] -> (i floordiv n)>(%c2)[%i]", False),
    ],
)
def test_an_offset_is_computed_early_only_if_that_cannot_trap(offset, is_early):
    text = f"""func.func private @f(%t: !T, %w: tensor<2xi32>, %i: index) -> !T {{
        %c2 = arith.constant 2 : index
        %minus = arith.constant -1 : index
        %new = arith.addi %w, %w : tensor<2xi32>
        %at = {offset}
        %r = tensor.insert_slice %new into %t[%at] [2] [1] : tensor<2xi32> into !T
        return %r : !T }}"""
    counts = ops_in(bufferized(text))
    assert counts[offset.split()[0]] == 1 + is_early
    assert counts["memref.copy"] == 1 - is_early
