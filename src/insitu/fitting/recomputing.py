"""Makes a tensor again where it is next needed, so that it need not be kept until then.

    %soft = math.tanh %x            // is used now, and again in the backward pass
    ...                             // %x is kept in any case
    %again = math.tanh %x           // so %soft ends after its early uses

Invariant: the same pure ops run on the same tensors, so they give the same elements.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from insitu.fitting.building import Builder
from insitu.fitting.freedom import may_rebuild
from insitu.fitting.goals import Goal
from insitu.fitting.outcome import Change, Kind
from insitu.fitting.reliefs import Relief
from insitu.fitting.survey import Profile, is_needed
from insitu.program.nodes import HIDDEN, Op, Operand, Value
from insitu.support.bindings import IrValue

MOST_OPS = 48  # that are run again for one tensor
SMALL = 8  # An input that is so many times smaller than the tensor is kept, and not made again.


def recomputations(profile: Profile, goal: Goal) -> Iterator[Relief]:
    """Reliefs for each gap between two uses of a tensor in which the level is too high."""
    is_hot = profile.levels > goal.bytes
    for base, readers in profile.readers.items():
        if not (base.op and profile.freed_bytes(base) and profile.producer(base)):
            continue
        uses = [use for use in readers if use.index != HIDDEN]
        positions = [profile.position(op) for op in (base.op, *(use.op for use in uses))]
        for number, (before, again) in enumerate(pairwise(positions)):
            if positions[-1] < len(profile.ops) and is_hot[before + 1 : again].any():
                yield from _ways_to_remake(profile, base, before, again, uses[number:])


def _ways_to_remake(
    profile: Profile, base: Value, before: int, again: int, uses: list[Operand]
) -> Iterator[Relief]:
    """Reliefs that run ever more producers again, and so keep ever fewer inputs alive."""
    ops: dict[Op, None] = {}
    inputs: dict[Value, None] = {}
    pending = [base]
    while pending and len(ops) < MOST_OPS:
        value = max(pending, key=lambda each: each.point)
        pending.remove(value)
        assert value.op is not None
        if not may_rebuild(profile, value.op, again):
            return
        ops[value.op] = None
        for needed in (use.value for use in profile.reads(value.op)):
            source = profile.base(needed)
            is_live = profile.is_blank(source) or profile.last_use(source) >= again
            is_small = (source.type.bytes or 0) * SMALL <= profile.freed_bytes(
                base
            ) or not source.op
            is_captured = all(use.value is not needed for use in value.op.operands)
            can_remake = profile.producer(source) and profile.producer(needed)
            if is_live or is_small or is_captured or not can_remake:
                inputs[source] = None
            elif needed not in pending:
                pending.append(needed)
        kept = dict.fromkeys([*inputs, *map(profile.base, pending)])
        saved = profile.freed_bytes(base) - sum(
            _cost_of_keeping(profile, each, again) for each in kept
        )
        if saved > 0 and not profile.does_no_work(value.op):
            rerun, added = sorted(ops, key=lambda op: op.start), sum(map(profile.work, ops))
            apply = partial(_recompute, profile, rerun, uses)
            relied = [*(each.op for each in kept), *(use.op for use in uses)]
            yield Relief(before + 1, again, saved, added, rerun, relied, apply)


def _cost_of_keeping(profile: Profile, base: Value, until: int) -> int:
    """The bytes that it takes to keep a tensor until that position.

    A writable argument costs a buffer too, since it can then not be overwritten meanwhile.
    """
    if profile.last_use(base) >= until:
        return 0
    return profile.freed_bytes(base) or (base.type.bytes or 0) * profile.is_writable(base)


def _recompute(profile: Profile, ops: list[Op], uses: list[Operand]) -> Change:
    b = Builder(profile.ops[profile.position(uses[0].op)].anchor)
    again: dict[Value, IrValue] = {}

    def run(op: Op) -> None:
        b.loc, inputs = op.anchor.location, op.inputs
        for use in (use for use in op.operands if use.value.ir is not None):
            if use.value in again:
                inputs[use.index] = again[use.value]
            elif not is_needed(use) and use.value.type.is_static:
                inputs[use.index] = b.blank(use.value.type.ir)
        results = b.clone(op.anchor, inputs).results
        again.update((each, results[each.index]) for each in op.results)

    for op in ops:
        run(op)
    for use in uses:
        b.ip, views = b.ir.InsertionPoint(profile.ops[profile.position(use.op)].anchor), []
        value = use.value
        while value not in again and value.op:
            views.append(value.op)
            value = value.op.operands[0].value
        for view in reversed(views):
            run(view)
        # A parallel insertion's anchor is the op around it.
        (use.op.ir or use.op.anchor).operands[use.index] = again[use.value]
    return Change.of(Kind.RECOMPUTATION, ops)
