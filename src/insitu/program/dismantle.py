"""Frees a function's nodes without the cyclic collector, which is off and would take seconds."""

from insitu.program.nodes import Function


def dismantle(function: Function) -> None:
    """Cuts every cycle, once the function is rewritten. An op that is still held keeps its name."""
    for value in function.values:
        value.uses.clear()
        value.source = value.mirrors = value.alias_group = value.splat = None
        value.incoming = ()
    for op in function.ops:
        op.operands.clear()
        op.results.clear()
        op.block.ops.clear()
        op.block.arguments.clear()
        op.block.region = op.block.successors = op.regions = op.edges = ()
        op.block.exits = op.destination = op.detail = None
    for tenure in function.tenures:
        tenure.clan = None
    function.blocks, function.ops, function.values, function.sites = [], [], [], []
