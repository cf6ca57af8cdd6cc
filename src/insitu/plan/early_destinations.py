"""Copies the parts of a destination after all, where building them in it makes the peak.

Invariant: of the plans that it has seen, it keeps the one that copies least among those whose peak
is near the lowest. A function is placed again only if `pressure` expects a lower peak than that.
"""

from collections.abc import Iterator

from insitu.coalesce.pressure import SLACK_BYTES, Part, allowance, parts_to_copy
from insitu.memory.buffers import Assignment
from insitu.plan.costs import Scales
from insitu.plan.footprints import sizes_of, spans_of
from insitu.plan.rivals import Rival, Rivals
from insitu.program.nodes import Operand
from insitu.support.limits import SEARCH, give_up


def weigh_early_destinations(rivals: Rivals) -> bool:
    """Tells whether it has changed `rivals.best`."""
    first = lowest = rivals.best
    if sum(each.bytes for each in {part.within for part in first.placed.parts}) <= SLACK_BYTES:
        return False
    near, tried, rounds = [first], {first.placed.lessons.copied}, 0
    while choices := [each for each in _choices(lowest, rivals.scales) if each not in tried]:
        if rounds == SEARCH.weighing_rounds:
            give_up("weighing_rounds")
            break
        rounds, start = rounds + 1, lowest
        for copied in dict.fromkeys(choices):
            tried.add(copied)
            rival = rivals.taught(start.placed.lessons._replace(copied=copied))
            near += [rival] if rival.is_accepted else []
        lowest = min(near, key=lambda each: each.cost.peak)
        near = [each for each in near if each.cost.peak <= allowance(lowest.cost.peak)]
        if lowest is start:
            break
    if rounds:
        rivals.best = min(near, key=lambda each: (each.cost.copied, each.cost.peak))
    return rivals.best is not first


def _choices(rival: Rival, scales: Scales) -> Iterator[frozenset[Operand]]:
    """Sets of parts to copy. Beside an arena, a result may be held from the start."""
    placed, assigned, plan = rival.placed, rival.placed.assignment, rival.plan
    function, lives = plan.function, plan.lifetimes()
    returned = {assigned.buffer_of(o) for op in function.returns for o in op.operands}
    built = [_from_its_buffer(part) for part in placed.parts if _is_built(part, assigned)]
    for held in (set(), returned) if assigned.problem.options.plans_memory else (set(),):
        others = [life for life in lives if life.buffer not in held]
        spans = spans_of(function, others, sizes_of(others, plan), scales.callee_peaks(function))
        parts = [part for part in built if part.within.maker not in held]
        for copied in parts_to_copy([*spans], parts) if parts else ():
            yield placed.lessons.copied | copied


def _is_built(part: Part, assigned: Assignment) -> bool:
    source = part.source
    return source in assigned.flow.value and assigned.buffer_of(source) is part.within.maker


def _from_its_buffer(part: Part) -> Part:
    """The op that makes the buffer early comes just before that of the first part."""
    return part._replace(start=max(part.start - 1, part.within.maker.op.start))
