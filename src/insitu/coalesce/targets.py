"""Points an operand that would allocate at a place that exists by then, its *target*.

Where no value of the program is that place, this adds ops of planning's own, which have no `ir`:

    %sum = linalg.add ... outs(%empty)                   // is pointed at %window
    %zeros = linalg.fill ... outs(%big)
    %r = tensor.insert_slice %sum into %zeros[4] [4] [1]

Here two come before the add. One makes and fills the buffer for %r ahead of its turn, and the other
takes %window of that. An added op has no place of its own: it sits just before its first user.

An operand is *fresh* if it would get a new buffer that could as well be any other, and *retargeted*
once it is a candidate for some target instead. Neither has to wait for the tensor that it names, so
the buffer of either can be made *early*: an added op gets it, and the operand uses that op's
result.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from operator import attrgetter

from insitu.analysis.dataflow import Dataflow
from insitu.analysis.placement import Start, start_for
from insitu.analysis.problem import Candidate, Problem
from insitu.program.chains import Heads
from insitu.program.indices import computable_from
from insitu.program.models import Model
from insitu.program.nodes import HIDDEN, Block, Op, Operand, Origin, Reason, Turn, Value
from insitu.program.traits import Traits
from insitu.program.types import TensorType
from insitu.program.views import CAST, Memref, Reshape, Slice, View
from insitu.support.limits import SEARCH, give_up

# All that an added op does is in its edits, so there is nothing to lower.
ADDED = Model(lambda op, rewriter: None, traits=Traits(pure=True))

ADDED_COPY = Model(
    lambda op, rewriter: rewriter.insert(op.operands[1], lambda: rewriter.buffer(op.operands[0])),
    traits=Traits(pure=True),
)


class Targets:
    """Builds a Problem from copies of another's tables. `draft` shows it as it is so far."""

    def __init__(self, problem: Problem, displaced: Mapping[Operand, Reason | None]) -> None:
        """`displaced` has the reasons of operands that are fresh only until a target is found."""
        flow, contents, self._displaced = problem.flow, problem.contents, displaced
        self._value, self._replaced = dict(flow.value), dict(flow.replaced)
        self._undefined, self._read = {*contents.undefined}, {*contents.read}
        self._needed, self._refilled = {*contents.needed}, {*problem.refilled}
        new, candidates = self._new, self._candidates = dict(problem.new), dict(problem.candidates)
        self._urgent = {*problem.urgent}
        flow = self._flow = replace(flow, value=self._value, replaced=self._replaced)
        contents = replace(contents, undefined=self._undefined, read=self._read)
        contents = replace(contents, needed=self._needed)
        self.draft = replace(
            problem,
            flow=flow,
            contents=contents,
            new=new,
            urgent=self._urgent,
            candidates=candidates,
            refilled=self._refilled,
        )
        self.early: dict[Value, Operand] = {}  # the new buffer that each added value lies in
        self.made_for: dict[Operand, Operand] = {}  # the operand that would get each in its turn
        # The start of each chain of in-place updates.
        updated = flow.links(lambda v, by: not (flow.view[v] or by in new or by in candidates))
        self._heads = Heads(updated)
        self._earliest: dict[Value, int] = {}  # how early each added value could be made
        self._added: list[Op] = []
        self._more_uses: dict[Value, list[Operand]] = {}

    def finish(self) -> Problem:
        flow, filled = self._flow, {each for each in self._refilled if not each.inserted_at}
        filled.update(op.destination for op in self._added if op.destination)
        uses = flow.uses.plus({v: [*flow.uses[v], *more] for v, more in self._more_uses.items()})
        for copied in {op.operands[1].value for op in self._added if op.destination}:
            uses[copied] = [use for use in uses[copied] if flow.named(use) is copied]
        flow = replace(flow, uses=uses, writes=flow.writes | filled, added=self._added)
        flow = schedule_added(flow, lambda use: True)
        self._new.update({o: why for o, why in self._displaced.items() if o in self._new})
        return replace(self.draft, flow=flow)

    def retarget(self, operand: Operand, candidate: Candidate) -> None:
        """Makes a fresh operand a candidate. What it stands for is filled in or copied there."""
        start, target = start_for(operand, self.draft), candidate.target
        if start is Start.COPY or operand.op.is_exit:
            earliest = max(self._known_from(operand, start), self._earliest_of(target))
            made = self._split_off(operand, start)
            self._earliest[made] = earliest
            assert made.source is not None
            operand = made.source
        elif start is Start.FILL:
            self._refilled.add(operand)
        self._point(operand, target)
        self._candidates[operand] = candidate
        self._needed.discard(operand)

    def detach(self, operand: Operand) -> None:
        """Makes an operand of an edge fresh, so that it can be given a target."""
        self._new[operand] = None

    def place_before(self, destination: Operand, start: int) -> Value | None:
        """A value in the same place as `destination` that exists, or can exist, before `start`.

        It walks up through in-place updates and views, until it meets a value that is old enough or
        an operand whose buffer can be made early. The views that it passed are then taken again.
        """
        block = destination.op.block
        views: list[Value] = []  # between `destination` and the one that was asked for
        while not (self.draft.is_fresh(destination) or self._is_retargeted(destination)):
            value = self._value[destination]
            value = value if self._exists_before(value, start) else self._heads[value]
            if destination in self._new:
                return None
            if self._exists_before(value, start):
                return self._take_views(value, views, block)
            source = self._flow.source[value]
            if source is None or value in self._earliest:
                return None
            if len(views) == SEARCH.destination_views:
                give_up("destination_views")
                return None
            if self._flow.view[value] is not None:
                if source in self._new or source.read_only or not _can_repeat(value, start):
                    return None
                views.append(value)
            destination = source
        made = self._make_early(destination, start, block)
        return made and self._take_views(made, views, block)

    def _take_views(self, base: Value, views: list[Value], block: Block) -> Value:
        for value in reversed(views):
            again = value.view if isinstance(value.view, Slice | Memref) else Reshape()
            base = self.add_view(base, again, value.type, block)
        return base

    def add_view(self, source: Value, view: View | None, type_: TensorType, block: Block) -> Value:
        # `schedule_added` gives it its points and its anchor.
        op = Op(None, "insitu.view", ADDED, block, 0, 0, 0, [], [], None)
        operand = Operand(op, HIDDEN, source, reads=False, turn=Turn.EARLY)
        result = Value(None, type_, op, block, 0, 0, [], Origin.OPERAND, operand, view)
        op.operands, op.results, operand.targets = [operand], [result], (result,)
        self._value[operand] = source
        self._undefined.add(result)
        self._add_use(source, operand)
        known_from = view.known_from if isinstance(view, Slice | Memref) else 0
        self._earliest[result] = max(self._earliest_of(source), known_from)
        if source in self.early:
            self.early[result] = self.early[source]
        self._added.append(op)
        return result

    def _exists_before(self, value: Value, start: int) -> bool:
        return self._earliest_of(value) < start

    def _earliest_of(self, value: Value) -> int:
        return self._earliest.get(value, value.point)

    def _known_from(self, operand: Operand, start: Start | None) -> int:
        """From when on the operand's buffer could be given its sizes and its contents."""
        named = self._flow.named(operand)
        is_late = start is Start.COPY or not named.type.is_static
        scalar = self.draft.contents.splats[named].known_from if start is Start.FILL else 0
        return max(named.point if is_late else 0, computable_from(*named.extents or ()), scalar)

    def _is_retargeted(self, operand: Operand) -> bool:
        return operand in self._candidates and operand in self._replaced

    def _make_early(self, operand: Operand, start: int, block: Block) -> Value | None:
        """The buffer of a fresh or retargeted operand, if that can be ready before `start`."""
        if operand.op.ir is None:
            (made,) = operand.op.results
            return made if self._exists_before(made, start) else None
        named, is_fresh = self._flow.named(operand), operand in self._new
        filled = Start.FILL if operand in self._refilled else None
        contents = start_for(operand, self.draft) if is_fresh else filled
        is_sized = named.type.is_static or self.draft.contents.sizes.get(named) or named.extents
        if operand.op.block is not block or not (is_sized or contents is Start.COPY):
            return None
        target = self._value[operand]
        placed_from = 0 if is_fresh else self._earliest_of(target)
        earliest = max(self._known_from(operand, contents), placed_from)
        if earliest >= start:
            return None
        if not (is_fresh or contents):
            return target  # That is all that it needs.
        made = self._split_off(operand, contents)
        self._earliest[made] = earliest
        if is_fresh:
            assert made.source is not None
            self.early[made], self.made_for[made.source] = made.source, operand
        return made

    def _split_off(self, operand: Operand, contents: Start | None) -> Value:
        """An added op takes over getting the buffer and its contents, for the operand to use."""
        named = self._flow.named(operand)
        made = self.add_view(self._value[operand], None, named.type, operand.op.block)
        (maker,) = self._added[-1].operands
        maker.value = named
        if operand in self._new:
            self._new[maker] = None
            self._needed.update([maker] if contents is Start.FILL else [])
        else:
            self._candidates[maker], self._replaced[maker] = self._candidates.pop(operand), named
        self._read.add(made)
        self._point(operand, made)
        self._urgent.add(operand)
        self._refilled.discard(operand)
        self._needed.discard(operand)
        if contents is not None:
            self._undefined.remove(made)
            self._needed.add(operand)
        if contents is Start.FILL:
            self._refilled.add(maker)
        elif contents is Start.COPY:
            del self._replaced[operand]  # The copy has the very elements that it names.
            self._add_copy(maker, self._displaced.get(operand))
        return made

    def _add_copy(self, maker: Operand, reason: Reason | None) -> None:
        """The added op gets a second operand, which it inserts in its first."""
        op, source = maker.op, Operand(maker.op, HIDDEN, maker.value, inserted_at=CAST)
        op.name, op.model, op.destination, op.detail = "insitu.copy", ADDED_COPY, maker, reason
        op.operands.append(source)
        maker.writes, self._value[source] = True, source.value
        self._needed.add(source)
        self._add_use(source.value, source)

    def _point(self, operand: Operand, value: Value) -> None:
        self._replaced.setdefault(operand, self._value[operand])
        self._value[operand] = value
        self._new.pop(operand, None)
        self._add_use(value, operand)

    def _add_use(self, value: Value, use: Operand) -> None:
        is_ours = value.op is not None and value.op.ir is None
        (value.uses if is_ours else self._more_uses.setdefault(value, [])).append(use)


