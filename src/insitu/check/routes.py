"""Checks that all the slices and reshapes which lead to one region lead to the same elements.

Invariant: no boxes are composed. Each step moves an address and its strides, as a memref's
descriptor would, with a large number put in for each index that is known only at run time.
"""

from collections.abc import Iterator
from typing import NamedTuple

from insitu.check.addresses import SOME_NUMBER
from insitu.check.faults import fault_of
from insitu.check.replay import Replay
from insitu.program.indices import MODULUS, Index, split
from insitu.program.memory_regions import MemoryRegion
from insitu.program.nodes import Operand
from insitu.program.types import Extent, Shape
from insitu.program.views import Collapse, Expand, Slice, View

Axis = tuple[Extent, int]  # a size and a stride
UNIT: Axis = (1, 0)


class _Place(NamedTuple):
    start: MemoryRegion  # where the steps began
    offset: int
    axes: list[Axis]


def check_routes(replay: Replay) -> None:
    places: dict[MemoryRegion, _Place] = {}
    for operand, view, shape in _steps(replay):
        source = replay.regions[operand]
        if source.shape is None:
            continue
        if source not in places:
            axes = [_axis(size, _some(-dim)) for dim, size in enumerate(source.shape)]
            places[source] = _Place(source, 0, axes)
        if place := _moved(places[source], view, shape):
            known = places.setdefault(source.through(view, shape), place)
            if known.start is place.start and not _agree(known, place):
                raise fault_of(operand.op, "has a window that is not the region that the plan says")


def _agree(first: _Place, second: _Place) -> bool:
    """Where the steps began, a dynamic size has no number. A slice of all of it gives it one."""
    if first.offset != second.offset or len(first.axes) != len(second.axes):
        return False
    return all(
        stride == other_stride and (size == other_size or None in (size, other_size))
        for (size, stride), (other_size, other_stride) in zip(first.axes, second.axes, strict=True)
    )


def _steps(replay: Replay) -> Iterator[tuple[Operand, View, Shape]]:
    flow = replay.flow
    for operand in flow.value:
        if isinstance(operand.window, Slice):
            yield operand, operand.window, operand.window.shape
        for target in flow.targets[operand]:
            if isinstance(view := flow.view[target], Slice | Collapse | Expand):
                yield operand, view, target.type.shape or ()


def _moved(place: _Place, view: View, shape: Shape) -> _Place | None:
    """None for a step that is not followed, such as a reshape that splits a dimension."""
    start, offset, old = place
    axes: list[Axis] = []
    if isinstance(view, Slice):
        for (first, size, step), (extent, stride) in zip(view.box, old, strict=True):
            if extent == 1 and (first, size) != (0, 1):
                return None  # The numbers that stand in would be out of bounds.
            offset += _number(first) * stride
            axes.append(_axis(_number(size), _number(step) * stride))
        return _Place(start, offset % MODULUS, [axes[dim] for dim in view.dims])
    assert isinstance(view, Collapse | Expand)
    for number, group in enumerate(view.groups):
        if isinstance(view, Collapse):
            axes += [old[dim] for dim in group if old[dim] != UNIT] or [UNIT]
        else:
            carriers = [dim for dim in group if shape[dim] != 1] or [group[0]]
            axes += [old[number] if dim in carriers else UNIT for dim in group] * len(carriers)
    return _Place(start, offset, axes) if len(axes) == len(shape) else None


def _axis(size: Extent, stride: int) -> Axis:
    return UNIT if size == 1 else (size, stride % MODULUS)


def _some(seed: int) -> int:
    return pow(SOME_NUMBER, 2**32 + seed, MODULUS)


def _number(index: Index) -> int:
    terms, constant = split(index)
    return (constant + sum(scale * _some(99 + s.number) for s, scale in terms)) % MODULUS
