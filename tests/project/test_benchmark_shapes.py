"""The generated modules are valid, and have the size that was asked for."""

import pytest
from mlir import ir

from benchmarks.shapes import ALL_SHAPES
from benchmarks.shapes.networks import network_with_weights
from benchmarks.shapes.regions import MAX_DEPTH


def op_depths(text: str) -> list[int]:
    """Verifies a module, and gives each op outside linalg bodies its depth within its function."""
    with ir.Context():
        module = ir.Module.parse(text)
        assert module.operation.verify()
        depths = []
        pending = [(op.operation, -1) for op in module.body]
        while pending:
            op, depth = pending.pop()
            depths.append(depth)
            if not op.name.startswith("linalg."):
                blocks = [block for region in op.regions for block in region]
                pending += [(inner.operation, depth + 1) for block in blocks for inner in block]
        return depths


@pytest.mark.parametrize("name", ALL_SHAPES)
@pytest.mark.parametrize("ops", [1, 100, 1_000])
def test_a_shape_verifies_and_has_the_requested_size(name, ops):
    assert len(op_depths(ALL_SHAPES[name].text(ops))) == pytest.approx(ops, abs=12)


def test_nests_repeat_rather_than_grow_too_deep():
    depths = op_depths(ALL_SHAPES["deep-nesting"].text(6_000))
    assert max(depths) == MAX_DEPTH
    assert len(depths) == pytest.approx(6_000, abs=12)


def test_the_network_carries_the_requested_weights():
    with ir.Context():
        module = ir.Module.parse("\n".join(network_with_weights(2)))
        hex_digits = len(str(module))
    assert hex_digits / 2 == pytest.approx(2 * 2**20, rel=0.01)
