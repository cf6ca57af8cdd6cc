"""Gives every value a memref type, and settles the copies that layouts force.

A layout that an op cannot take costs a copy. If one of planning's own candidates brought that
layout about, the candidate is refused instead.

Invariant: in the result, every operand that is in place has a type that its op and its phis take.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from insitu.analysis.phis import is_loop_phi
from insitu.analysis.placement import Placement
from insitu.memory.irregular import unfit_uses, wants_strides
from insitu.memory.typed import Typed
from insitu.program.nodes import HIDDEN, Cause, Operand, Origin, Reason, Value
from insitu.program.strides import why_not_allocatable, with_room_for
from insitu.program.types import BufferType
from insitu.program.views import Slice
from insitu.program.weights import movable_data
from insitu.support.errors import InsituError, Note
from insitu.support.limits import SEARCH, give_up


def lay_out(placement: Placement, parameters: Mapping[int, BufferType]) -> Typed:
    typed = _Layouts(placement, parameters).settle()
    _require_allocatable(typed)
    if placement.problem.options.must_infer_memory_space:
        _require_memory_spaces(typed)
    return typed


class _Layouts:
    def __init__(self, placement: Placement, parameters: Mapping[int, BufferType]) -> None:
        problem, flow = placement.problem, placement.flow
        self._parameters, self._options = parameters, problem.options
        # In program order, so that each comes after the views that lead to its target.
        in_order = filter(problem.candidates.__contains__, flow.value if problem.candidates else ())
        self._candidates = {operand: problem.candidates[operand] for operand in in_order}
        if not flow.replaced.keys() >= self._candidates.keys():  # Some are views, which may go.
            flow = replace(flow, targets=flow.targets.plus({}), source=flow.source.plus({}))
            flow = replace(flow, view=flow.view.plus({}))
        new, starts = dict(placement.new), dict(placement.starts)
        self._typed = Typed(problem, flow, new, starts, {}, dict(flow.demand), {}, {})
        self._flow, self._new, self._types = flow, self._typed.new, self._typed.types
        self._widened: dict[Value, BufferType] = {}  # loop phis, for what their back edges bring
        # These three are of the current round.
        self._blame: dict[Value, Operand] = {}  # the candidate behind each strided value
        self._refused: set[Operand] = set()
        self._forced: list[tuple[Operand, BufferType | None]] = []  # with the demand it had

    def settle(self) -> Typed:
        typed, flow = self._typed, self._flow
        loop_phis = [value for value in flow.incoming if is_loop_phi(value)]
        rounds = 0
        while True:  # Each round follows one more back edge, or refuses more candidates.
            self._begin_round()
            rounds += 1
            self._lay_out_all(is_last=rounds > SEARCH.layout_rounds)
            if self._widen(loop_phis, is_last=rounds > SEARCH.layout_rounds) or self._refused:
                self._undo_forced_copies()
                if self._refused:
                    self._widened.clear()
                continue
            unfit = unfit_uses(typed, self._candidates)
            unfit += filter(self._changes_space, self._candidates)
            unfit += filter(self._changes_layout, self._candidates)
            unfit += filter(self._slows_readers, self._candidates)
            if not unfit:
                break
            self._undo_forced_copies()
            self._move_out(unfit)
            self._widened.clear()
        for operand, _ in self._forced:
            self._force(operand)
        if views := {operand.op for operand in self._candidates if operand not in flow.replaced}:
            typed.views, idle = views, {op.operands[1] for op in views}  # Nothing writes those.
            typed.flow = replace(flow, value={o: v for o, v in flow.value.items() if o not in idle})
        return typed

    def _begin_round(self) -> None:
        """Takes out the candidates that the last round refused, and those that follow them."""
        for operand, candidate in list(self._candidates.items()):
            if operand in self._refused:
                self._new[operand] = Reason(Cause.LAYOUT)
            elif candidate.follows in self._new:
                self._new.setdefault(operand, None)
            if operand in self._new and operand not in self._flow.replaced:
                self._withdraw_view(operand)
        self._blame, self._refused, self._forced = {}, set(), []

    def _withdraw_view(self, operand: Operand) -> None:
        """The op runs after all. Its result keeps its region, in an allocation of its own."""
        result = self._candidates.pop(operand).target
        del self._flow.source[result], self._flow.view[result], self._flow.targets[operand]
        del self._new[operand]
        self._typed.starts.pop(operand, None)

    def _lay_out_all(self, *, is_last: bool) -> None:
        types, sources = self._types, self._flow.source
        for value in self._flow.values:
            if source := sources[value] or value.mirrors:
                types[value] = self._derived(value, source)
            elif value.origin is Origin.PHI:
                types[value] = self._joined(value)
            else:
                types[value] = self._own_layout(value)
        for operand in (*self._flow.demand, *self._returns_elsewhere()):
            self._meet_demand(operand)
        self._refuse_escapes()
        if is_last and self._refused:
            give_up("layout_rounds")
            self._refused.update(self._blame.values())

    def _undo_forced_copies(self) -> None:
        """The next round may not need them."""
        for operand, demand in self._forced:
            del self._new[operand]
            self._typed.demands[operand] = demand

    def _changes_space(self, operand: Operand) -> bool:
        """Whether the candidate takes a buffer out of a memory space that the program chose."""
        op, flow = operand.op, self._flow
        # Without encodings, only a copy says where its result is to be.
        is_copy = op.permutes is not None and not self._candidates[operand].follows
        options = self._options
        is_encoded = options.use_encoding_for_memory_space or (
            options.hooks and options.hooks.buffer_type
        )
        if operand in self._new or not (is_copy or is_encoded):
            return False
        destination = operand if operand in flow.replaced else op.operands[1]
        return self._types[flow.value[operand]].space != self._typed.new_type(destination).space

    def _changes_layout(self, operand: Operand) -> bool:
        """Whether the candidate takes a tensor out of its hook's layout, other than to a window."""
        flow = self._flow
        is_moved = operand in flow.replaced
        value = flow.value[operand] if is_moved else self._candidates[operand].target
        wanted = (operand.value if is_moved else value).type.layout
        if wanted is None or operand in self._new or isinstance(flow.view[value], Slice):
            return False
        return not self._types[value].fits(wanted)

    def _slows_readers(self, operand: Operand) -> bool:
        candidate = self._candidates[operand]
        return candidate.takes is not None and not candidate.takes(self._types[candidate.target])

    def _move_out(self, operands: list[Operand]) -> None:
        """Takes them out of place for good. A candidate is only refused, which costs no copy."""
        for operand in operands:
            if operand in self._candidates and operand not in self._new:
                self._refused.add(operand)
                continue
            part, value = operand.narrowed_to, self._flow.value[operand]
            if part and isinstance(part.view, Slice) and not self._types[value].is_strided:
                self._typed.copied_whole[operand] = None
            if not self._typed.new_type(operand).is_strided and wants_strides(self._typed, operand):
                self._make_contiguous(operand)
            if operand not in self._new:
                self._force(operand)

    def _make_contiguous(self, operand: Operand) -> None:
        """The operand's new buffer cannot have the layout that the user's hook asks for."""
        type_ = self._typed.new_type(operand)
        self._typed.demands[operand] = type_.contiguous(type_.shape)

    def _derived(self, value: Value, source: Operand) -> BufferType:
        typed, view = self._typed, self._flow.view[value]
        if source in typed.demands:
            self._meet_demand(source)
        layout: BufferType | None = typed.type_of(source)
        assert layout is not None
        if view is not None and (layout.is_opaque or value.type.plain.is_opaque):
            return value.type.plain.any_layout(value.type.shape)
        if view is not None and not (source in self._new and typed.part(source)):
            layout = view.layout(layout, value.type.shape)
            if layout is None:
                self._misfit(source)
                if view.layout(typed.new_type(source), value.type.shape) is None:
                    self._make_contiguous(source)
                layout = view.layout(typed.new_type(source), value.type.shape)
                assert layout is not None
        is_window = layout.strides is not None and layout != value.type.layout
        if is_window and (culprit := self._culprit(source)):
            self._blame[value] = culprit
        return layout

    def _culprit(self, operand: Operand) -> Operand | None:
        """The candidate that has brought the operand's layout about, if any has."""
        if operand in self._new:
            return None
        is_own = operand in self._candidates
        return operand if is_own else self._blame.get(self._flow.value[operand])

    def _own_layout(self, value: Value) -> BufferType:
        plain = value.type.plain
        if value.origin is Origin.ARGUMENT:
            return self._parameters[value.index]
        if value.origin is Origin.RETURNED:
            return self._flow.handed[value].type
        if value.origin is Origin.CONSTANT:
            return _constant_layout(value)
        if value.type.is_hooked and plain.shape is not None:
            return value.type.fresh
        is_identity = self._options.unknown_type_conversion == "identity-layout-map"
        if value.origin is Origin.TENSOR and not (is_identity and plain.shape is not None):
            return plain.any_layout(plain.shape)
        return plain

    def _misfit(self, operand: Operand) -> None:
        """The operand's layout will not do, so it is out of place for this round."""
        if operand in self._new:
            return
        if culprit := self._culprit(operand):
            self._refused.add(culprit)
        self._forced.append((operand, self._typed.demands.get(operand)))
        self._new[operand] = None

    def _meet_demand(self, operand: Operand) -> None:
        demand = None if operand in self._new else self._typed.demands.get(operand)
        if demand and not self._types[self._flow.value[operand]].fits(demand):
            self._misfit(operand)

    def _returns_elsewhere(self) -> Iterator[Operand]:
        """Demands of each return the memory space of the first, or what the signature fixes.

        Yields each operand that this may take out of place, before it looks at the next.
        """
        function = self._flow.function
        hands_over = self._options.convention.hands_over_results
        is_fixed = (function.address_taken or function.recursive) and not hands_over
        first = {index: type_.plain for index, type_ in function.result_types.items() if is_fixed}
        laid_out = {n: t.layout for n, t in function.result_types.items() if t.layout}
        for op in function.returns if first or laid_out or function.returns[1:] else ():
            for operand in op.edges[0].operands:
                type_ = self._typed.type_of(operand)
                if operand.index in laid_out:
                    self._typed.demands[operand] = laid_out[operand.index]
                    yield operand
                elif first.setdefault(operand.index, type_).space != type_.space:
                    self._typed.demands[operand] = first[operand.index].any_layout(type_.shape)
                    yield operand

    def _refuse_escapes(self) -> None:
        """A window would make a phi strided for good, or be copied when it is returned."""
        regions = self._typed.problem.regions
        for value, culprit in self._blame.items():
            for use in self._flow.uses[value]:
                is_passed = use.op.edges and use.index != HIDDEN and use not in self._new
                if is_passed and not (use.targets and regions[use.targets[0]] is regions[value]):
                    self._refused.add(culprit)

    def _joined(self, phi: Value) -> BufferType:
        """With room for what each edge brings. Back edges wait for `_widen`."""
        first = phi.incoming[0]
        joined = self._widened.get(phi) or self._typed.type_of(first)
        for operand in phi.incoming:
            if operand.op.start <= phi.point:
                joined = self._with_room_for(operand, joined)
        if phi.op is not None and is_loop_phi(first.targets[0]):
            joined = self._types[first.targets[0]]  # A loop's result has the type of its argument.
        if joined.strides is not None and (culprit := self._culprit(first)):
            self._blame[phi] = culprit
        return joined

    def _with_room_for(self, operand: Operand, joined: BufferType) -> BufferType:
        arriving = self._typed.type_of(operand)
        if arriving is joined and joined.strides is None:
            return joined
        if arriving.space != joined.space:
            self._misfit(operand)
            self._typed.demands[operand] = joined.contiguous(joined.shape)
            arriving = self._typed.type_of(operand)
        if arriving != joined and not self._options.convention.is_self_contained:
            return joined.any_layout(joined.shape)
        return with_room_for(joined, arriving)

    def _widen(self, phis: list[Value], *, is_last: bool) -> bool:
        """Makes room in each loop phi for what its back edges bring. Tells whether any grew."""
        grew = False
        for phi in phis:
            joined = self._types[phi]
            for operand in phi.incoming:
                joined = self._with_room_for(operand, joined)
            if joined != self._types[phi]:
                self._widened[phi], grew = joined, True
        if grew and is_last:
            give_up("layout_rounds")
            self._widened = {phi: self._types[phi].any_layout(phi.type.shape) for phi in phis}
        return grew

    def _force(self, operand: Operand) -> None:
        if operand in self._typed.problem.required:
            raise InsituError(
                f"'{operand.op.name}' must work in place, but cannot take its operand's layout",
                operand.op.place,
                [Note("give it a contiguous tensor, such as a bufferization.alloc_tensor copy")],
            )
        self._typed.leave_place(operand, Reason(Cause.LAYOUT, self._flow.value[operand]))


