"""Finds the ops at which a result could be moved to another buffer, at no cost.

    %product = linalg.matmul ... outs(%zeros)          // a link: it gets a new buffer
    %biased = linalg.add ins(%product, %b) outs(%e)    // a link: it needs nothing of %e
    %r = tensor.insert %x into %biased[%i]             // none: it needs %biased where it writes

A *way* leads back from a return through one buffer, and its *links* are the operands on it that
could work in any other. A result that comes straight from a branch or loop has a way for each edge.

Invariant: no two results have a link in common, so each tensor is visited once.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from insitu.analysis.problem import Problem
from insitu.plan.copies import condition_of, copies_in
from insitu.plan.review import BY_ANALYSIS, may_move
from insitu.plan.rivals import Rival
from insitu.program.nodes import Cause, Operand, Origin, Reason, Value
from insitu.program.views import Cast, Reshape, Returned


class Link(NamedTuple):
    operand: Operand
    start: int  # from when on the buffer is needed, also by parts that are built in it
    reason: Reason | None = None  # why it leaves its place in any case


class Way(NamedTuple):
    last: Operand  # of a return, or of an edge
    links: list[Link]  # latest first


class Ways(NamedTuple):
    """If one link of each way works in an argument, the result lies there."""

    ways: list[Way]
    arguments: list[Value]  # those that it lies in already, on some path
    fixed: Value | None  # what it lies in on a path that has no link, if that is no such argument


class WayFinder:
    def __init__(self, rival: Rival, posed: Problem) -> None:
        """`posed` is the problem that the rival is a placing of."""
        assigned = self._assigned = rival.placed.assignment
        self._rival, self._flow, self._posed = rival, assigned.flow, posed
        self._finders: dict[Value, int] = {}  # the result on whose ways each tensor lies

    def claim(self, result: int, returned: Iterable[Operand]) -> None:
        """Keeps other results off the ways of one that stays where it is."""
        self._finders.update((self._flow.value[each], result) for each in returned)

    def ways_to(self, result: int, returned: Iterable[Operand]) -> Ways:
        ways, arguments, pending = [], [], list(returned)
        for last in pending:
            links, end = self._walk(last, result)
            if links:
                ways.append(Way(last, links))
            elif end is None:
                continue
            elif self._finders.get(end) != result or not self._may_stay_in(end):
                if not self._is_copied_on_return(last):
                    is_new = isinstance(self._assigned.buffer_of(last), Operand)
                    return Ways([], [], last.value if is_new else end)
                reason = Reason(Cause.RESULT, self._holder(last))
                ways.append(Way(last, [Link(last, last.op.start - 1, reason)]))
            elif end.origin is Origin.PHI:
                pending += end.incoming
            else:
                arguments.append(end)
        return Ways(ways, arguments, None)

    def _walk(self, operand: Operand, result: int) -> tuple[list[Link], Value | None]:
        """The links, and the tensor where they end. None if this result has been there before."""
        assigned, flow = self._assigned, self._flow
        links: list[Link] = []
        while True:
            links += filter(None, [self._link(operand)])
            if operand in assigned.new:
                return links, operand.value
            value = flow.value[operand]
            if value in self._finders:
                return links, None if self._finders[value] == result else value
            self._finders[value] = result
            source, view, buffer = flow.source[value], flow.view[value], assigned.buffers[value]
            if source is None and isinstance(buffer, Operand) and self._is_whole(value):
                source = buffer  # All edges to this phi pass one buffer.
            if source is None or not isinstance(view, Reshape | Cast | Returned | None):
                return links, value
            operand = source

    def _link(self, operand: Operand) -> Link | None:
        assigned, posed, op = self._assigned, self._posed, operand.op
        if operand not in posed.flow.value or not operand.value.type.is_static:
            return None
        if operand.narrowed_to or operand in posed.flow.pinned or operand.demand:
            return None
        if op.permutes and op.operands[0] in posed.candidates:
            return None
        # An added op may have taken over getting its buffer, or taking its view of one.
        first = operand
        while first not in assigned.new and (maker := self._added_source(first)):
            first = maker
        start = op.start if first is operand else first.op.start
        if posed.is_fresh(operand):
            return Link(operand, start)
        reason = assigned.new.get(first) or (first.op.detail if first.op.ir is None else None)
        if reason is not None and first not in self._flow.replaced:
            is_movable = reason.cause in BY_ANALYSIS and may_move(operand, reason, posed)
            return Link(operand, start, reason) if is_movable else None
        is_overwritten = operand.writes and operand not in posed.contents.needed
        is_whole = is_overwritten and operand.visits is not None and operand.window is None
        return Link(operand, start) if is_whole and may_move(operand, None, posed) else None

    def _added_source(self, operand: Operand) -> Operand | None:
        value = self._flow.value[operand]
        return value.source if value.op is not None and value.op.ir is None else None

    def _is_whole(self, value: Value) -> bool:
        return self._assigned.problem.regions[value].whole.frame is None

    def _may_stay_in(self, end: Value) -> bool:
        """Whether the walk goes on from this phi, or has come to a donated argument."""
        if end.origin is Origin.ARGUMENT:
            return end not in self._flow.read_only
        return end.origin is Origin.PHI and self._is_whole(end)

    def _is_copied_on_return(self, last: Operand) -> bool:
        """A window, a constant or what another result is has to be copied to some buffer."""
        is_open = last.op.is_exit and not last.targets and last not in self._assigned.new
        return is_open and last in self._copied

    @cached_property
    def _copied(self) -> set[Operand]:
        """The operands that the finished plan copies on every run."""
        return {each.at for each in copies_in(self._rival.plan) if not condition_of(each)}

    def _holder(self, operand: Operand) -> Value:
        buffer = self._assigned.buffer_of(operand)
        return buffer if isinstance(buffer, Value) else operand.value
