"""Proposes an order for each block, plans the module in those orders, and keeps what is better.

Invariant: a function is reordered only if its real plan then copies no more and peaks no higher.
Where the estimate sees nothing to gain, nothing is read or planned again.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from insitu.order.constraints import constrain_steps
from insitu.order.early_reads import may_read_first, reads_first
from insitu.order.lowest import lowest_order, may_gain
from insitu.order.meter import Step
from insitu.order.tracing import Traced, estimated_bytes, trace_blocks
from insitu.plan.occupancy import Occupancy, occupancies
from insitu.plan.planner import plan_program
from insitu.plan.result import FunctionPlan, Plan
from insitu.plan.review import runs_of
from insitu.program.motion import Motions
from insitu.program.nodes import Block, Flow, Function, Order, Program
from insitu.read.module import read_program
from insitu.support.bindings import IrBlock
from insitu.support.errors import InsituError
from insitu.support.options import Options

Orders = dict[IrBlock, Order]


class Cost(NamedTuple):
    copied: int
    peak: int | None


def plan_in_best_order(program: Program, options: Options) -> Plan:
    if not options.reorder or options.test_analysis_only:
        return plan_program(program, options)
    plan = plan_program(program, replace(options, extensions=()))  # They hear only of the last.
    plan = _reordered(plan) or plan
    return plan_program(plan.program, options) if options.extensions else plan


def _reordered(plan: Plan) -> Plan | None:
    """Functions that come out no better drop out, and the others are tried once more."""
    proposed, costs = dict(_proposals(plan)), None
    for _ in range(2):
        if not proposed:
            break
        orders = {block: order for each in proposed.values() for block, order in each.items()}
        try:
            moved = plan_program(read_program(plan.root, plan.options, orders), plan.options)
        except InsituError:  # The order as written is known to be accepted.
            break
        costs, now = costs or _costs(plan), _costs(moved)
        worse = {n for n, cost in enumerate(now) if _is_worse(cost, costs[n])}
        idle = {n for n in proposed if now[n] == costs[n] and now[n].peak is not None}
        if not (worse or idle):
            return moved
        proposed = {n: each for n, each in proposed.items() if n not in worse and n not in idle}
    return None


def _is_worse(new: Cost, old: Cost) -> bool:
    return new.copied > old.copied or (new.peak or 0) > (old.peak or 0)


def _costs(plan: Plan) -> list[Cost]:
    memory = occupancies(plan)
    return [_cost(each, memory[function]) for function, each in plan.functions.items()]


def _cost(plan: FunctionPlan, memory: Occupancy) -> Cost:
    edits = plan.edits
    detours = (at for at, each in edits.deliveries.items() if each.detour is not None)
    copied = (*edits.copies, *edits.insertions, *edits.clones, *detours)
    weights = (estimated_bytes(at.narrowed_to or at.value) * runs_of(at.op) for at in copied)
    return Cost(sum(weights), memory.peak)


def _proposals(plan: Plan) -> Iterator[tuple[int, Orders]]:
    """By the number of each function, which is the same in every reading."""
    callees_first = (function for group in plan.program.groups for function in group)
    wanted = [each for each in callees_first if each.name and _has_choice(plan.functions[each])]
    traced, motions = trace_blocks(plan, wanted), Motions()
    for number, function in enumerate(plan.program.functions):
        orders: Orders = {}
        for block in filter(traced.__contains__, open_blocks(function)):
            with function.limits_reached:
                order = _better_order(block, traced[block], function, motions)
            orders.update({block.ir: order} if order else {})
        if orders:
            yield number, orders


def _has_choice(plan: FunctionPlan) -> bool:
    return bool(plan.edits.copies or len(plan.edits.allocs) > 1 or plan.function.calls[1:])


def open_blocks(function: Function) -> Iterator[Block]:
    """Those that are known to run their ops one after the other."""
    inner = (
        op.regions for op in function.ops if op.flow is not Flow.BODY or op.model.traits.parallel
    )
    blocks = (block for regions in inner for region in regions for block in region)
    return (block for block in (*function.blocks, *blocks) if len(block.ops) > 2)


def _better_order(
    block: Block, traced: Traced, function: Function, motions: Motions
) -> Order | None:
    wishes = [wish for wish in traced.wishes if may_read_first(*wish)]
    if not (wishes or may_gain(traced.steps)):
        return None
    ops = constrain_steps(block, traced.steps, function, motions)
    last = {op: step for step, op in ops.items()}
    found = [s for s in lowest_order(reads_first(list(ops), wishes)) if last[ops[s]] is s]
    moved = _out_of_turn(found, {step: number for number, step in enumerate(ops)})
    return Order([ops[step] for step in found], moved) if moved else None


def _out_of_turn(order: Sequence[Step], rank: Mapping[Step, int]) -> list[int]:
    """The fewest positions to leave out, for the rest to be in their old order."""
    ends: list[int] = []  # for each length, the position where the best rising run of it ends
    previous: list[int | None] = []
    for position, step in enumerate(order):
        length = bisect_left(ends, rank[step], key=lambda end: rank[order[end]])
        previous.append(ends[length - 1] if length else None)
        ends[length : length + 1] = [position]
    moved, last = set(range(len(order))), ends[-1] if ends else None
    while last is not None:
        moved.remove(last)
        last = previous[last]
    return sorted(moved)
