"""Proves that sibling slots never hold the same buffer, so that a loop may swap them for free.

    %r:2 = scf.for ... iter_args(%old = %a, %new = %b) {
      %next = linalg.add ins(%new) outs(%old)
      scf.yield %new, %next

Both slots end up in one buffer class, where writing %old would seem to destroy %new. But if every
edge passes two different buffers, then by induction the slots always hold two.
"""

from collections.abc import Iterator, Sequence

from insitu.analysis.locate import is_loop_slot, locate
from insitu.program.memory_regions import Root, never_share
from insitu.program.nodes import Cause, Function, Operand, Origin, Priority, Reason, Value
from insitu.support.limits import SEARCH, give_up


def keep_slots_apart(function: Function) -> None:
    groups = list(_sibling_slots(function))
    if not groups:
        return
    written = {o.location.root for op in function.ops for o in op.operands if o.writes}
    if [slots for slots in groups if _separate_entries(slots, written)]:
        locate(function)
    for slots in groups:
        for slot in slots:
            slot.location.root.apart_from = slots[0]
    for _ in range(SEARCH.rotation_rounds):
        if not [slots for slots in groups if _drop_sharers(slots)]:
            return
    give_up("rotation_rounds")
    for slots in groups:
        for slot in slots:
            slot.location.root.apart_from = None


def _sibling_slots(function: Function) -> Iterator[list[Value]]:
    groups: dict[object, list[Value]] = {}
    for value in function.values:
        if value.origin is Origin.SLOT and value.location.root.value is value:
            groups.setdefault(value.op or value.block, []).append(value)
    return (slots for slots in groups.values() if len(slots) > 1)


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
        if kind not in earliest or root.tick < earliest[kind].tick:
            earliest[kind] = root


def _drop_sharers(slots: list[Value]) -> bool:
    apart = [slot for slot in slots if slot.location.root.apart_from is not None]
    edges = zip(*(slot.incoming for slot in apart), strict=True)
    dropped = {position for operands in edges for position in _sharers(operands)}
    for position in dropped:
        apart[position].location.root.apart_from = None
    return bool(dropped)


def _separate_entries(slots: list[Value], written: set[Root]) -> bool:
    """One copy before a loop that rotates written slots is cheaper than one on each trip."""
    if not is_loop_slot(slots[0]):
        return False
    siblings = set(slots)
    rotating: set[Value] = set()
    is_written = False
    for slot in slots:
        root = slot.incoming[-1].location.root
        passed = root.value
        if passed and passed not in siblings and passed.origin is Origin.SLOT:
            passed = passed.incoming[0].location.root.value  # scf.while has a second set of slots.
        if passed in siblings and passed is not slot:
            rotating |= {slot, passed}
            is_written |= root in written or passed.location.root in written
    if not is_written:
        return False
    entries = [slot.incoming[0] for slot in slots if slot in rotating]
    sharers = [entries[position] for position in _sharers(entries)]
    for operand in sharers:
        operand.priority, operand.reason = Priority.NEVER, Reason(Cause.SHARED, operand.value)
    return bool(sharers)
