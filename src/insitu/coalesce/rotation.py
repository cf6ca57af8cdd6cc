"""Proves that sibling phis never hold the same buffer, so that a loop may swap them for free.

    %r:2 = scf.for ... iter_args(%old = %a, %new = %b) {
      %next = linalg.add ins(%new) outs(%old)
      scf.yield %new, %next

Both phis end up in one buffer class, where writing %old would seem to destroy %new. But if every
edge passes two different buffers, then by induction the phis always hold two.
"""

from collections.abc import Iterator, Sequence

from insitu.analysis.locate import is_loop_phi, locate
from insitu.program.memory_regions import Root, never_share
from insitu.program.nodes import Cause, Function, Operand, Origin, Priority, Reason, Value
from insitu.support.limits import SEARCH, give_up


def keep_phis_apart(function: Function) -> None:
    groups = list(_sibling_phis(function))
    if not groups:
        return
    written = {o.location.root for op in function.ops for o in op.operands if o.writes}
    if [phis for phis in groups if _separate_entries(phis, written)]:
        locate(function)
    for phis in groups:
        for phi in phis:
            phi.location.root.apart_from = phis[0]
    for _ in range(SEARCH.rotation_rounds):
        if not [phis for phis in groups if _drop_sharers(phis)]:
            return
    give_up("rotation_rounds")
    for phis in groups:
        for phi in phis:
            phi.location.root.apart_from = None


def _sibling_phis(function: Function) -> Iterator[list[Value]]:
    groups: dict[object, list[Value]] = {}
    for value in function.values:
        if value.origin is Origin.PHI and value.location.root.value is value:
            groups.setdefault(value.op or value.block, []).append(value)
    return (phis for phis in groups.values() if len(phis) > 1)


def _sharers(operands: Sequence[Operand]) -> Iterator[int]:
    """The positions of operands that may hold the same buffer as one before them."""
    seen: set[Root] = set()
    earliest: dict[tuple[bool, bool], Root] = {}  # Of each kind, the hardest to be apart from.
    for position, operand in enumerate(operands):
        root = operand.location.root
        if root in seen or not all(never_share(root, other) for other in earliest.values()):
            yield position
            continue
        seen.add(root)
        kind = (root.may_be_any, root.value is None)
        if kind not in earliest or root.point < earliest[kind].point:
            earliest[kind] = root


def _drop_sharers(phis: list[Value]) -> bool:
    apart = [phi for phi in phis if phi.location.root.apart_from is not None]
    edges = zip(*(phi.incoming for phi in apart), strict=True)
    dropped = {position for operands in edges for position in _sharers(operands)}
    for position in dropped:
        apart[position].location.root.apart_from = None
    return bool(dropped)


def _separate_entries(phis: list[Value], written: set[Root]) -> bool:
    """One copy before a loop that rotates written phis is cheaper than one on each trip."""
    if not is_loop_phi(phis[0]):
        return False
    siblings = set(phis)
    rotating: set[Value] = set()
    is_written = False
    for phi in phis:
        root = phi.incoming[-1].location.root
        passed = root.value
        if passed and passed not in siblings and passed.origin is Origin.PHI:
            passed = passed.incoming[0].location.root.value  # scf.while has a second set of phis.
        if passed in siblings and passed is not phi:
            rotating |= {phi, passed}
            is_written |= root in written or passed.location.root in written
    if not is_written:
        return False
    entries = [phi.incoming[0] for phi in phis if phi in rotating]
    sharers = [entries[position] for position in _sharers(entries)]
    for operand in sharers:
        operand.priority, operand.reason = Priority.NEVER, Reason(Cause.SHARED, operand.value)
    return bool(sharers)
