"""Keeps a tensor from outliving the input's memory that it lies in.

Stack memory ends with each trip of a loop, and an abandoned memref is freed when its owner's scope
ends. A tensor in such memory that would go on beyond that is copied first.
"""

from collections import defaultdict
from operator import itemgetter
from typing import NamedTuple

from insitu.program.dominance import Dominance
from insitu.program.nodes import POINTS_PER_OP, Block, Cause, Function, Operand, Origin, Value


class Scope(NamedTuple):
    """Where some memory ends."""

    region: int  # its start
    by_block: bool  # it ends with a block of the region, and not only with the whole

    @staticmethod
    def of(home: Block) -> "Scope":
        return Scope(home.region[0].start, home is not home.region[0])


Endings = list[tuple[Value, Scope]]  # the input's memory that ends before its function does


class Reach(NamedTuple):
    """How far a tensor and its aliases get from the block that they are taken in."""

    points: list[int]  # of their uses
    exits: list[Operand]  # the edges by which they would go too far


def reach_of(bridge: Operand, home: Block, seen: set[Value], dominance: Dominance) -> Reach | None:
    """Within the blocks that `home` dominates. None if an op with no model takes the tensor out."""
    reach, pending, reached = Reach([], []), list(bridge.targets), set(bridge.targets)
    for use in (use for value in pending for use in value.uses):
        op = use.op
        reach.points.append(op.start)
        if op.block.depth == home.depth and op.end + POINTS_PER_OP == op.block.end:  # a terminator
            if not op.edges:
                return None
            is_branch = use.targets and op.block.successors
            if not (is_branch and dominance.strictly_dominates(home, use.targets[0].block)):
                reach.exits.extend([use] if use.targets else [])  # A return copies anyway.
                continue
        # A call's results may be its operands, which is not known yet.
        later = [*use.targets, *(r for r in op.results if r.origin is Origin.RETURNED)]
        fresh = [target for target in later if target not in reached and target not in seen]
        reached.update(fresh)
        pending += fresh
    seen |= reached
    return reach


class Anchor(NamedTuple):
    """Where the memref of a `to_tensor` is defined. Its memory lasts at least as long as that."""

    depth: int
    is_in_entry: bool
    is_held: bool  # it is kept for the tensor's uses in later blocks of its region


def confine_tensors(function: Function, ending: Endings, anchors: dict[int, Anchor]) -> None:
    """Copies each tensor before it leaves the scope with which its memory may end.

    %r = scf.if %c -> tensor<4xf32> {
      %m = memref.alloc()                        // freed at the yield
      %t = bufferization.to_tensor %m restrict
      scf.yield %t                               // so this passes a copy
    """
    # Where one memory has several scopes in a region, the one that ends by block comes last.
    by_block = {(m, s.region): s.by_block for m, s in sorted(ending, key=itemgetter(1))}
    dominance = Dominance()
    seen: defaultdict[Block, set[Value]] = defaultdict(set)
    for number, anchor in anchors.items() if ending else ():
        operand = function.bridges[number].operand
        block: Block | None = operand.op.block
        memory, depth = operand.value, anchor.depth
        while block and (block.depth > depth or (memory, block.region[0].start) not in by_block):
            block = block.parent.block if block.parent else None
        if block is None or operand.reason is not None:
            continue
        entry, is_own = block.region[0], block.depth == depth
        lasts_for_region = is_own and anchor.is_in_entry
        home = block if by_block[memory, entry.start] and not lasts_for_region else entry
        stays = home is entry or (is_own and anchor.is_held)
        reach = reach_of(operand, home, seen[home] if stays else set(), dominance)
        is_confined = reach and (stays or max(reach.points, default=0) <= home.end)
        for use in reach.exits if reach and is_confined else [operand]:
            use.needs_own_buffer(Cause.LIFETIME)