def _can_repeat(value: Value, start: int) -> bool:
    """Whether the view that gives `value` can be taken again before `start`."""
    if isinstance(value.view, Slice | Memref):
        return value.view.known_from < start
    is_static = value.source and value.type.is_static and value.source.value.type.is_static
    return bool(is_static) and isinstance(value.view, Reshape)


def schedule_added(flow: Dataflow, is_live: Callable[[Operand], bool]) -> Dataflow:
    """Puts each added op just before the first op that needs its result, or else drops it.

    A copy is placed once, and after that can only be dropped.
    """
    kept: dict[Op, Value] = {}
    has_moved = False
    for op in reversed(flow.added):
        (result,), first = op.results, None
        for use in flow.uses[result]:
            is_earlier = first is None or use.op.start < first.start
            if is_earlier and (use.op.ir or use.op in kept) and flow.value.get(use) is result:
                first = _statement_in(op.block, use.op) if is_live(use) else first
        if first is not None and op.destination and op.anchor is not None:
            kept[op] = result  # The conflict test has kept its source intact only up to here.
        elif first is not None:
            kept[op], point = result, first.start - (first.ir is not None)
            has_moved |= op.start != point
            op.anchor, op.start, op.point, op.end = first.anchor, point, point, point
            result.point = point - 1  # Its range begins before a point that other added ops share.
    if len(kept) == len(flow.added) and not has_moved:
        return flow
    added = [*reversed(kept)]
    ops = sorted([*flow.function.ops, *added], key=attrgetter("start"))
    values = sorted([*flow.function.values, *reversed(kept.values())], key=attrgetter("point"))
    blocks: dict[Block, list[Op]] = {op.block: [] for op in added}
    for op in ops:
        if op.block in blocks:
            blocks[op.block].append(op)
    value = {o: flow.value[o] for op in ops for o in op.operands if o in flow.value}
    return replace(flow, ops=ops, values=values, value=value, added=added, blocks=blocks)


def _statement_in(block: Block, op: Op) -> Op:
    """The op itself, or the branch in `block` that holds it."""
    while op.block is not block and op.block.parent is not None:
        op = op.block.parent
    return op
