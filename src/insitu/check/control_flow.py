"""A function's control flow as one flat graph, and a simulation over it to a fixed point.

Invariant: each path that the function can take is one of the graph. No condition is evaluated, so
the graph may have more.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import NamedTuple, Protocol, Self, TypeVar

from insitu.check.replay import Replay
from insitu.program.nodes import Block, Edge, Flow, Loop, Op, Operand, Value


@dataclass(slots=True, eq=False)
class BasicBlock:
    """Straight-line code. It begins a block, or goes on after an op that branches."""

    point: int
    block: Block
    resumes: Op | None = None
    ops: list[Op] = field(default_factory=list)
    branches: Op | None = None  # begins here, and finishes in another basic block or never
    jumps: list[Jump] = field(default_factory=list)
    arrivals: int = 0

    @property
    def begins_block(self) -> bool:
        return self.point == self.block.start


class Jump(NamedTuple):
    source: BasicBlock
    target: BasicBlock | None  # None leaves the function
    edge: Edge | None = None
    position: int = 0  # of the target among the edge's destinations
    repeats: Loop | None = None  # the loop whose next trip it starts

    def bindings(self) -> Iterator[tuple[Operand, Value]]:
        """Each operand that it passes, with the phi that receives it."""
        if self.edge is not None and self.target is not None:
            for operand in self.edge.operands:
                yield operand, operand.targets[self.position]


class Copyable(Protocol):
    def copy(self) -> Self: ...


State = TypeVar("State", bound=Copyable, contravariant=True)


class Simulation(Protocol[State]):
    def run(self, basic_block: BasicBlock, state: State) -> None: ...

    def cross(self, jump: Jump, state: State) -> None: ...

    def merge(self, jump: Jump, point: int, known: State, arriving: State) -> bool:
        """Adds `arriving` to what is `known` at the target's `point`. Tells whether it grew."""


def simulate(basic_blocks: list[BasicBlock], simulation: Simulation[State], start: State) -> None:
    """The earliest basic block runs first, so each loop settles before what follows it runs."""
    states = {basic_blocks[0]: start}
    queue, queued = [(basic_blocks[0].point, basic_blocks[0])], {basic_blocks[0]}
    while queue:
        _, basic_block = heappop(queue)
        queued.remove(basic_block)
        state = states[basic_block].copy() if basic_block.arrivals > 1 else states.pop(basic_block)
        simulation.run(basic_block, state)
        for jump in basic_block.jumps:
            arriving, target = state if jump is basic_block.jumps[-1] else state.copy(), jump.target
            simulation.cross(jump, arriving)
            if target is None:
                continue
            if target.arrivals == 1 or target not in states:
                states[target] = arriving
            elif not simulation.merge(jump, target.point, states[target], arriving):
                continue
            if target not in queued:
                queued.add(target)
                heappush(queue, (target.point, target))


def basic_blocks_of(replay: Replay) -> list[BasicBlock]:
    """In program order."""
    return sorted(_Flattening(replay).basic_blocks, key=lambda basic_block: basic_block.point)


class _Flattening:
    def __init__(self, replay: Replay) -> None:
        self._ops_in = replay.ops_in
        self.basic_blocks: list[BasicBlock] = []
        self._entries: dict[Block, BasicBlock] = {}
        self._after: dict[Op, BasicBlock] = {}
        self._between_trips: dict[Op, BasicBlock] = {}
        self._blocks: list[Block] = []
        self._add_blocks(replay.function.blocks)
        for block in self._blocks:  # It grows as nested regions are met.
            self._cut(block)

    def _add_blocks(self, blocks: list[Block]) -> None:
        self._blocks += blocks
        for block in blocks:
            self._entries[block] = self._add(block.start, block)

    def _add(self, point: int, block: Block, resumes: Op | None = None) -> BasicBlock:
        self.basic_blocks.append(BasicBlock(point, block, resumes))
        return self.basic_blocks[-1]

    def _cut(self, block: Block) -> None:
        basic_block = self._entries[block]
        for op in self._ops_in(block):
            if not op.edges and not (op.regions and has_tensors_inside(op)):
                basic_block.ops.append(op)
                continue
            basic_block.branches = op
            if not op.regions and not op.results:
                self._follow_edges(basic_block, op, self._exit_of(block))
                return
            after = self._after[op] = self._add(op.end, block, op)
            for region in op.regions:
                self._add_blocks(region)
            if op.edges:
                self._follow_edges(basic_block, op, after)
            else:
                self._repeat_body(basic_block, op, after)
            basic_block = after
        for successor in block.successors:
            _connect(basic_block, self._entries[successor])
        if not block.successors:
            _connect(basic_block, self._exit_of(block))

    def _exit_of(self, block: Block) -> BasicBlock | None:
        parent = block.parent
        return None if parent is None else self._between_trips.get(parent) or self._after[parent]

    def _follow_edges(self, basic_block: BasicBlock, op: Op, onward: BasicBlock | None) -> None:
        for edge in op.edges:
            for position, block in enumerate(edge.destinations or (None,)):
                if block is not None:
                    _connect(basic_block, self._entries[block], edge, position)
                elif op.may_skip:
                    _connect(basic_block, onward, edge, position)

    def _repeat_body(self, basic_block: BasicBlock, op: Op, after: BasicBlock) -> None:
        """The op runs any of its regions, any number of times."""
        hub = self._between_trips[op] = self._add(op.start + 1, op.regions[0][0])
        _connect(basic_block, hub)
        for target in (after, *(self._entries[region[0]] for region in op.regions)):
            _connect(hub, target)


def _connect(
    source: BasicBlock, target: BasicBlock | None, edge: Edge | None = None, position: int = 0
) -> None:
    repeats = None
    if target is not None:
        target.arrivals += 1
        repeats = target.block.loop if target.point <= source.point else None
    source.jumps.append(Jump(source, target, edge, position, repeats))


def last_blocks_of(entry: Block) -> list[Block]:
    """Those from which its region is left."""
    return [block for block in entry.region if not block.successors]


def has_tensors_inside(op: Op) -> bool:
    return any(block.ops or block.arguments for region in op.regions for block in region)


def runs_body_meanwhile(op: Op) -> bool:
    """Whether other ops run while this one is working on its operands."""
    return bool(op.regions) and op.flow is Flow.BODY
