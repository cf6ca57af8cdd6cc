"""Generates valid modules of any size, in the shapes that strain a bufferizer.

The scalar bodies of linalg ops do not count towards a module's size in ops.
"""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.shapes import (
    blocks,
    borrowing,
    calls,
    chains,
    exits,
    global_tensors,
    indices,
    memrefs,
    networks,
    orders,
    pressure,
    regions,
    sizes,
    tiles,
    unrolled,
)
from benchmarks.shapes.text import Lines


@dataclass(frozen=True)
class Shape:
    """`lines` writes a module of so many steps. A step is the part that repeats."""

    lines: Callable[[int], Lines]
    ops_per_step: float

    @property
    def name(self) -> str:
        return self.lines.__name__.replace("_", "-")

    def steps_for(self, ops: int) -> int:
        return max(1, round(ops / self.ops_per_step))

    def text(self, ops: int) -> str:
        """A module of about `ops` ops."""
        return "\n".join(self.lines(self.steps_for(ops)))


SHAPES = {
    shape.name: shape
    for shape in (
        Shape(chains.element_chain, 3),
        Shape(chains.copy_chain, 3),
        Shape(chains.view_chain, 6),
        Shape(chains.select_chain, 3),
        Shape(chains.crossed_chains, 4),
        Shape(chains.failed_merges, 4),
        Shape(tiles.tile_chain, 3),
        Shape(tiles.disjoint_tiles, 3),
        Shape(tiles.wide_concat, 3),
        Shape(unrolled.unrolled_tiles, 4),
        Shape(unrolled.unrolled_vectors, 4),
        Shape(unrolled.unrolled_forall, 4),
        Shape(unrolled.dynamic_tiles, 4),
        Shape(unrolled.interleaved_tiles, 3),
        Shape(unrolled.cubic_tiles, 3),
        Shape(unrolled.nested_slices, 3),
        Shape(unrolled.looped_tiles, 5),
        Shape(unrolled.tiles_of_one_op, 2),
        Shape(unrolled.tiles_read_late, 6),
        Shape(networks.deep_network, 2),
        Shape(regions.loops_with_branches, 8),
        Shape(regions.deep_nesting, 6),
        Shape(regions.reads_in_branches, 7),
        Shape(regions.rotating_loop, 3),
        Shape(blocks.cf_diamonds, 4),
        Shape(blocks.cf_loops, 6),
        Shape(calls.call_chain, 10 / 3),
        Shape(calls.wide_calls, 4),
        Shape(calls.recursive_group, 6),
        Shape(borrowing.sort_network, 1),
        Shape(borrowing.swaps_or_allocates, 1),
        Shape(borrowing.tournament, 2),
        Shape(borrowing.many_results, 2),
        Shape(indices.ring, 4),
        Shape(indices.ring_of_tiles, 5),
        Shape(indices.index_chain, 1),
        Shape(pressure.many_arguments, 3),
        Shape(pressure.all_live, 4),
        Shape(pressure.all_live_across_cf, 8),
        Shape(global_tensors.globals_and_calls, 3),
        Shape(global_tensors.updated_globals, 5),
        Shape(global_tensors.globals_in_callees, 7),
        Shape(global_tensors.one_global, 3),
        Shape(calls.rotating_recursion, 1),
        Shape(memrefs.rotating_memref_recursion, 1),
        Shape(blocks.switch_loop, 2),
        Shape(exits.many_exits, 5),
        Shape(exits.growing_exits, 4),
        Shape(pressure.arguments_across_cf, 8),
        Shape(pressure.live_selects, 4),
        Shape(memrefs.many_memrefs, 5),
        Shape(memrefs.one_memref, 4),
        Shape(memrefs.memref_arguments, 5),
        Shape(memrefs.lent_buffers, 3),
        Shape(exits.memrefs_and_exits, 4),
        Shape(pressure.many_outputs, 3),
        Shape(calls.forwarded_results, 2),
        Shape(pressure.many_spaces, 4),
        Shape(sizes.many_sizes, 3),
        Shape(sizes.growing_sizes, 2),
        Shape(sizes.dynamic_callees, 5),
        Shape(calls.call_lattice, 5),
        Shape(regions.loops_with_slots, 5),
        Shape(regions.slots_in_one_loop, 3),
    )
}

# Under `--arena` these grow quadratically, as docs/limits.md says.
_TANGLED = (Shape(memrefs.selected_memrefs, 3), Shape(exits.branches_and_exits, 8))
# These strain the search for a better order of the ops.
_REORDERED = (
    Shape(orders.training_step, 4),
    Shape(orders.late_reads, 3),
    Shape(orders.hindered_reads, 4),
    Shape(orders.reordered_calls, 9),
)
ALL_SHAPES = SHAPES | {shape.name: shape for shape in (*_TANGLED, *_REORDERED)}
