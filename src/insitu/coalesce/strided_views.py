"""Offers a transpose or broadcast the chance to be a view of its source."""

from insitu.program.nodes import HIDDEN, Contents, Function, Operand, Origin, Priority, Value
from insitu.support.limits import SEARCH, give_up


def offer_views(function: Function) -> None:
    """Makes such results alias their source. Each offer is accepted or withdrawn later."""
    for op in function.ops:
        if op.permutes is None or op.destination is None:
            continue
        source, destination, result = op.operands[0], op.destination, op.results[0]
        is_fresh = destination.priority is Priority.NEVER and destination.reason is None
        if is_fresh and not _is_borrowed(source.value) and _is_only_read(result):
            source.targets, source.priority = (result,), Priority.OFFERED
            result.source, result.view = source, op.permutes
            op.destination = None


def accept_view(source: Operand) -> None:
    """The op will not run, so it needs no destination."""
    del source.op.operands[1]
    source.op.as_view = True


def withdraw_view(source: Operand) -> None:
    """The op runs after all. Its result keeps its location, in an allocation of its own."""
    result = source.op.results[0]
    result.source, result.view = source.op.operands[1], None
    source.targets, source.in_place, source.reason = (), True, None
    source.priority, source.contents = Priority.NORMAL, Contents.NONE


def _is_borrowed(value: Value) -> bool:
    """Whether the value may lie in a memref of the input, which other memrefs may alias."""
    for _ in range(SEARCH.view_users):
        if value.source is None or value.source.priority is Priority.NEVER:
            return value.origin is Origin.MEMREF
        value = value.source.value
    give_up("view_users")
    return True


def _is_only_read(result: Value) -> bool:
    pending = [result]
    for _ in range(SEARCH.view_users):
        for use in pending.pop().uses:
            if use.writes or use.lands or use.op.edges or use.demand or use.index == HIDDEN:
                return False
            pending += use.targets
        if not pending:
            return True
    give_up("view_users")
    return False
