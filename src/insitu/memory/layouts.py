"""Gives every value a memref type, and settles the copies that layouts force.

A layout that an op cannot take costs a copy. If one of planning's own offers brought that layout
about, the offer is withdrawn instead.
"""

from collections.abc import Iterator

from insitu.analysis.contents import leave_place
from insitu.analysis.locate import is_loop_phi
from insitu.coalesce.strided_views import accept_view, withdraw_view
from insitu.memory.irregular import unfit_uses
from insitu.program.nodes import Cause, Function, Operand, Origin, Priority, Reason, Value
from insitu.program.strides import why_not_allocatable
from insitu.program.types import BufferType
from insitu.program.views import Memref, Slice, SliceOfCopy
from insitu.support.errors import InsituError, Note
from insitu.support.limits import SEARCH, give_up
from insitu.support.options import Options


def buffer_type(operand: Operand) -> BufferType:
    """The type of the memref that the op works on."""
    return operand.value.layout if operand.in_place or operand.unbufferized else new_type(operand)


def new_type(operand: Operand) -> BufferType:
    """The type of the buffer that an out-of-place operand gets."""
    plain, demand = operand.new_type.plain, operand.demand
    if demand is not None:
        fresh = plain._replace(space=demand.space)
        return fresh if fresh.fits(demand) else demand
    viewed = operand.narrowed_to
    like = viewed.view.type if viewed and isinstance(viewed.view, Memref) else None
    like = like or (operand.like or operand.named).layout
    return plain if like is None or like.space == plain.space else plain._replace(space=like.space)


