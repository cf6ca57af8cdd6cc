"""Carries what is known of a recursive group's arguments along all of its calls at once.

    func.func @f(%a, %b, %c) {
      ... writes %a ...
      call @f(%b, %c, %a)    // so it writes %b too, and so %c: each would take a round of planning

Invariant: a leap only adds to the summaries. It may add too much, which costs a caller a copy, or
too little, which the rounds after it make up for.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

from insitu.calls.binding import arguments_of
from insitu.calls.summaries import Summary, indices
from insitu.memory.buffers import Assignment, joined
from insitu.program.nodes import Buffer, Function, Operand, Value
from insitu.support.graphs import closure
from insitu.support.partition import grouped


def leap(
    group: Mapping[Function, Assignment], summaries: Mapping[Function, Summary]
) -> dict[Function, Summary]:
    """`group` has the latest decisions for each function."""
    # For each value and buffer, those that are read or written if it is.
    shows: dict[Value, list[Value]] = {}
    lies_in: dict[Buffer, list[Buffer]] = {}
    for assigned in group.values():
        flow = assigned.flow
        for value, operand in (*_passed(assigned, group), *_arriving(assigned)):
            shows.setdefault(value, []).append(flow.value[operand])
            lies_in.setdefault(value, []).append(assigned.buffer_of(operand))
    arguments = [(each, summaries[f]) for f in group for each in f.blocks[0].arguments]
    read = closure((a for a, s in arguments if a.index in s.reads), lambda v: shows.get(v, ()))
    written: set[Buffer] = {each for each, summary in arguments if each.index in summary.writes}
    written = closure(written, lambda buffer: lies_in.get(buffer, ()))
    family_of = joined([(one, other) for one in lies_in for other in lies_in[one]]).find

    def widened(function: Function) -> Summary:
        own, summary = function.blocks[0].arguments, summaries[function]
        family = {each.index: family_of(each) for each in own}
        kin, results = grouped(family, family.__getitem__), dict(summary.results)

        @cache
        def with_kin(aliases: frozenset[int]) -> frozenset[int]:
            return frozenset().union(*(kin[each] for each in {family[n] for n in aliases}))

        for index, result in results.items():
            if result.equivalent is None:
                results[index] = result._replace(aliases=with_kin(result.aliases))
        reads = indices(*[each.index for each in own if each in read])
        writes = indices(*[each.index for each in own if each in written])
        return replace(summary, reads=reads, writes=writes, results=results)

    return {function: widened(function) for function in group}


def _passed(
    assigned: Assignment, group: Mapping[Function, Assignment]
) -> Iterator[tuple[Value, Operand]]:
    """Each operand of a call within the group, with the argument that it becomes."""
    function = assigned.flow.function
    for call in function.calls:
        if (callee := function.callee(call)) is not None and callee in group:
            operands = arguments_of(call)
            yield from ((each, operands[each.index]) for each in callee.blocks[0].arguments)


def _arriving(assigned: Assignment) -> Iterator[tuple[Value, Operand]]:
    """Each view, phi and call result, with the operands that it may show unchanged."""
    flow = assigned.flow
    for value in flow.values:
        source = flow.source[value]
        if source is None:
            if flow.alias_group.get(value, value) is value:
                yield from ((value, each) for each in flow.incoming.get(value, ()))
        elif source not in flow.writes and source in flow.value:
            yield value, source
