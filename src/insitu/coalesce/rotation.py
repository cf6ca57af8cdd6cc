"""Proves that sibling phis never hold the same buffer, so that a loop may swap them for free.

    %r:2 = scf.for ... iter_args(%old = %a, %new = %b) {
      %next = linalg.add ins(%new) outs(%old)
      scf.yield %new, %next

Both phis end up in one buffer class, where writing %old would seem to destroy %new. But if every
edge passes two different buffers, then by induction the phis always hold two.
"""

from collections.abc import Iterator, Sequence

from insitu.analysis.phis import is_loop_phi
from insitu.analysis.problem import Problem
from insitu.program.memory_regions import Apart, Regions, Root, never_share
from insitu.program.nodes import Cause, Operand, Origin, Reason, Value
from insitu.support.limits import SEARCH, give_up


def separate_entries(problem: Problem) -> Problem:
    """One copy before a loop that rotates written phis is cheaper than one on each trip."""
    groups = [phis for phis in _sibling_phis(problem) if is_loop_phi(phis[0])]
    if not groups:
        return problem
    flow, regions = problem.flow, problem.regions
    written = {regions[operand].root for operand in flow.value if operand in flow.writes}
    new: dict[Operand, Reason] = {}
    for phis in groups:
        entries = [phi.incoming[0] for phi in _rotating(phis, written, regions)]
        for entry in (entries[position] for position in _sharers(entries, regions, {})):
            new[entry] = Reason(Cause.SHARED, flow.value[entry])
    return problem.with_new(new)


def phis_apart(problem: Problem) -> Apart:
    """Assumes that all siblings are apart, and drops those for which some edge belies that."""
    groups = list(_sibling_phis(problem))
    apart = {problem.regions[phi].root: phis[0] for phis in groups for phi in phis}
    for _ in range(SEARCH.rotation_rounds):
        if not [phis for phis in groups if _drop_sharers(phis, problem.regions, apart)]:
            return apart
    if groups:
        give_up("rotation_rounds")
    return {}


def _sibling_phis(problem: Problem) -> Iterator[list[Value]]:
    """The phis of one block or op that may hold more than one buffer."""
    groups: dict[object, list[Value]] = {}
    for value in problem.flow.incoming:
        if value.origin is Origin.PHI and problem.regions[value].root.value is value:
            groups.setdefault(value.op or value.block, []).append(value)
    return (phis for phis in groups.values() if len(phis) > 1)


def _sharers(operands: Sequence[Operand], regions: Regions, apart: Apart) -> Iterator[int]:
    """The positions of operands that may hold the same buffer as one before them."""
    seen: set[Root] = set()
    earliest: dict[tuple[bool, bool], Root] = {}  # Of each kind, the hardest to be apart from.
    for position, operand in enumerate(operands):
        root = regions[operand].root
        if root in seen or not all(never_share(root, other, apart) for other in earliest.values()):
            yield position
            continue
        seen.add(root)
        kind = (root.may_be_any, root.value is None)
        if kind not in earliest or root.point < earliest[kind].point:
            earliest[kind] = root


def _drop_sharers(phis: list[Value], regions: Regions, apart: dict[Root, Value]) -> bool:
    left = [phi for phi in phis if regions[phi].root in apart]
    edges = zip(*(phi.incoming for phi in left), strict=True)
    dropped = {position for operands in edges for position in _sharers(operands, regions, apart)}
    for position in dropped:
        del apart[regions[left[position]].root]
    return bool(dropped)


def _rotating(phis: list[Value], written: set[Root], regions: Regions) -> list[Value]:
    """The phis that the back edge passes to each other, if any of those is written."""
    siblings = set(phis)
    rotating: set[Value] = set()
    is_written = False
    for phi in phis:
        root = regions[phi.incoming[-1]].root
        passed = root.value
        if passed and passed not in siblings and passed.origin is Origin.PHI:
            passed = regions[passed.incoming[0]].root.value  # scf.while has a second set of phis.
        if passed in siblings and passed is not phi:
            rotating |= {phi, passed}
            is_written |= root in written or regions[passed].root in written
    return [phi for phi in phis if phi in rotating and is_written]
