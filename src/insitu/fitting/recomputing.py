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
from insitu.fitting.survey import Scene, is_needed
from insitu.program.nodes import HIDDEN, Op, Operand, Value
from insitu.support.bindings import IrValue

MOST_OPS = 48  # that are run again for one tensor
SMALL = 8  # An input that is so many times smaller than the tensor is kept, and not made again.


def recomputations(scene: Scene, goal: Goal) -> Iterator[Relief]:
    is_hot = scene.levels > goal.bytes
    for base, readers in scene.readers.items():
        if not (base.op and scene.weight(base) and scene.maker(base)):
            continue
        uses = [use for use in readers if use.index != HIDDEN]
        positions = [scene.position(op) for op in (base.op, *(use.op for use in uses))]
        for number, (before, again) in enumerate(pairwise(positions)):
            if positions[-1] < len(scene.ops) and is_hot[before + 1 : again].any():
                yield from _ways(scene, base, before, again, uses[number:])


def _ways(
    scene: Scene, base: Value, before: int, again: int, uses: list[Operand]
) -> Iterator[Relief]:
    """From the tensors that are live there in any case, or with some more of them kept."""
    ops: dict[Op, None] = {}
    inputs: dict[Value, None] = {}
    pending = [base]
    while pending and len(ops) < MOST_OPS:
        value = max(pending, key=lambda each: each.point)
        pending.remove(value)
        assert value.op is not None
        if not may_rebuild(scene, value.op, again):
            return
        ops[value.op] = None
        for needed in (use.value for use in scene.reads(value.op)):
            source = scene.base(needed)
            is_live = scene.is_blank(source) or scene.last_use(source) >= again
            is_small = (source.type.bytes or 0) * SMALL <= scene.weight(base) or not source.op
            is_captured = all(use.value is not needed for use in value.op.operands)
            if (
                is_live
                or is_small
                or is_captured
                or not (scene.maker(source) and scene.maker(needed))
            ):
                inputs[source] = None
            elif needed not in pending:
                pending.append(needed)
        kept = dict.fromkeys([*inputs, *map(scene.base, pending)])
        saved = scene.weight(base) - sum(_cost_of_keeping(scene, each, again) for each in kept)
        if saved > 0 and not scene.is_light(value.op):
            rerun, added = sorted(ops, key=lambda op: op.start), sum(map(scene.work, ops))
            apply = partial(_recompute, scene, rerun, uses)
            relied = [*(each.op for each in kept), *(use.op for use in uses)]
            yield Relief(before + 1, again, saved, added, rerun, relied, apply)


def _cost_of_keeping(scene: Scene, base: Value, until: int) -> int:
    """An argument that is overwritten meanwhile costs a buffer too."""
    if scene.last_use(base) >= until:
        return 0
    return scene.weight(base) or (base.type.bytes or 0) * scene.is_writable(base)


def _recompute(scene: Scene, ops: list[Op], uses: list[Operand]) -> Change:
    b = Builder(scene.ops[scene.position(uses[0].op)].anchor)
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
        b.ip, views = b.ir.InsertionPoint(scene.ops[scene.position(use.op)].anchor), []
        value = use.value
        while value not in again and value.op:
            views.append(value.op)
            value = value.op.operands[0].value
        for view in reversed(views):
            run(view)
        # A parallel insertion's anchor is the op around it.
        (use.op.ir or use.op.anchor).operands[use.index] = again[use.value]
    return Change.of(Kind.RECOMPUTATION, ops)