def _constant_layout(value: Value) -> BufferType:
    """Data that cannot be read cannot be put in another order, so that is left to a copy."""
    stored, op = value.type.stored, value.op
    is_moved = stored.strides is not None and stored.is_strided
    if is_moved and op and op.model.traits.constant and movable_data(op.detail) is None:
        return value.type.plain
    return stored


def _require_allocatable(typed: Typed) -> None:
    for operand, demand in typed.demands.items():
        is_new = demand is not None and typed.allocates(operand)
        if is_new and (problem := why_not_allocatable(typed.new_type(operand))):
            raise InsituError(
                f"'{operand.op.name}' needs a new buffer in a layout that none can have: {problem}",
                operand.op.place,
                [Note("ask for the identity layout, or for dynamic strides and offset")],
            )


def _require_memory_spaces(typed: Typed) -> None:
    for value in typed.flow.values:
        source = typed.flow.source[value]
        is_new = source and typed.flow.named(source).ir is None and not source.on_memref
        is_told = source and (source.like or typed.demands.get(source))
        if (is_new and not is_told) or value.origin is Origin.CONSTANT:
            raise InsituError(
                "nothing tells which memory space this tensor belongs in",
                value.place,
                [Note("name one on an alloc_tensor, or drop must-infer-memory-space")],
            )
