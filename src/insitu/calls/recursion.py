"""Finds the summaries of functions that call each other.

First the effects grow from nothing to a fixed point, each round joined with the last. Then a result
that can alias only one argument is assumed to *be* that argument, and the assumption is dropped
wherever the bodies do not bear it out. What is left holds by induction on the depth of the calls.

A group that needs many rounds is helped on by `leaps`.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache, reduce
from operator import or_

from insitu.calls.binding import Interfaces
from insitu.calls.leaps import leap
from insitu.calls.signatures import boundary_layout
from insitu.calls.summaries import ResultSummary, Summary, as_argument, indices
from insitu.calls.summarize import fresh_result
from insitu.memory.buffers import Assignment
from insitu.program.nodes import Function, Ownership
from insitu.program.types import TensorType
from insitu.support.limits import SEARCH, give_up
from insitu.support.options import Options
from insitu.support.partition import Partition, grouped

Analyse = Callable[[Function], tuple[Summary, Assignment]]


def solve(group: list[Function], known: Interfaces, analyse: Analyse) -> None:
    """Leaves each function of `group` analysed under the final summaries, which it adds."""
    _, summaries, options = known
    latest: dict[Function, Assignment] = {}
    allowance = SEARCH.recursion_rounds * sum(map(_size, group))
    callers: dict[Function, dict[Function, None]] = {function: {} for function in group}
    for function in group:
        for call in function.calls:
            callee = function.callee(call)
            if callee is not None and callee in callers:
                callers[callee][function] = None

    def iterate(functions: dict[Function, None], *, on_trial: bool = False) -> bool:
        """To a fixed point. On trial, it gives up when any result turns out otherwise."""
        queue, work = deque(functions), 0

        def learn(function: Function, summary: Summary) -> bool:
            is_news = summary != summaries[function]
            if is_news:
                summaries[function] = summary
                queue.extend(caller for caller in callers[function] if caller not in functions)
                functions.update(callers[function])
            return is_news

        while queue:
            function = queue.popleft()
            del functions[function]
            found, latest[function] = analyse(function)
            joined = _join(function, summaries[function], found, options)
            if on_trial and joined.results != summaries[function].results:
                return False
            learn(function, joined)
            work += _size(function)
            if queue and work > allowance and len(latest) == len(group):
                work = 0
                for each, wider in leap(latest, summaries).items():
                    results = _with_groups(dict(wider.results), wider, wider)
                    if learn(each, replace(wider, results=results)):
                        give_up("recursion_rounds")
        return True

    def start(guess: bool) -> None:
        for function in group:
            results = {i: _unknown(function, i, options) for i in function.result_types}
            alike = _arguments_by_type(function) if guess else {}
            for index, type_ in function.result_types.items():
                results[index] = results[index]._replace(aliases=alike.get(type_, indices()))
            summaries[function] = _assume_equivalence(function, Summary(results=results), known)

    # Mostly each result is the one argument of its type. If that holds, one round is enough.
    order = _first_round(group)
    start(guess=True)
    guesses = [result for function in group for result in summaries[function].results.values()]
    is_promising = all(result.equivalent is not None for result in guesses)
    if is_promising and iterate(dict.fromkeys(order), on_trial=True):
        return
    start(guess=False)
    iterate(dict.fromkeys(order))
    affected: dict[Function, None] = {}
    for function in reversed(group):
        hopeful = _assume_equivalence(function, summaries[function], known)
        if hopeful != summaries[function]:
            summaries[function] = hopeful
            affected.update({function: None, **callers[function]})
    iterate(affected)


def _first_round(group: list[Function]) -> list[Function]:
    """Callees before callers, as far as a cycle allows.

    Most of what has to travel round a cycle comes from a function that writes something. So one of
    those goes early, just after its own callees, and the others learn of it in the same round.
    """
    order, members = group[::-1], set(group)
    writers = (n for n, f in enumerate(order) if any(o.writes for op in f.ops for o in op.operands))
    if (first := next(writers, None)) is None:
        return order
    callees = filter(None, map(order[first].callee, order[first].calls))
    return [*filter(members.__contains__, callees), *order[first:], *order[:first]]


def _size(function: Function) -> int:
    return len(function.ops) + len(function.values)


def _arguments_by_type(function: Function) -> dict[TensorType, frozenset[int]]:
    by_type = grouped(function.parameters, lambda index: function.parameters[index].type)
    return {type_: indices(*arguments) for type_, arguments in by_type.items()}


def _unknown(function: Function, index: int, options: Options) -> ResultSummary:
    result = fresh_result(function, index, options)._replace(may_be_new=False)
    is_owned = options.convention.hands_over_results
    return result if is_owned else result._replace(ownership=Ownership.NEVER)


def _assume_equivalence(function: Function, summary: Summary, known: Interfaces) -> Summary:
    results, options = dict(summary.results), known.options
    for index, result in results.items():
        if len(result.aliases) == 1 and not result.read_only and not result.may_be_new:
            (argument,) = result.aliases
            parameter, type_ = function.parameters[argument], function.result_types[index]
            if parameter.type is type_:
                is_ours = options.convention.tailors_private_functions and function.is_private
                is_ours &= not options.names_identity_layouts
                own = known.signatures[function].layouts[argument]
                layout = own if is_ours else boundary_layout(type_, options)
                results[index] = as_argument(layout, argument)
    return replace(summary, results=_with_groups(results, summary, summary))


def _join(function: Function, old: Summary, new: Summary, options: Options) -> Summary:
    results, union = {}, cache(_union)  # The results of an alias group share one set.
    for index, before in old.results.items():
        after = new.results[index]
        holds = after.equivalent == before.equivalent and not after.reshaped
        if before.equivalent is not None and holds and after.layout.fits(before.layout):
            results[index] = before
            continue
        aliases = union(before.aliases, after.aliases)
        may_be_new = before.may_be_new or after.may_be_new
        if options.convention.hands_over_results and (may_be_new or len(aliases) > 1):
            aliases, may_be_new = indices(), True  # It is no one argument, so the return copies.
        read_only = before.read_only or after.read_only
        results[index] = _unknown(function, index, options)._replace(
            aliases=aliases, read_only=read_only, may_be_new=may_be_new
        )
    reads, writes = indices(*old.reads | new.reads), indices(*old.writes | new.writes)
    return Summary(reads, writes, _with_groups(results, old, new))


def _union(before: frozenset[int], after: frozenset[int]) -> frozenset[int]:
    return after if before <= after else before | after


def _with_groups(
    results: dict[int, ResultSummary], old: Summary, new: Summary
) -> dict[int, ResultSummary]:
    """Joins the alias groups of two summaries. Each member may alias all that any other may."""
    sharing: Partition[int] = Partition()
    for summary in (old, new):
        for index, result in summary.results.items():
            if result.alias_group is not None:
                sharing.join(result.alias_group, index)
    groups: dict[int, list[int]] = {}
    for index, result in results.items():
        if result.equivalent is None:
            groups.setdefault(sharing.find(index), []).append(index)
    for members in groups.values():
        aliases = reduce(or_, {results[index].aliases for index in members})
        leader = members[0] if len(members) > 1 else None
        for index in members:
            results[index] = results[index]._replace(aliases=aliases, alias_group=leader)
    return results
