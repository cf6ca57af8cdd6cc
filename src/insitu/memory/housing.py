"""Decides where each buffer's memory comes from. Each kind of home has its turn, best first.

Invariant: no free is moved, so a buffer's lifetime is the same whatever memory it gets.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from insitu.memory.arena import Arenas, dominant_result
from insitu.memory.buffers import Assignment
from insitu.memory.capacities import Capacities
from insitu.memory.families import Families
from insitu.memory.frames import CallChains, Frames
from insitu.memory.leases import Leases
from insitu.memory.lifetimes import Lifetime, lifetimes
from insitu.memory.lodgers import Lodger, Lodgers
from insitu.memory.no_heap import require_no_heap
from insitu.memory.outputs import Outputs
from insitu.memory.ownership import Owners
from insitu.memory.pools import Pooler
from insitu.memory.provisions import Provided, arena_source, why_fixed
from insitu.memory.reuse import fixed_types, hoist, reuse
from insitu.memory.scratch import house_scratch
from insitu.memory.storage import Homeless, Homes, Lend, Source, Supply
from insitu.program.nodes import Buffer, Operand, Ownership


def house_buffers(
    owners: Owners, chains: CallChains, provided: Provided, sizes: Capacities
) -> tuple[Owners, Homes]:
    """A buffer that lies inside an out param has another type in the owners that this gives."""
    assigned, homes = owners.assignment, Homes()
    function, options = assigned.flow.function, assigned.problem.options
    frames = Frames(function, chains, options)
    saves = (options.reuse_buffers or options.stack_limit) and (owners.frees or owners.moves)
    if function.blocks and (saves or options.plans_memory):
        housing = _Housing(owners, frames, homes)
        if options.plans_memory:
            owners = owners._replace(
                assignment=housing.with_planned_memory(provided, sizes, chains)
            )
        else:
            housing.fill_stack()
            housing.on_heap()
    frames.finish()
    return owners, homes


class _Housing:
    def __init__(self, owners: Owners, frames: Frames, homes: Homes) -> None:
        self._owners, self._frames, self._homes = owners, frames, homes
        assigned = self._assigned = owners.assignment
        self._function, self._options = assigned.flow.function, assigned.problem.options
        passed = {operand: assigned.buffer_of(operand) for operand in owners.moves}
        moved = {o: each for o, each in passed.items() if owners.of(each) is not Ownership.NEVER}
        self._moved: Mapping[Operand, Buffer] = moved
        self._lives = lifetimes(
            self._function, assigned.flow.ops, owners.frees, moved, assigned.new_tensor
        )
        self._claimed: set[Buffer] = set()  # by a lodger, though it may have no home yet

    @cached_property
    def _families(self) -> Families:
        return Families(self._owners, self._lives, self._moved)

    @cached_property
    def _pooler(self) -> Pooler:
        return Pooler(self._owners, self._families, self._moved, self._homes)

    @cached_property
    def _hot(self) -> list[list[Buffer]]:
        """The families that are allocated many times. Hooks are to see each allocation."""
        hooks, lives = self._options.hooks, self._lives
        made = (life for life in lives if isinstance(life.buffer, Operand))
        hot = {life.buffer for life in made if self._frames.is_hot(life.block)}
        if not hot or (hooks and (hooks.allocate or hooks.free)):
            return []
        return [family for family in self._families.all() if not hot.isdisjoint(family)]

    def _is_waiting(self, buffer: Buffer) -> bool:
        return buffer not in self._claimed and buffer not in self._homes.pooled

    def _waiting(self, families: Iterable[list[Buffer]]) -> list[list[Buffer]]:
        return [family for family in families if self._is_waiting(family[0])]

    def fill_stack(self) -> None:
        if self._options.stack_limit and self._hot:
            self._pooler.fill_stack(self._waiting(self._hot), self._frames)

    def on_heap(self) -> None:
        """Makes fewer allocations of those that are left."""
        if not self._options.reuse_buffers:
            return
        if self._hot:
            self._pooler.fill_loops(self._waiting(self._hot))
        lives = [life for life in self._lives if self._is_waiting(life.buffer)]
        types = fixed_types(lives, self._assigned)
        if len(types) > 1 and not (self._options.arena or self._options.workspace):
            reuse(self._function, lives, types, self._homes, only_into_results=False)
        hoist(types, self._homes)

    def with_planned_memory(
        self, provided: Provided, sizes: Capacities, chains: CallChains
    ) -> Assignment:
        function, options, homes = self._function, self._options, self._homes
        lodgers = Lodgers(self._owners, self._families, self._frames, sizes, provided)
        outs = provided[function].delivered
        homes.storages.extend(outs.values())
        outputs, arenas = Outputs(self._owners, lodgers, outs), Arenas(function, lodgers, options)
        results = self._claim(outputs.house_results(self._families) if outs else [])
        self.fill_stack()
        source = arena_source(function, options)
        packs = bool(options.workspace or (options.arena and function.returns))
        dominant = self._share_with_results(source) if packs else None
        waiting = map(lodgers.of_family, self._waiting(self._families.all()))
        leases = Leases(self._owners, lodgers, self._frames, provided, chains, source)
        lent = leases.of_calls(lodgers.of_calls())
        others = [*filter(None, waiting), *lent] if packs or outs else []
        assigned = house_scratch(others, outputs, outs, self._assigned)
        others = [each for each in others if each.homes or (packs and arenas.admits(each))]
        others += leases.admitted(arenas) if packs else ()
        unhoused = []
        for lodger in (*results, *self._claim(others)):
            if len(lodger.homes) == len(lodger.spans):
                lodgers.settle(lodger, homes)
            elif source is None:
                lodgers.turn_away(
                    lodger, Homeless.FIXED if why_fixed(function) else Homeless.RECURSIVE
                )
            else:
                unhoused.append(lodger)
        arenas.fill(unhoused, source or Source.HEAP, dominant, homes)
        outputs.deliver(homes, results)
        self._serve_calls(provided)
        if options.workspace:
            require_no_heap(self._owners, homes, lodgers.homeless, chains)
        housed = (homes.inside, homes.pooled, homes.reused, homes.reuses)
        for node, why in lodgers.homeless.items() if packs else ():
            if not any(node in each for each in housed):
                homes.homeless[node] = why
        self.on_heap()
        return assigned

    def _claim(self, lodgers: Sequence[Lodger]) -> Sequence[Lodger]:
        self._claimed.update(member for lodger in lodgers for member in lodger.members)
        return lodgers

    def _share_with_results(self, source: Source | None) -> Lifetime | None:
        """Lets results on the heap hold temporaries. Gives one that is to hold the whole arena."""
        lives = [life for life in self._lives if self._is_waiting(life.buffer)]
        types, homes = fixed_types(lives, self._assigned), self._homes
        dominant = dominant_result(self._assigned, lives, types) if source is Source.HEAP else None
        returned = self._families.returned
        if self._options.reuse_buffers and returned:
            types = {
                life: type_
                for life, type_ in types.items()
                if life is not dominant and (life.buffer in returned or not life.is_moved)
            }
            reuse(self._function, lives, types, homes, only_into_results=True)
            self._claimed.update(homes.reused)
        return dominant

    def _serve_calls(self, provided: Provided) -> None:
        function, homes = self._function, self._homes
        for call in function.calls:
            outs, _, workspaces, *_ = provided.at(call, function)
            for result in (result for result in call.results if result.index in outs):
                homes.supplies.append(Supply(result, outs[result.index], homes.inside.get(result)))
            for workspace in workspaces:
                homes.lends.setdefault((call, workspace), Lend(call, workspace))