class Layouts:
    def __init__(self, function: Function, options: Options) -> None:
        self._function = function
        self._options = options
        self._blame: dict[Value, Operand] = {}  # the offer behind each strided value
        self._refused: dict[Operand, None] = {}
        self._forced: list[tuple[Operand, BufferType | None]] = []  # with the demand it had

    def assign(self) -> None:
        function = self._function
        demanding = [o for op in function.ops for o in op.operands if o.demand is not None]
        offers = [o for op in function.ops for o in op.operands if o.priority is Priority.OFFERED]
        loop_phis = [value for value in function.values if is_loop_phi(value)]
        widened: dict[Value, BufferType] = {}
        self._withdraw(offers)
        rounds = 0
        while True:  # Each round follows one more back edge, or withdraws more offers.
            rounds += 1
            self._blame, self._refused, self._forced = {}, {}, []
            for value in function.values:
                self._lay_out(value, widened)
            for operand in (*demanding, *self._returns_elsewhere()):
                self._meet_demand(operand)
            if offers:
                self._refuse_escapes()
            if rounds > SEARCH.layout_rounds and self._refused:
                give_up("layout_rounds")
                self._refused.update(dict.fromkeys(self._blame.values()))
            changed = self._widen(loop_phis, widened, rounds > SEARCH.layout_rounds)
            if self._refused or changed:
                self._undo_forced_copies()
                self._withdraw(offers)
                if self._refused:
                    widened.clear()
                continue
            unfit = unfit_uses(function) + [o for o in offers if self._changes_space(o)]
            if not unfit:
                break
            self._undo_forced_copies()
            self._move_out(unfit)
            self._withdraw(offers)
            widened.clear()
        for operand, _ in self._forced:
            self._force(operand)
        _require_allocatable(function)
        for operand in offers:
            if operand.original is None and operand.priority is Priority.OFFERED:
                accept_view(operand)
        if self._options.must_infer_memory_space:
            _require_memory_spaces(function)

    def _undo_forced_copies(self) -> None:
        """The next round may not need them."""
        for operand, demand in self._forced:
            operand.in_place, operand.demand = True, demand

    def _changes_space(self, offer: Operand) -> bool:
        """Whether the offer takes a buffer out of a memory space that the program chose for it."""
        if not offer.in_place or offer.priority is not Priority.OFFERED:
            return False
        op = offer.op
        if not self._options.use_encoding_for_memory_space and (
            op.permutes is None or offer.follows
        ):
            return False  # Only a copy says where its result is to be.
        site = offer if offer.original is not None else op.operands[1]
        return offer.value.layout.space != new_type(site).space

    def _move_out(self, operands: list[Operand]) -> None:
        for operand in operands:
            if operand.priority is Priority.OFFERED:
                self._refused[operand] = None
                continue
            viewed = operand.narrowed_to
            if (
                viewed
                and isinstance(old := viewed.view, Slice)
                and not operand.value.layout.is_strided
            ):
                viewed.view = SliceOfCopy(
                    old.box, old.dims, old.shape, old.offsets, old.sizes, old.strides
                )
            self._force(operand)

    def _lay_out(self, value: Value, widened: dict[Value, BufferType]) -> None:
        source = value.source or value.mirrors
        if source is None:
            if value.origin is Origin.PHI:
                value.layout = self._join(value, widened.get(value))
            elif value.layout is None:
                value.layout = self._own_layout(value)
            return
        if source.demand is not None:
            self._meet_demand(source)
        view = value.view
        layout: BufferType | None = buffer_type(source)
        if view is not None and (source.in_place or not view.narrows):
            assert layout is not None
            layout = view.layout(layout, value.type.shape)
            if layout is None:
                self._misfit(source)
                layout = view.layout(new_type(source), value.type.shape)
        assert layout is not None
        value.layout = layout
        if layout.strides is not None and (culprit := self._culprit(source)):
            self._blame[value] = culprit

    def _culprit(self, operand: Operand) -> Operand | None:
        if not operand.in_place:
            return None
        return operand if operand.priority is Priority.OFFERED else self._blame.get(operand.value)

    def _own_layout(self, value: Value) -> BufferType:
        plain = value.type.plain
        if value.origin is Origin.ARGUMENT:
            return self._function.parameters[value.index].layout
        if value.origin is Origin.TENSOR:
            is_identity = self._options.unknown_type_conversion == "identity-layout-map"
            return (
                plain if is_identity and plain.shape is not None else plain.any_layout(plain.shape)
            )
        return plain

    def _misfit(self, operand: Operand) -> None:
        """The operand's layout will not do."""
        if not operand.in_place:
            return
        if culprit := self._culprit(operand):
            self._refused[culprit] = None
        self._forced.append((operand, operand.demand))
        operand.in_place = False

    def _meet_demand(self, operand: Operand) -> None:
        if operand.in_place and operand.demand and not operand.value.layout.fits(operand.demand):
            self._misfit(operand)

    def _returns_elsewhere(self) -> Iterator[Operand]:
        """Demands of each return the memory space of the first, or that of a fixed signature."""
        function = self._function
        hands_over = self._options.convention.hands_over_results
        is_fixed = (function.address_taken or function.recursive) and not hands_over
        first = {index: type_.plain for index, type_ in function.result_types.items() if is_fixed}
        for op in function.returns if first or function.returns[1:] else ():
            for operand in op.edges[0].operands:
                type_ = buffer_type(operand)
                if first.setdefault(operand.index, type_).space != type_.space:
                    operand.demand = first[operand.index].any_layout(type_.shape)
                    yield operand

    def _refuse_escapes(self) -> None:
        """A window would make a phi strided for good, or be copied when it is returned."""
        for value, culprit in self._blame.items():
            for use in value.uses:
                phi = use.targets[0] if use.targets else None
                if (
                    use.op.edges
                    and use.in_place
                    and (not phi or phi.location is not value.location)
                ):
                    self._refused[culprit] = None

    def _join(self, phi: Value, widened: BufferType | None) -> BufferType:
        joined = widened or buffer_type(phi.incoming[0])
        for operand in phi.incoming:
            if operand.op.start <= phi.point:
                joined = self._widened(joined, operand)
        first = phi.incoming[0]
        if phi.op is not None and is_loop_phi(first.targets[0]):
            joined = first.targets[0].layout  # A loop's result has the type of its argument.
        if joined.strides is not None and (culprit := self._culprit(first)):
            self._blame[phi] = culprit
        return joined

    def _widened(self, joined: BufferType, operand: Operand) -> BufferType:
        arriving = buffer_type(operand)
        if arriving.space != joined.space:
            self._misfit(operand)
            operand.demand = joined.contiguous(joined.shape)
            arriving = buffer_type(operand)
        # A phi's layout must be able to take a copy.
        is_kept = arriving == joined and (joined.strides is None or not why_not_allocatable(joined))
        return joined if is_kept else joined.any_layout(joined.shape)

    def _widen(self, phis: list[Value], widened: dict[Value, BufferType], all_: bool) -> bool:
        """Makes room in each loop phi for what its back edges bring."""
        changed = False
        for phi in phis:
            joined = phi.layout
            for operand in phi.incoming:
                joined = self._widened(joined, operand)
            if joined != phi.layout:
                widened[phi], changed = joined, True
        if changed and all_:
            give_up("layout_rounds")
            widened.update({phi: phi.layout.any_layout(phi.layout.shape) for phi in phis})
        return changed

    def _withdraw(self, offers: list[Operand]) -> None:
        for operand in offers:
            follows = operand.follows
            if operand in self._refused or (follows is not None and not follows.in_place):
                operand.in_place = False
            if not operand.in_place and operand.original is None:
                withdraw_view(operand)

    def _force(self, operand: Operand) -> None:
        if operand.priority is Priority.REQUIRED:
            raise InsituError(
                f"'{operand.op.name}' must work in place, but cannot take its operand's layout",
                operand.op.place,
                [Note("give it a contiguous tensor, such as a bufferization.alloc_tensor copy")],
            )
        leave_place(operand, Reason(Cause.LAYOUT, operand.value), self._options)


def _require_allocatable(function: Function) -> None:
    for op in function.ops:
        for operand in op.operands:
            if operand.demand is None or operand.in_place or operand.unbufferized:
                continue
            if problem := why_not_allocatable(new_type(operand)):
                raise InsituError(
                    f"'{op.name}' needs a new buffer in a layout that none can have: {problem}",
                    op.place,
                    [Note("ask for the identity layout, or for dynamic strides and offset")],
                )


def _require_memory_spaces(function: Function) -> None:
    for value in function.values:
        source = value.source
        is_new = source is not None and source.value.ir is None and not source.on_memref
        guessed = is_new and not (source and (source.like or source.demand))
        if guessed or value.origin is Origin.CONSTANT:
            raise InsituError(
                "nothing tells which memory space this tensor belongs in",
                value.place,
                [Note("name one on an alloc_tensor, or drop must-infer-memory-space")],
            )
