"""The buffers of a function that have no home yet, and the homes that need no arena.

Those are the stack, a pool before a loop, and the memory of a buffer that is dead.

Invariant: each way of housing is offered only the buffers that no earlier one has taken.
"""

from collections.abc import Iterable
from functools import cached_property

from insitu.memory.families import Families
from insitu.memory.frames import Frames
from insitu.memory.lifetimes import Lifetime, lifetimes
from insitu.memory.ownership import Owners
from insitu.memory.pools import Pooler
from insitu.memory.reuse import fixed_types, hoist, reuse
from insitu.memory.storage import Homes
from insitu.program.nodes import Buffer, Ownership


class Unhoused:
    """Writes each home that it finds to `homes`."""

    def __init__(self, owners: Owners, frames: Frames, homes: Homes) -> None:
        self.owners, self.frames, self.homes = owners, frames, homes
        self.reserved: set[Buffer] = set()  # for planned memory, where they may have no place yet
        assigned = self._assigned = owners.assignment
        self._options, flow = assigned.problem.options, assigned.flow
        passed = zip(owners.moves, map(assigned.buffer_of, owners.moves), strict=True)
        self._moved = {o: each for o, each in passed if owners.of(each) is not Ownership.NEVER}
        self._lives = lifetimes(
            flow.function, flow.ops, owners.frees, self._moved, assigned.new_tensor
        )

    @cached_property
    def families(self) -> Families:
        """All of them, housed or not."""
        return Families(self.owners, self._lives, self._moved)

    @cached_property
    def _pooler(self) -> Pooler:
        return Pooler(self.owners, self.families, self._moved, self.homes)

    @cached_property
    def _hot(self) -> list[list[Buffer]]:
        """The families that are allocated many times. Hooks are to see each allocation."""
        hooks, is_hot = self._options.hooks, self.frames.is_hot
        hot = {operand for operand in self._assigned.new if is_hot(operand.op.block)}
        if not hot or (hooks and (hooks.allocate or hooks.free)):
            return []
        return [family for family in self.families.all if not hot.isdisjoint(family)]

    def _is_waiting(self, buffer: Buffer) -> bool:
        return buffer not in self.reserved and buffer not in self.homes.pooled

    def among(self, families: Iterable[list[Buffer]]) -> list[list[Buffer]]:
        return [family for family in families if self._is_waiting(family[0])]

    def lives(self) -> list[Lifetime]:
        return [life for life in self._lives if self._is_waiting(life.buffer)]

    def fill_stack(self) -> None:
        if self._options.stack_limit and self._hot:
            self._pooler.fill_stack(self.among(self._hot), self.frames)

    def leave_on_heap(self) -> None:
        """Makes fewer allocations of those that are left."""
        options = self._options
        if not options.reuse_buffers:
            return
        if self._hot:
            self._pooler.fill_loops(self.among(self._hot))
        lives = self.lives()
        if not any(life.is_local for life in lives):  # Only these are reused or hoisted.
            return
        types = fixed_types(lives, self._assigned)
        if len(types) > 1 and not (options.arena or options.workspace):
            reuse(self._assigned.flow.function, lives, types, self.homes, only_into_results=False)
        hoist(types, self.homes)
