"""The live-bytes bound: a floor under the peak of every plan, in any order of the ops.

It is the most that must be in memory at one of a few ops, or in the results at the return.

Invariant: it goes by the program's ops, and by no buffer of the plan. Each op gives a true
floor, so that trying only a few can only leave it low.
"""

from collections.abc import Iterator, Mapping, Set
from heapq import nlargest
from typing import NamedTuple

from insitu.analysis.contents import trace_contents
from insitu.calls.binding import Interfaces, bind_calls
from insitu.coalesce.sizes import fold_sizes
from insitu.explain.held_bytes import Cuts
from insitu.explain.least_sizes import LeastSizes
from insitu.memory.frames import CallChains, Frames
from insitu.memory.provisions import is_public
from insitu.plan.result import Plan
from insitu.program.nodes import Function, Op, Operand, Value
from insitu.support.usage import Usage

OPS_TRIED = 4  # for each way of ranking them; each takes two passes over its block


class _Floor(NamedTuple):
    bytes: int
    results: Mapping[int, int]  # the least size of each, or 0 if it may be an argument


def live_bytes_bounds(plan: Plan) -> dict[Function, int | None]:
    """None where a size is dynamic, or a function is recursive or calls one that is unknown."""
    program, known, chains = plan.program, plan.interfaces, CallChains(plan.program)
    floors: dict[Function | None, _Floor] = {}
    for function in (each for group in program.groups for each in group):
        if all(function.callee(call) in floors for call in function.calls):
            callees = {call: floors[function.callee(call)] for call in function.calls}
            if floor := _floor(function, callees, known, chains):
                floors[function] = floor
    return {each: floors[each].bytes if each in floors else None for each in program.functions}


def _floor(
    function: Function, callees: Mapping[Op, _Floor], known: Interfaces, chains: CallChains
) -> _Floor | None:
    if not ((function.blocks and function.values) or callees):
        return _Floor(0, {})
    options, flow = known.options, bind_calls(function, function.ops, function.values, known)
    contents = trace_contents(fold_sizes(flow, options), options)
    called = {r: floor.results.get(r.index, 0) for op, floor in callees.items() for r in op.results}
    sizes = LeastSizes(function, contents, called, Frames(function, chains, options), options)
    if sizes.has_dynamic_buffer():
        return None
    # A pure op that reads may be left out.
    needed = {use for use in contents.needed if not (use.reads and use.op.model.traits.pure)}
    inside = {call: _inside(call, floor, sizes) for call, floor in callees.items()}
    cuts, floors = Cuts(function, sizes, needed), [0]
    for op in dict.fromkeys(_hot_ops(function, sizes, needed, inside)):
        floors += (
            cuts.held(op, is_running=False),
            cuts.held(op, is_running=True) + inside.get(op, 0),
        )
    if is_public(function) and options.convention.hands_over_results:
        floors += (_handed_over(op, sizes) for op in function.returns)
    return _Floor(max(floors), _new_results(function, sizes))


def _inside(call: Op, callee: _Floor, sizes: LeastSizes) -> int:
    """The callee's results may lie in out params that are on the caller's stack."""
    results = ((result, result.type.bytes or 0) for result in call.results)
    return max(callee.bytes - sum(n for each, n in results if sizes.may_be_on_stack(each, n)), 0)


def _hot_ops(
    function: Function, sizes: LeastSizes, needed: Set[Operand], inside: Mapping[Op, int]
) -> Iterator[Op]:
    """Those with the most bytes of their own, and with the most around them as written."""
    # What only updates a donated argument may be long-lived as written, but need not be.
    results = (use.value for op in function.returns for use in op.operands)
    updates = {sizes.kin(each) for each in results if sizes.may_be_in_argument(each)}
    spans: dict[Value, tuple[int, int, int]] = {}
    for use in (use for op in function.ops for use in op.operands if use in needed):
        if sizes.kin(value := use.value) not in updates:
            start, _, size = spans.get(sizes.body(value), (value.point, 0, 0))
            spans[sizes.body(value)] = start, use.op.point, max(size, sizes[value])
    usage = Usage(spans.values())

    def own(op: Op) -> int:
        kept = (use.value for use in op.operands if use not in sizes.overwritable)
        tensors = (*op.results, *kept)
        return sum({sizes.body(each): sizes[each] for each in tensors}.values())

    def around(op: Op) -> int:
        position = usage.position(op.point + 1)
        return usage.levels[position - 1] if position else 0

    yield from function.returns[:OPS_TRIED]
    running = [op for op in function.ops if not (op.model.traits.pure or op.permutes)]
    for rank in (own, around):
        # Ops that rank alike are most often the same op in each layer.
        by_rank = {rank(op) + inside.get(op, 0): op for op in running}
        yield from (by_rank[each] for each in nlargest(OPS_TRIED, by_rank))


def _handed_over(return_: Op, sizes: LeastSizes) -> int:
    """The caller gets a buffer for each result, even for a view, a constant or a repeated one."""
    results = (use.value for use in return_.operands if not sizes.is_outside(use.value))
    return sizes.beyond_arguments((r.type.bytes or 0, sizes.may_be_in_argument(r)) for r in results)


def _new_results(function: Function, sizes: LeastSizes) -> dict[int, int]:
    given = set(map(sizes.body, function.blocks[0].arguments))
    least: dict[int, int] = {}
    for use in (use for op in function.returns for use in op.operands):
        size = 0 if sizes.body(use.value) in given else sizes[use.value]
        least[use.index] = min(size, least.get(use.index, size))
    return least
