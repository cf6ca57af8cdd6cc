"""Finds when nothing needs the contents of a global, so that ops on tensors may overwrite them.

    %t = ml_program.global_load @g
    cf.assert %ok, "..."                // whoever handles this sees the old contents
    %u = tensor.insert %x into %t[%i]   // the global is *vacant* from here
    ml_program.global_store @g = %u     // to here

Invariant: every path from a point in a vacancy reaches a store of the global before any other
access to it, and before any op that may stop the program. The conflict test still protects each
tensor that lies there.
"""

from bisect import bisect_left, bisect_right
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from insitu.program.nodes import Bridge, Function, Op, Operand, Value
from insitu.support.partition import grouped


class Vacancies(NamedTuple):
    """Of the memory of a global that the function stores to."""

    stretches: list[range]  # of points, in order
    bridges: list[Operand]  # its loads and stores


def find_vacancies(function: Function) -> dict[Value, Vacancies]:
    named = [bridge for bridge in function.bridges if isinstance(bridge.memory, str)]
    return {
        memory: Vacancies(_stretches(memory, bridges, function), [b.operand for b in bridges])
        for memory, bridges in grouped(named, lambda bridge: bridge.operand.value).items()
        if any(bridge.operand.writes for bridge in bridges)
    }


def _stretches(memory: Value, bridges: list[Bridge], function: Function) -> list[range]:
    if len({bridge.memory for bridge in bridges}) > 1:
        return []  # Several globals count as one memory, and a store replaces only one of them.
    stores = {bridge.operand.op for bridge in bridges if bridge.operand.writes}
    accesses = sorted((use.op for use in memory.uses), key=attrgetter("start"))
    stretches = []
    for before, op in pairwise([None, *accesses]):
        if op is not None and op in stores:
            stops = bisect_left(function.stops, op.start)
            last = max(before.start if before else 0, function.stops[stops - 1] if stops else 0)
            stretches.append(range(_after(last, op) + 1, op.start))
    return stretches


def _after(point: int, store: Op) -> int:
    """From where on the store's block runs straight to it, without coming back to `point`."""
    ops = store.block.ops
    earlier = bisect_right(ops, point, key=attrgetter("start"))
    return max(point, ops[earlier - 1].end if earlier else store.block.start)
