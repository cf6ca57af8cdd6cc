"""Finds the uses that cannot work in memory of an irregular layout.

Memory that may overlap itself can be read, but a write would change other elements too:

    %w = tensor.extract_slice %t[0] [2] [%stride]    // one element twice, if %stride is 0
    %u = tensor.insert %x into %w[%c0]               // so this works on a copy

Memory whose layout is not strided can be read and written, but no view can be taken of it.
"""

from collections.abc import Callable, Iterator

from insitu.program.nodes import Function, Operand, Origin, Priority, Value
from insitu.program.strides import is_nested, overlaps_itself
from insitu.program.views import Memref, Slice

ASSERTED = "no stride is 0"  # the `detail` of an extract_slice that tests this at run time


def unfit_uses(function: Function) -> list[Operand]:
    """The operands that are in place and must not be. Each value must have its layout."""
    overlapping, unstrided = [], []
    for value in function.values:
        if not value.layout.is_strided:
            source = value.source or value.mirrors
            if source is None or not source.in_place or isinstance(value.view, Memref):
                unstrided.append(value)
        elif _may_overlap(value, function):
            overlapping.append(value)
    found = [use for use, _ in _first_unfit(unstrided, _needs_strides)]
    written = _written_values(function) if overlapping else set()
    while overlapping:
        unfit = list(_first_unfit(overlapping, lambda use: _needs_own_elements(use, written)))
        demanded = {start for use, start in unfit if use.priority is Priority.REQUIRED}
        excused = {start for start in demanded if _excuse(start)}
        if not excused:
            return found + [use for use, _ in unfit]
        overlapping = [start for start in overlapping if start not in excused]
    return found


def _excuse(start: Value) -> bool:
    """The program demands a write in this very memory. That is possible unless a stride is 0."""
    if overlaps_itself(start.layout):
        return False
    if isinstance(start.view, Slice) and start.op is not None:
        start.op.detail = ASSERTED
    return True


def _may_overlap(value: Value, function: Function) -> bool:
    shape, strides = value.layout.shape, value.layout.strides
    if value.source is not None and not value.source.in_place:
        return False
    is_suspect = isinstance(value.view, Memref) and value.view.ir in function.overlapping
    if shape is None or strides is None:
        return is_suspect and shape is None
    if isinstance(value.view, Memref):
        return (is_suspect and not is_nested(shape, strides)) or overlaps_itself(value.layout)
    if value.origin is Origin.ARGUMENT:
        return overlaps_itself(value.layout)
    is_asserted = value.op is not None and value.op.detail is ASSERTED
    return value.view is not None and value.view.may_overlap and not is_asserted


def _first_unfit(
    starts: list[Value], is_unfit: Callable[[Operand], bool]
) -> Iterator[tuple[Operand, Value]]:
    """Follows the memory of `starts` through its aliases, up to the uses that cannot have it."""
    start_of, pending = {start: start for start in starts}, list(starts)
    for value in pending:
        for use in value.uses:
            if use.value is not value or use.unbufferized:
                continue
            if use.op.ir is None and use.priority is not Priority.OFFERED:
                pass  # A view that planning added goes away with the offers that use it.
            elif not use.in_place:
                continue
            elif not use.on_memref and is_unfit(use):
                yield use, start_of[value]
                continue
            twins = [result for result in use.op.results if result.twin in use.targets]
            for target in (*use.targets, *twins):
                if target not in start_of:
                    start_of[target] = start_of[value]
                    pending.append(target)


def _needs_strides(use: Operand) -> bool:
    if use.priority is Priority.OFFERED or use.op.edges or isinstance(use.window, Slice):
        return True
    has_tiles = use.op.name == "scf.forall"
    return has_tiles or any(target.view or target.source is not use for target in use.targets)


def _needs_own_elements(use: Operand, written: set[Value]) -> bool:
    if use.op.is_seen and use is use.op.destination:
        # Like an insert_slice, it asks for this very memory. Its result may not be what it wrote.
        return any(result.is_read for result in use.targets)
    if use.writes or (use.priority is Priority.OFFERED and use.original is not None):
        return True
    if use.op.edges and not use.targets:
        return True  # The caller may write it.
    # One copy before a loop is better than one on each trip.
    return bool(use.op.edges and use.op.regions) and not written.isdisjoint(use.targets)


def _written_values(function: Function) -> set[Value]:
    pending = [o for op in function.ops for o in op.operands if o.writes and not o.unbufferized]
    written: set[Value] = set()
    for operand in pending:
        value = operand.value
        if operand.in_place and operand.priority is not Priority.OFFERED and value not in written:
            written.add(value)
            pending += [value.source] if value.source else value.incoming
    return written
