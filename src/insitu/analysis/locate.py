"""Gives each value and operand its memory region, by following aliases forward.

It takes every operand to be in place, but for those that are sure to get a new buffer.
"""

from collections.abc import Collection, Mapping
from typing import Any

from insitu.analysis.dataflow import Dataflow
from insitu.analysis.enclosures import find_enclosures
from insitu.analysis.phis import Phis, is_in_scope
from insitu.analysis.rows import has_far_tile, mark_short_spans
from insitu.analysis.takings import Slicing, slicings_of, takings_of
from insitu.program.memory_regions import MemoryRegion, Regions, Root
from insitu.program.nodes import Operand, Origin, Value
from insitu.program.views import Slice


class _Regions(dict[Value | Operand, MemoryRegion]):
    """An operand that has no region of its own is in that of its value."""

    __slots__ = ("value_of",)
    value_of: Mapping[Any, Value]

    def __missing__(self, operand: Value | Operand) -> MemoryRegion:
        return self[self.value_of[operand]]


def locate(flow: Dataflow, new: Collection[Operand]) -> Regions:
    regions = _Regions()
    regions.value_of = flow.value
    for operand in new:
        if not operand.unbufferized:
            root = Root(operand.op.start, None, operand)
            regions[operand] = MemoryRegion(root, operand.value.type.shape)

    viewed: list[Slicing] = []

    def walk() -> None:
        viewed.clear()
        for value in flow.values:
            if source := flow.source[value] or value.mirrors:
                region, view = regions.get(source) or regions[flow.value[source]], flow.view[value]
                regions[value] = region.through(view, value.type.shape) if view else region
                if view and isinstance(view, Slice):
                    viewed.append((source, view))
            else:
                same = phis.arrival(value) if value.origin is Origin.PHI else None
                regions[value] = same or MemoryRegion(_root_of(value, flow), value.type.shape)

    phis = Phis(regions.__getitem__, lambda phi, region: is_in_scope(region.root.point, phi))
    walk()
    if flow.incoming and phis.find_trivial(flow.incoming, regions.__getitem__):
        walk()
    if viewed:
        _learn_from_bounds(slicings_of(flow, viewed), flow, regions)
    return regions


def _learn_from_bounds(slicings: list[Slicing], flow: Dataflow, regions: Regions) -> None:
    """Every slice is in bounds. That adds something only to slices of slices, and to long rows."""
    nested: set[Root] = set()
    far: set[Root] = set()
    for operand, view in slicings:
        region = regions[operand]
        if region.frame and region.whole.box is not None:
            nested.add(region.root)
        if None in view.extents and has_far_tile(view.box):
            far.add(region.root)
    if nested or far:
        takings = takings_of(slicings, nested | far, flow, regions)
        find_enclosures(takings, flow.function.stops)
        if far:
            mark_short_spans(takings, flow.function.stops)


def _root_of(value: Value, flow: Dataflow) -> Root:
    is_shared = value in flow.incoming or value in flow.alias_group or value.origin is Origin.TENSOR
    if value.origin is Origin.RETURNED and not is_shared and value not in flow.read_only:
        return Root(value.point)  # The callee has allocated it.
    return Root(value.point, value, may_be_any=is_shared)
