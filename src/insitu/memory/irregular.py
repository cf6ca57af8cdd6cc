"""Finds the uses that cannot work in memory of an irregular layout.

Memory that may overlap itself can be read, but a write would change other elements too:

    %w = tensor.extract_slice %t[0] [2] [%stride]    // one element twice, if %stride is 0
    %u = tensor.insert %x into %w[%c0]               // so this works on a copy

Memory whose layout is not strided can be read and written, but no view can be taken of it.
"""

from collections.abc import Callable, Container, Iterator
from functools import cached_property

from insitu.memory.typed import Typed
from insitu.program.nodes import Operand, Origin, Value
from insitu.program.strides import is_nested, overlaps_itself
from insitu.program.views import Memref, Slice


def unfit_uses(typed: Typed, candidates: Container[Operand]) -> list[Operand]:
    """The operands that are in place and must not be. Adds to `typed.assertions`."""
    flow = typed.flow
    overlapping, unstrided = [], []
    for value, layout in typed.types.items():
        if not layout.is_strided:
            source = flow.source[value] or value.mirrors
            if source is None or source in typed.new or isinstance(value.view, Memref):
                unstrided.append(value)
        elif layout.strides is not None or layout.shape is None:
            overlapping += [value] if _may_overlap(value, typed) else []
    search = _Search(typed, candidates)
    found = [use for use, _ in search.first_unfit(unstrided, search.needs_strides)]
    while overlapping:
        unfit = list(search.first_unfit(overlapping, search.needs_own_elements))
        # The program demands a write in this very memory. That is possible unless a stride is 0.
        demanded = {start for use, start in unfit if use in typed.problem.required}
        excused = {start for start in demanded if not overlaps_itself(typed.types[start])}
        if not excused:
            return found + [use for use, _ in unfit]
        typed.assertions.update({v.op: None for v in excused if v.op and isinstance(v.view, Slice)})
        overlapping = [start for start in overlapping if start not in excused]
    return found


def _may_overlap(value: Value, typed: Typed) -> bool:
    layout, view = typed.types[value], value.view
    if value.source in typed.new:
        return False
    is_suspect = isinstance(view, Memref) and view.ir in typed.flow.function.overlapping
    if layout.shape is None or layout.strides is None:
        return is_suspect
    if isinstance(view, Memref) or value.origin is Origin.ARGUMENT:
        is_unproved = is_suspect and not is_nested(layout.shape, layout.strides)
        return is_unproved or overlaps_itself(layout)
    return view is not None and view.may_overlap and value.op not in typed.assertions


class _Search:
    def __init__(self, typed: Typed, candidates: Container[Operand]) -> None:
        self._flow, self._new, self._candidates = typed.flow, typed.new, candidates
        self._read = typed.problem.contents.read

    def first_unfit(
        self, starts: list[Value], is_unfit: Callable[[Operand], bool]
    ) -> Iterator[tuple[Operand, Value]]:
        """Follows the memory of `starts` through its aliases, to the uses that cannot have it."""
        flow, start_of, pending = self._flow, {start: start for start in starts}, list(starts)
        for value in pending:
            for use in flow.uses[value]:
                if flow.value.get(use) is not value or use.unbufferized:
                    continue
                if use.op.ir is None and use not in self._candidates:
                    pass  # A view that planning added goes away with the candidates that use it.
                elif use in self._new:
                    continue
                elif not use.on_memref and is_unfit(use):
                    yield use, start_of[value]
                    continue
                targets = flow.targets[use]
                grouped = [r for r in use.op.results if flow.alias_group.get(r) in targets]
                for target in (*targets, *grouped):
                    if target not in start_of:
                        start_of[target] = start_of[value]
                        pending.append(target)

    def needs_strides(self, use: Operand) -> bool:
        flow, has_tiles = self._flow, use.op.model.traits.parallel
        is_sliced = use.op.destination is use and isinstance(use.window, Slice)
        if has_tiles or is_sliced or use in self._candidates or use.op.edges:
            return True
        return any(flow.view[each] or flow.source[each] is not use for each in flow.targets[use])

    def needs_own_elements(self, use: Operand) -> bool:
        if use.op.is_seen and use is use.op.destination:
            # Like an insert_slice, it asks for this very memory. But a read could tell the overlap.
            return not self._read.isdisjoint(use.targets)
        if use in self._flow.writes or (use in self._candidates and use in self._flow.replaced):
            return True
        if use.op.edges and not use.targets:
            return True  # The caller may write it.
        # One copy before a loop is better than one on each trip.
        return bool(use.op.edges and use.op.regions) and not self._written.isdisjoint(use.targets)

    @cached_property
    def _written(self) -> set[Value]:
        """The values whose memory some op of the program writes in place."""
        flow = self._flow
        pending = [o for o in flow.value if o in flow.writes and not o.unbufferized]
        written: set[Value] = set()
        for operand in pending:
            value = flow.value[operand]
            if not (operand in self._new or operand in self._candidates or value in written):
                written.add(value)
                source = flow.source[value]
                pending += [source] if source else flow.incoming.get(value, ())
        return written
