"""Matches the results that an attempt has put in new buffers to the arguments that it left idle.

A result can have an argument with as many elements of its type, if that is dead by the last link of
each of its ways (`ways.py`). Among those of one size, a later result can have all that an earlier
one can. So if the earliest chooses first, no matching places more.

Invariant: a match is only a proposal, and every idle argument that gets none has its reason.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from insitu.analysis.problem import Problem
from insitu.calls.signatures import Signature
from insitu.calls.summaries import Summary
from insitu.calls.summarize import returned_operands
from insitu.coalesce.lessons import Gift
from insitu.memory.buffers import joined
from insitu.plan.idle_arguments import Idle, Why
from insitu.plan.rivals import Rival
from insitu.plan.ways import Link, Way, WayFinder
from insitu.program.nodes import Buffer, Function, Operand, Value
from insitu.program.types import BufferType, element_count
from insitu.support.limits import SEARCH
from insitu.support.partition import Partition, grouped


class Use(NamedTuple):
    until: int  # the last point at which it needs the buffer
    operand: Operand | None


UNUSED = Use(-1, None)


class Wanted(NamedTuple):
    """A result that could move."""

    number: int
    ways: list[Way]
    last_link: Link  # the earliest among those of its ways
    floors: list[int]  # for each way, until when its loop needs the trip before


def idle_arguments(function: Function, signature: Signature, summary: Summary) -> list[Value]:
    """The arguments that may be written, and that no result is."""
    if not (function.blocks and function.converts_signature and signature.layouts):
        return []
    used = {result.equivalent for result in summary.results.values()}
    used.update(argument.index for argument in signature.read_only)
    return [each for each in function.blocks[0].arguments if each.index not in used]


class Matching:
    """With `evicts`, an argument counts as dead although planning has put a temporary there."""

    def __init__(
        self,
        rival: Rival,
        posed: Problem,
        signature: Signature,
        barred: Mapping[Value, Idle],
        *,
        evicts: bool = False,
    ) -> None:
        """`barred` has the arguments that were tried in vain."""
        self.gifts: dict[Operand, Gift] = {}
        self.idle: dict[Value, Idle] = {}
        assigned, summary = rival.placed.assignment, rival.placed.summary
        self._rival, self._assigned, self._posed, self._summary = rival, assigned, posed, summary
        self._function, self._evicts = assigned.flow.function, evicts
        spare, free = set(signature.spare), []
        for argument in idle_arguments(self._function, signature, summary):
            why = self._why_unfit(argument, argument in spare)
            if idle := Idle(why) if why else barred.get(argument):
                self.idle[argument] = idle
            else:
                free.append(argument)
        for kind, arguments in grouped(free, lambda each: _kind(assigned.types[each])).items():
            self._match(arguments, self._results.get(kind, []))

    def _why_unfit(self, argument: Value, is_spare: bool) -> Why | None:
        function, options = self._function, self._posed.options
        is_analysed = not (options.private_copies or options.copies_before_writes(function.name))
        if not (options.overwrite_inputs and options.convention.hands_over_results and is_analysed):
            return Why.SWITCHED_OFF
        if function.recursive or function.address_taken:
            return Why.CONVENTION
        if not is_spare:
            return Why.CALLERS
        if not argument.type.is_static:
            return Why.DYNAMIC
        if _size(argument.type.plain) not in self._sizes:
            return Why.NO_RESULT
        if argument in function.seen or any(use in function.pinned for use in argument.uses):
            return Why.SEEN
        return None if _kind(self._assigned.types[argument]) in self._results else Why.LAYOUT

    @cached_property
    def _sizes(self) -> set[Hashable]:
        types = self._function.result_types.values()
        return {_size(each.plain) for each in types if each.is_static}

    @cached_property
    def _results(self) -> Mapping[Hashable, list[int]]:
        """The numbers of those of each kind."""
        results, types = self._summary.results, self._function.result_types
        static = (number for number, each in self._returned.items() if each)
        static = (number for number in static if types[number].is_static)
        found = grouped(static, lambda number: _kind(results[number].layout))
        return {kind: numbers for kind, numbers in found.items() if kind is not None}

    @cached_property
    def _returned(self) -> Mapping[int, list[Operand]]:
        return returned_operands(self._function)

    @cached_property
    def _finder(self) -> WayFinder:
        finder = WayFinder(self._rival, self._posed)
        for number, result in self._summary.results.items():
            if result.equivalent is not None:
                finder.claim(number, self._returned[number])
        return finder

    def _match(self, arguments: list[Value], numbers: list[int]) -> None:
        """These arguments and results are all of one kind."""
        free, homes = dict.fromkeys(arguments), dict[int, Value]()
        wanted: list[Wanted] = []
        hindered = None
        for number in numbers:
            if self._summary.results[number].equivalent is None:
                found = self._examine(number, free, homes)
                if isinstance(found, Wanted):
                    wanted.append(found)
                else:
                    hindered = found or hindered
        for result in wanted:
            updated = (each for each in self._sources(result.number) if each in free)
            if argument := next((each for each in updated if self._fits(each, result)), None):
                self._give(argument, result, self._last_use(argument).until, free, homes)
        queue = deque(sorted(free, key=lambda each: self._last_use(each).until) if wanted else ())
        for result in sorted(wanted, key=lambda each: each.last_link.start):
            if result.number not in homes and queue and self._fits(queue[0], result):
                self._give(queue[0], result, self._last_use(queue.popleft()).until, free, homes)
        left = [each for each in wanted if each.number not in homes]
        closest = max(left, key=lambda each: each.last_link.start, default=None)
        for argument in free:
            if closest is not None:
                use = self._last_use(argument).operand
                idle = Idle(Why.IN_USE, closest.number, closest.last_link.operand.op, use)
            else:
                idle = hindered or self._taken(numbers[0], homes)
            self.idle[argument] = idle

    def _taken(self, number: int, homes: Mapping[int, Value]) -> Idle:
        index = self._summary.results[number].equivalent
        home = homes.get(number) if index is None else self._arguments[index]
        return Idle(Why.TAKEN, number, value=home)

    @cached_property
    def _arguments(self) -> Mapping[int, Value]:
        return {each.index: each for each in self._function.blocks[0].arguments}

    def _examine(
        self, number: int, free: dict[Value, None], homes: dict[int, Value]
    ) -> Wanted | Idle | None:
        """A result that lies in an argument on some path can have only that, and gets it here."""
        ways, arguments, fixed = self._finder.ways_to(number, self._returned[number])
        if fixed or not ways or arguments[1:] or (arguments and arguments[0] not in free):
            return Idle(Why.FIXED, number, value=fixed or next(iter(arguments), None))
        last_link = min((way.links[0] for way in ways), key=lambda link: link.start)
        if last_link.start <= self._last_stop:
            return Idle(Why.STOP, number, last_link.operand.op)
        uses = [self._last_use_of_phis(way) for way in ways]
        for way, (until, use) in zip(ways, uses, strict=True):
            if way.links[0].start <= until:
                return Idle(Why.SWAPPED, number, way.links[0].operand.op, use)
        result = Wanted(number, ways, last_link, [use.until for use in uses])
        if not arguments:
            return result
        self._give(arguments[0], result, UNUSED.until, free, homes)
        return None

    def _fits(self, argument: Value, result: Wanted) -> bool:
        return self._last_use(argument).until < result.last_link.start

    def _give(
        self,
        argument: Value,
        result: Wanted,
        busy_until: int,
        free: dict[Value, None],
        homes: dict[int, Value],
    ) -> None:
        """The earlier a way moves to the argument, the sooner its own buffer is given up."""
        del free[argument]
        homes[result.number] = argument
        for way, floor in zip(result.ways, result.floors, strict=True):
            after = max(busy_until, floor, self._last_stop)
            link = [link for link in way.links if link.start > after][-1]
            self.gifts[link.operand] = Gift(argument, result.number, link.reason)

    @property
    def _last_stop(self) -> int:
        """A failed assertion leaves alone what the program has not come to."""
        return self._function.stops[-1] if self._function.stops else UNUSED.until

    def _sources(self, number: int) -> Iterator[Value]:
        """The tensors that the result is computed from, nearest first."""
        found = [operand.value for operand in self._returned[number]]
        seen = set(found)
        for value in islice(found, SEARCH.update_distance):
            yield value
            inputs = (*value.incoming, *(value.op.operands if value.op else ()))
            for operand in inputs[: SEARCH.update_distance]:
                if operand.value not in seen:
                    seen.add(operand.value)
                    found.append(operand.value)

    def _last_use(self, argument: Value) -> Use:
        uses = self._uses.get(self._sharing.find(argument))
        return uses[-1] if uses else UNUSED

    def _last_use_of_phis(self, way: Way) -> Use:
        """Before the edge that ends the way. Those phis will be the argument too."""
        if not way.last.targets:
            return UNUSED
        uses = self._uses.get(self._sharing.find(self._assigned.buffer_of(way.last)), [])
        position = bisect_left(uses, way.last.op.start, key=lambda use: use.until)
        is_on_path = position and uses[position - 1].until > way.last.op.block.start
        return uses[position - 1] if is_on_path else UNUSED

    @cached_property
    def _sharing(self) -> Partition[Buffer]:
        return joined(self._assigned.sharers())

    @cached_property
    def _uses(self) -> Mapping[Buffer, list[Use]]:
        """Those of arguments and phis, in order, by each set of buffers that may be one."""
        assigned = self._assigned
        uses: defaultdict[Buffer, list[Use]] = defaultdict(list)
        for operand, value in assigned.flow.value.items():
            op = operand.op
            if op in assigned.omitted or not assigned.touches_value(operand):
                continue
            buffer = assigned.buffers[value]
            if isinstance(buffer, Value) and not self._is_evicted(operand, buffer):
                point = op.start - 1 if self._is_in_step(operand) else op.start
                until = op.block.lasts_until(point, value.point)
                uses[self._sharing.find(buffer)].append(Use(until, operand))
        return {buffer: sorted(each, key=lambda use: use.until) for buffer, each in uses.items()}

    def _is_evicted(self, operand: Operand, buffer: Value) -> bool:
        """Whether it is in the argument only by planning's choice."""
        if not self._evicts or self._arguments.get(buffer.index) is not buffer:
            return False
        regions = self._posed.regions
        return operand in self._posed.flow.value and regions[operand].root.allocation is not None

    def _is_in_step(self, read: Operand) -> bool:
        """Whether its op is done with each element by the time that it writes that of a result."""
        if read.indexing is None or read.visits is None or read.writes:
            return False
        is_whole = self._assigned.problem.regions[read].whole.frame is None
        written = (each for each in read.op.operands if each.writes)
        return is_whole and all(
            each.indexing == read.indexing and not each.reads for each in written
        )


def _size(type_: BufferType) -> Hashable:
    return type_.element, element_count(type_.shape or ())


def _kind(type_: BufferType) -> Hashable:
    """Equal for buffers that can stand in for each other. None for one that is like no other."""
    is_plain = type_.strides is None and not type_.is_opaque and 0 not in (type_.shape or ())
    return (_size(type_), type_.space) if is_plain else None
