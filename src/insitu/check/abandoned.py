"""Checks the frees of *abandoned* memrefs: those that the input allocates and never frees.

Invariant: on every path from where a memref may become an owner, just one exit releases it.
"""

from functools import cache

from insitu.check.control_flow import last_blocks_of
from insitu.check.faults import fault
from insitu.program.nodes import Block, Function
from insitu.program.releases import Exit, Release
from insitu.support.bindings import IrValue
from insitu.support.errors import place_of
from insitu.support.graphs import first_to_reach

# By a block and the number of one of its ways out, and then by the owner.
Releases = dict[tuple[Block, int], dict[IrValue, Release]]


def check_abandoned_memrefs(function: Function) -> None:
    if not function.abandoned:
        return
    exits: dict[tuple[Block, int], Exit] = {(block, 0): exit_ for _, block, exit_ in function.exits}
    for op in function.ops:
        exits.update(((op.block, n), edge.exit) for n, edge in enumerate(op.edges) if edge.exit)
    releases = {key: {r.owner: r for r in exit_.releases} for key, exit_ in exits.items()}
    homes = dict(function.memrefs)
    shared = {r.owner: r for r in function.last_exit.releases} if function.last_exit else {}
    released = {owner for each in releases.values() for owner in each}
    for owner, release in shared.items():
        if owner in released or release.heirs or homes[owner] is not function.blocks[0]:
            message = "a memref is released by all returns, but is not theirs alone to free"
            raise fault(message, place_of(owner.location))

    last_blocks = cache(last_blocks_of)

    def follow(owner: IrValue) -> list[IrValue]:
        """Checks one owner, and gives those that it may hand its memref to."""
        if owner in shared:
            return []
        home = homes[owner]
        # What an entry block owns stays until the region is left.
        starts = last_blocks(home) if home is home.region[0] else [home]
        heirs = (heir for r in _releases_of(owner, home, starts, releases) for heir in r.heirs)
        return [heir.receiver for heir in heirs if heir.receiver is not None]

    first_to_reach((memref for memref, _ in function.abandoned), follow)


def _releases_of(
    owner: IrValue, home: Block, starts: list[Block], releases: Releases
) -> list[Release]:
    """The first release on each path from `starts`."""
    found, blocks, seen = [], list(starts), set(starts)
    for block in blocks:
        for number, successor in enumerate(block.successors or [None]):
            release = releases.get((block, number), {}).get(owner)
            if release is not None:
                found.append(release)
            elif successor is None or successor is home:
                place = place_of(owner.location)
                raise fault("a memref leaks: nothing frees it on some path", place)
            elif successor not in seen:
                seen.add(successor)
                blocks.append(successor)
    return found
