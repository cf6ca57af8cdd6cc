"""Finds the uses that cannot work in memory of an irregular layout.

Memory that may overlap itself can be read, but a write would change other elements too:

    %w = tensor.extract_slice %t[0] [2] [%stride]    // one element twice, if %stride is 0
    %u = tensor.insert %x into %w[%c0]               // so this works on a copy

Memory whose layout is not strided can be read and written, but no view can be taken of it.
A view of a dialect's own buffer does not lead back to that, so nobody else could free it.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import cached_property

from insitu.memory.typed import Typed
from insitu.program.nodes import Operand, Origin, Value
from insitu.program.strides import is_nested, overlaps_itself
from insitu.program.views import CAST, Memref, Slice, View
from insitu.support.partition import grouped


def unfit_uses(typed: Typed, candidates: Container[Operand]) -> list[Operand]:
    """The operands that are in place and must not be. Adds to `typed.assertions`."""
    flow = typed.flow
    overlapping, unstrided, opaque_views = [], [], []
    for value, layout in typed.types.items():
        if type(value.view) is View and value.source:
            is_opaque = layout.is_opaque or value.source.value.type.plain.is_opaque
            opaque_views += [value] if is_opaque else []
        if not layout.is_strided:
            source = flow.source[value] or value.mirrors
            if source is None or source in typed.new or isinstance(value.view, Memref):
                unstrided.append(value)
        elif layout.strides is not None or layout.shape is None:
            overlapping += [value] if _may_overlap(value, typed) else []
    may_lack_strides = unstrided or typed.problem.options.hooks
    if not (may_lack_strides or overlapping or opaque_views):
        return []
    search = _Search(typed, candidates)
    if may_lack_strides and (early := search.before_views()):
        return early
    found = [use for use, _ in search.first_unfit(unstrided, search.needs_strides)]
    found += [use for use, _ in search.first_unfit(opaque_views, lambda use: bool(use.op.edges))]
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


def wants_strides(typed: Typed, operand: Operand) -> bool:
    """Whether a new buffer for the operand may be strided: its op demands no other layout."""
    demand = typed.demands.get(operand)
    return demand is None or demand.is_strided


def _casts(use: Operand) -> bool:
    return any(target.view is CAST for target in use.targets)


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
        self._typed, self._read = typed, typed.problem.contents.read
        self._groups = grouped(typed.flow.alias_group, typed.flow.alias_group.__getitem__)

    def first_unfit(
        self, starts: list[Value], is_unfit: Callable[[Operand], bool]
    ) -> Iterator[tuple[Operand, Value]]:
        """Follows the memory of `starts` through its aliases, to the uses that cannot have it."""
        flow, start_of, pending = self._flow, {start: start for start in starts}, list(starts)
        for value in pending:
            for use in flow.uses[value]:
                if flow.value.get(use) is not value or use.unbufferized or use in self._new:
                    continue
                if use.op.ir is None and use not in self._candidates:
                    pass  # A view that planning added goes away with the candidates that use it.
                elif not use.on_memref and is_unfit(use):
                    yield use, start_of[value]
                    continue
                targets = flow.targets[use]
                aliases = (each for first in targets for each in self._groups.get(first, ()))
                for target in (*targets, *aliases):
                    if target not in start_of:
                        start_of[target] = start_of[value]
                        pending.append(target)

    def before_views(self) -> list[Operand]:
        """The new buffers and the edges that must leave a hook's layout because it has no strides.

        They are settled first, since the ops that come after them may then need no copy.
        """
        typed, found = self._typed, []
        for use, value in self._flow.value.items():
            part = typed.part(use) if use in self._new else None
            if part is not None:
                is_viewable = typed.types[value].is_strided or not isinstance(part.view, Slice)
                found += [] if is_viewable else [use]
                continue
            layout = value.type.layout
            if layout is None or layout.is_strided or use.unbufferized or use.on_memref:
                continue
            is_early = use in self._new or (use.op.regions and use not in self._candidates)
            is_unstrided = is_early and not typed.type_of(use).is_strided
            if is_unstrided and wants_strides(typed, use):
                # What planning makes ahead of its turn cannot be copied again by its user.
                found += [use] if use.op.ir is None or self.needs_strides(use) else []
        return found

    def needs_strides(self, use: Operand) -> bool:
        if self._takes_view(use) or (use in self._candidates and use not in self._new):
            return True
        if not use.op.edges:
            return False
        # Only the layout of a hook goes along edges. One copy before a loop beats one on each trip.
        type_, types = self._typed.type_of(use), self._typed.types
        is_viewed = bool(use.op.regions) and not self._viewed.isdisjoint(use.targets)
        is_joined = any(types[phi] != type_ for phi in use.targets)
        return is_viewed or is_joined or type_ != use.value.type.layout

    def _takes_view(self, use: Operand) -> bool:
        flow = self._flow
        is_sliced = use.op.destination is use and isinstance(use.window, Slice)
        is_assembled = use.op.destination is use and use.op.model.traits.assembles
        if use.op.model.traits.parallel or is_sliced or is_assembled:
            return True
        targets = () if use.op.edges else flow.targets[use]
        if not wants_strides(self._typed, use) and (use.op.model.traits.call_like or _casts(use)):
            return False  # It asks for this very layout, and its results have types of their own.
        return any(flow.view[each] or flow.source[each] is not use for each in targets)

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
        return self._behind([o for o in flow.value if o in flow.writes and not o.unbufferized])

    @cached_property
    def _viewed(self) -> set[Value]:
        """The values of whose memory some op takes a view, or that are copied so that it can."""
        flow = self._flow
        viewers = [use for use in flow.value if self._takes_view(use)]
        values = [flow.value[use] for use in viewers]
        before = (o for value in values for o in self._origins(value))
        return {*values, *self._behind(list(before))}

    def _origins(self, value: Value) -> Sequence[Operand]:
        source = self._flow.source[value]
        return [source] if source else self._flow.incoming.get(value, ())

    def _behind(self, pending: list[Operand]) -> set[Value]:
        """The values in whose memory these operands lie."""
        flow = self._flow
        found: set[Value] = set()
        for operand in pending:
            value = flow.value[operand]
            if not (operand in self._new or operand in self._candidates or value in found):
                found.add(value)
                pending += self._origins(value)
        return found
