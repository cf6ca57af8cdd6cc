"""Regions that may go on running after their op is done, and the tensors that they capture.

    %token = async.execute { ... tensor.extract %t[%i] ... }
    %u = tensor.insert %x into %t[%i]    // the region may not have read %t yet
    async.await %token

Invariant: a captured tensor counts as read at the end of the block, so nothing overwrites or frees
it before that. If the region may run even longer, the buffer is never freed, or we refuse.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import TypeVar

from insitu.program.models import traits_of
from insitu.program.nodes import HIDDEN, Function, Op, Operand, Origin
from insitu.program.side_effects import Role
from insitu.program.traits import Timing
from insitu.support.bindings import IrValue
from insitu.support.errors import refusal

Item = TypeVar("Item")
DETACHED = (Timing.DETACHED, Timing.CHAINED, Timing.LAUNCH)


def inside(op: Op, nodes: Sequence[Item], point: Callable[[Item], int]) -> Sequence[Item]:
    """The nodes that lie in the op's regions. `nodes` must be sorted by their `point`."""
    return nodes[bisect_right(nodes, op.start, key=point) : bisect_right(nodes, op.end, key=point)]


def detached_regions(function: Function) -> Iterator[tuple[Op, bool]]:
    """Each op whose regions may outlast it, and whether they are done when its block ends."""
    waited: dict[IrValue, bool] = {}
    for site in reversed(function.sites):  # An op is waited for through later ones.
        op = site.op
        if op is None or not op.regions or site.effects.role is not Role.UNKNOWN:
            continue
        timing = traits_of(op.name).timing
        if timing is Timing.SYNCHRONOUS or (timing is Timing.LAUNCH and not len(op.anchor.results)):
            continue
        is_done = timing not in DETACHED or _is_waited_for(op, waited)
        waited.update(dict.fromkeys(op.anchor.results, is_done))
        yield op, is_done


def hold_captured_tensors(function: Function, *, must_free: bool) -> None:
    """Keeps alive, to the end of its op's block, each tensor that a detached region captures."""
    for op, is_waited_for in detached_regions(function):
        nested = inside(op, function.ops, attrgetter("start"))
        inner = (operand for each in nested for operand in each.operands)
        captured = {o.value: None for o in inner if o.value.point < op.start and _has_buffer(o)}
        last = op.block.ops[-1]
        for value in captured:
            if last.edges and not last.regions and not last.results and is_waited_for:
                last.operands.append(held := Operand(last, HIDDEN, value))
                held.on_memref = value.op is not None and value.op.model.traits.exposes
                value.uses.append(held)
            elif traits_of(op.name).timing not in DETACHED:
                continue
            elif must_free:
                problem = "captures a tensor and may still be running when that is freed"
                way_out = "wait for it in the same block, or pass it a memref"
                raise refusal(op.anchor, f"'{op.name}' {problem}", way_out)
            else:
                value.escapes = True


def _has_buffer(operand: Operand) -> bool:
    """Whether it is a tensor, or the memref of one."""
    return operand.value.ir is not None and operand.value.origin is not Origin.MEMREF


def _is_waited_for(op: Op, waited: dict[IrValue, bool]) -> bool:
    """Whether its block waits for one of its tokens: directly, in a group or by later work."""
    tokens = list(op.anchor.results)
    seen = set(tokens)
    for token in tokens:
        for user in (use.owner.operation for use in token.uses):
            if user.block != op.block.ir:
                continue
            timing = traits_of(user.name).timing
            if timing is Timing.WAITS or (timing is Timing.JOINS and not len(user.results)):
                if user.is_before_in_block(op.anchor):
                    continue  # This wait came before the op joined the group.
                return True
            if timing is Timing.CHAINED and waited.get(user.results[0], False):
                return True
            if timing is Timing.GROUPS and user.operands[1] not in seen:
                seen.add(user.operands[1])
                tokens.append(user.operands[1])
    return False
