"""Checks that each memref type puts every element at the address that the program means.

Invariant: none of the planner's arithmetic on layouts is used. This asks which element of the
source a view's element is, by the op's own offsets, strides or indexing maps, and compares the two
addresses. Sizes and strides that are known only at run time get numbers to stand in for them.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, count
from math import prod
from operator import mul

from insitu.check.faults import fault, fault_of
from insitu.check.replay import Replay
from insitu.dialects.linalg import indexing_maps
from insitu.program.nodes import Op, Operand, Origin, Value
from insitu.program.types import BufferType, Shape, element_count
from insitu.program.views import Cast, Collapse, Expand, Memref, Permute, Reshape, Slice, View

SOME_SIZE = 3
# Its powers are strides and offsets that no static one can be mistaken for.
SOME_NUMBER = 1_000_003

Indices = Sequence[int]
Origins = Callable[[Indices], Indices]  # from an element of a view to that element of its source


def check_types(replay: Replay) -> None:
    flow, plan = replay.flow, replay.plan
    tested: set[tuple[object, BufferType, BufferType]] = set()
    for value in flow.values:
        source, view = flow.source[value] or value.mirrors, flow.view[value]
        alloc, type_ = replay.edits.allocs.get(source) if source else None, plan.types.get(value)
        # A global has no other layout to give.
        is_fixed = value.origin is Origin.CONSTANT or value.op in replay.edits.folds
        has_layout = type_ is not None and type_.strides is not None
        is_misplaced = is_fixed and has_layout and type_ != value.type.stored
        if not type_ or type_.shape != value.type.shape or is_misplaced:
            raise fault("this tensor gets a memref of another shape or layout", value.place)
        if source and _is_in_wrong_space(value, source, replay):
            raise fault_of(source.op, "has a result not in the memory space of its encoding")
        if source and view and not (alloc and alloc.part):
            key = (_gist_of(view, source.op), old := plan.type_of(source), type_)
            if key not in tested and not _shows_right_elements(view, old, type_, source.op):
                raise fault_of(source.op, "takes a view that has wrong strides or a wrong offset")
            tested.add(key)
            # An edit spells a reshape by its strides, so it must know them.
            is_by_strides = source.op in replay.edits.views and isinstance(view, Reshape)
            if is_by_strides and None in type_.explicit_strides() and 0 not in (type_.shape or ()):
                raise fault_of(source.op, "takes a view whose strides are not known")
        elif source and type_ != (alloc.type if alloc else plan.type_of(source)):
            raise fault_of(source.op, "gives a memref another type than the one that it has")
    phis = ((o, plan.types[v]) for v in flow.values if v.origin is Origin.PHI for o in v.incoming)
    for operand, demand in (*phis, *flow.demand.items()):
        alloc = replay.edits.allocs.get(operand)
        if operand in flow.value:
            require_fit(operand.op, alloc.type if alloc else plan.type_of(operand), demand)


def _gist_of(view: View, op: Op) -> object:
    """Views that agree in this and in their types need only one test."""
    if isinstance(view, Slice):
        return view.dims, view.offsets, view.strides
    return (view, op) if isinstance(view, Permute) else view  # It is tested by its op's own maps.


def _is_in_wrong_space(result: Value, source: Operand, replay: Replay) -> bool:
    """Only the first such value counts: the input may itself put a tensor in another space."""

    def is_as_encoded(value: Value) -> bool:
        return replay.plan.types[value].space == value.type.plain.space

    if is_as_encoded(result) or source.on_memref or source in replay.flow.demand:
        return False
    if source.op.ir is None and replay.flow.view[result]:
        return False  # A view that planning adds is no tensor of the program. Its users count.
    before, wanted = source.value, result.type.plain.space
    if before.ir is None:
        return wanted is not None and (source.like is None or is_as_encoded(source.like))
    return is_as_encoded(before) and (wanted is not None or before.type.plain.space is not None)


def require_fit(op: Op, given: BufferType, wanted: BufferType) -> None:
    if not given.fits(wanted):
        raise fault_of(op, "is given a buffer in a layout that it cannot take")


def _shows_right_elements(view: View, old: BufferType, new: BufferType, op: Op) -> bool:
    if old.shape is None or new.shape is None or 0 in (*old.shape, *new.shape):
        return True
    if isinstance(view, Reshape | Cast) and old.strides is None and new.strides is None:
        counts = {element_count(old.shape), element_count(new.shape)}
        return len(counts - {None}) <= 1  # Both are in row-major order, so only the sizes matter.
    before, after = _some_sizes(old.shape), _some_sizes(new.shape)
    origins: Origins | None
    if isinstance(view, Slice):
        origins = of_slice(view)
    elif isinstance(view, Permute):
        origins = of_maps(op, view, old.shape, new.shape)
    elif isinstance(view, Reshape | Cast):
        if isinstance(view, Collapse):
            after = [prod(before[dim] for dim in group) for group in view.groups]
        elif isinstance(view, Expand):
            before = [prod(after[dim] for dim in group) for group in view.groups]
        elif isinstance(view, Cast):
            before = after = _some_sizes([*map(lambda a, b: a or b, old.shape, new.shape)])
        origins = in_row_major_order(before, after) if prod(before) == prod(after) else None
    else:  # The input or a callee has said what its type is.
        return not isinstance(view, Memref) or view.type.fits(new)
    return origins is not None and _addresses_agree(origins, old, before, new, after)


def _addresses_agree(
    origins: Origins, old: BufferType, before: Indices, new: BufferType, after: Indices
) -> bool:
    """Tries the first element, and from there the second and the last along each dimension."""
    unknown = (SOME_NUMBER**power for power in count(1))
    offset, *strides = (next(unknown) if n is None else n for n in _numbers(old, before))

    def address(dim: int, index: int) -> int:
        element = origins([index if each == dim else 0 for each in range(len(after))])
        return offset + sum(map(mul, element, strides))

    first, (said_offset, *said_strides) = address(0, 0), _numbers(new, after)
    claims = [(said_offset, first)]
    for dim, size in enumerate(after):
        step = address(dim, 1) - first
        evenly = (address(dim, size - 1) - first, (size - 1) * step)
        claims += [(said_strides[dim], step), evenly] if size > 1 else []
    return all(said is None or (said - real) % 2**64 == 0 for said, real in claims)


def _numbers(type_: BufferType, shape: Indices) -> Shape:
    return (type_.offset, *(_row_major(shape) if type_.strides is None else type_.strides))


def _row_major(shape: Indices) -> list[int]:
    return list(accumulate(reversed(shape), mul, initial=1))[-2::-1]


def _some_sizes(shape: Sequence[int | None]) -> list[int]:
    return [size or SOME_SIZE for size in shape]


def of_slice(view: Slice) -> Origins:
    offsets = [SOME_SIZE if offset is None else offset for offset in view.offsets]
    steps = [SOME_SIZE if stride is None else stride for stride in view.strides]

    def origins(element: Indices) -> Indices:
        moved = dict(zip(view.dims, element, strict=True))
        return [offset + moved.get(dim, 0) * steps[dim] for dim, offset in enumerate(offsets)]

    return origins


def in_row_major_order(before: Indices, after: Indices) -> Origins:
    def origins(element: Indices) -> Indices:
        position = sum(map(mul, element, _row_major(after)))
        return [position // step % before[dim] for dim, step in enumerate(_row_major(before))]

    return origins


def of_maps(op: Op, view: Permute, old: Shape, new: Shape) -> Origins | None:
    """An element of the result and one of the source go together if the same loops index them."""
    read, written = ([*map(str, each.value.results)] for each in indexing_maps(op) or ())
    dims = [read.index(loop) if loop in read and loop != "0" else None for loop in written]
    # At run time the rewrite picks sizes and strides by `view.dims`, so those must agree too.
    if any(size != 1 and a != b for size, a, b in zip(new, dims, view.dims, strict=True)):
        return None
    return lambda element: [element[dims.index(d)] if d in dims else 0 for d in range(len(old))]
