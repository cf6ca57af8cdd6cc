"""Gives each value and operand its memory region, by following aliases forward.

It takes every operand to be in place, but for those that are sure to get a new buffer.
"""

from collections.abc import Collection

from insitu.analysis.dataflow import Dataflow
from insitu.analysis.phis import Phis, is_in_scope
from insitu.program.memory_regions import MemoryRegion, Regions, Root
from insitu.program.nodes import Operand, Origin, Value


def locate(flow: Dataflow, new: Collection[Operand]) -> Regions:
    value_of, view_of = flow.value, flow.view
    fresh = {
        operand: MemoryRegion(Root(operand.op.start, None, operand), operand.value.type.shape)
        for operand in new
        if not operand.unbufferized
    }
    regions: dict[Value | Operand, MemoryRegion] = {}

    def passed(operand: Operand) -> MemoryRegion:
        return fresh.get(operand) or regions[value_of[operand]]

    def walk() -> None:
        for value in flow.values:
            if source := flow.source[value] or value.mirrors:
                region, view = passed(source), view_of[value]
                regions[value] = region.through(view, value.type.shape) if view else region
            else:
                same = phis.arrival(value) if value.origin is Origin.PHI else None
                regions[value] = same or MemoryRegion(_root_of(value, flow), value.type.shape)

    phis = Phis(passed, lambda phi, region: is_in_scope(region.root.point, phi))
    walk()
    if phis.find_trivial(flow.incoming, regions.__getitem__):
        walk()
    for operand, value in value_of.items():
        regions[operand] = fresh.get(operand) or regions[value]
    return regions


def _root_of(value: Value, flow: Dataflow) -> Root:
    is_shared = value in flow.incoming or value in flow.alias_group or value.origin is Origin.TENSOR
    if value.origin is Origin.RETURNED and not is_shared and value not in flow.read_only:
        return Root(value.point)  # The callee has allocated it.
    return Root(value.point, value, may_be_any=is_shared)
