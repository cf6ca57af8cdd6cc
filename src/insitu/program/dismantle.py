"""Frees a function's graph without the cyclic collector, which is off and would take seconds."""

from insitu.program.nodes import Function


def dismantle(function: Function) -> None:
    """Cuts every cycle. An op or operand that someone still holds keeps its name and decision."""
    for value in function.values:
        value.uses.clear()
        value.source = value.mirrors = value.twin = value.fill = None
        value.incoming = ()
        if value.location is not None:
            value.location.children = None
        del value.location, value.buffer
    for op in function.ops:
        for operand in op.operands:
            del operand.location, operand.buffer
            operand.value.uses.clear()
        op.operands.clear()
        op.results.clear()
        op.block.ops.clear()
        op.block.arguments.clear()
        op.block.region = op.block.successors = op.block.frees = ()
        op.block.exits = op.destination = op.detail = None
        op.regions = op.edges = op.frees = ()
    function.clear()
