"""Makes lodgers of the input's own allocations, and of the buffers that it takes over from tensors.

A *tenure* is the time for which the input may touch one allocation, and a *clan* is the tenures
that share frees. A *lease* is the part of an arena that stands in for the allocation.

Invariant: within a function, all of a clan get a lease or none does. A lease covers its tenure, and
each tensor that the plan leaves in that memory.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property

from insitu.memory.arena import Arenas
from insitu.memory.frames import CallChains, Frames
from insitu.memory.lodgers import Lodger, Lodgers, elements_in
from insitu.memory.ownership import Owners
from insitu.memory.provisions import Provided
from insitu.memory.storage import Homeless, Lease, Source, Span, alignment_of
from insitu.program.formulas import Size, product, total
from insitu.program.marks import SEGMENTS, marks_of
from insitu.program.nodes import Op, Operand, Origin, Tenure, Value
from insitu.program.side_effects import Role
from insitu.program.strides import why_not_allocatable
from insitu.program.types import BufferType, footprint
from insitu.program.views import Memref
from insitu.support.bindings import IrValue, items
from insitu.support.limits import SEARCH, give_up
from insitu.support.partition import grouped


class Leases:
    """Those of one function. `source` is where its arena comes from."""

    def __init__(
        self,
        owners: Owners,
        lodgers: Lodgers,
        frames: Frames,
        provided: Provided,
        chains: CallChains,
        source: Source | None,
    ) -> None:
        self._owners, self._lodgers, self._frames, self._source = owners, lodgers, frames, source
        self._assigned, self._flow = owners.assignment, owners.assignment.flow
        self._function = function = self._flow.function
        self._options, self._returns = self._assigned.problem.options, set(function.returns)
        self._delivered = provided[function].delivered
        self._has_odd_callers = function in chains.reentered or function in chains.concurrent
        self._allowance = SEARCH.memref_uses * len(self._flow.value)

    def of_calls(self, lent: Iterable[Lodger]) -> Iterator[Lodger]:
        """A callee's workspace stays for as long as the memrefs that it returns from there."""
        kept = {each.op: each for each in self._function.tenures if each.role is Role.CALL}
        for lodger in lent:
            assert lodger.lent is not None
            call, workspace = lodger.lent
            span = self._span(kept[call]) if call in kept else None
            if isinstance(span, Homeless):
                self._lodgers.homeless[call] = span
                continue
            if span is not None:
                rivals = kept[call].rivals
                lodger.spans = [span] * (1 + len(rivals))
                lodger.lease = Lease(call, (), lodger.bytes, span, rivals, workspace=workspace)
            yield lodger

    def admitted(self, arenas: Arenas) -> Iterator[Lodger]:
        """Those of each clan for which the arenas have room. Of the others, it notes why not."""
        own = (tenure for tenure in self._function.tenures if tenure.role is not Role.CALL)
        homeless = self._lodgers.homeless
        for clan in grouped(own, lambda tenure: tenure.clan).values():
            found = {self._node_of(tenure): self._lodger(tenure) for tenure in clan}
            homeless.update((at, why) for at, why in found.items() if isinstance(why, Homeless))
            lodgers = [each for each in found.values() if isinstance(each, Lodger)]
            if len(lodgers) == len(found) and all(map(arenas.admits, lodgers)):
                yield from lodgers
            elif not self._options.has_no_heap:  # Otherwise the error is to name the real cause.
                homeless.update({at: homeless.get(at, Homeless.FREED_WITH_OTHERS) for at in found})

    def _node_of(self, tenure: Tenure) -> Op | Operand:
        """What allocates it. A tensor's buffer may be made before the op that gives it."""
        if tenure.role is not Role.EXPOSE:
            return tenure.op
        buffer = self._assigned.buffers[tenure.op.results[0]]
        assert isinstance(buffer, Operand) and buffer.op.block is tenure.op.block
        return buffer

    def _lodger(self, tenure: Tenure) -> Lodger | Homeless:
        at, options, span = self._node_of(tenure), self._options, self._span(tenure)
        if isinstance(span, Homeless):
            return span
        if isinstance(at, Operand):
            type_, alignment = self._lodgers.type_of(at), 0
            size = self._lodgers.bytes_of(at, is_optional=not options.workspace)
            if not isinstance(size, Homeless):
                size = self._lodgers.sizes.where_run(at.op.block, size)
            span = (min(span[0], at.op.start), span[1])
        else:
            assert tenure.type is not None
            type_, alignment = tenure.type, alignment_for(at, tenure.type)
            size = self._bytes(at, type_)
        if isinstance(size, Homeless):
            return size
        if options.workspace and not options.has_no_heap and self._may_burden_callers(size):
            return Homeless.CALLERS
        # The arena promises no more than its own alignment, so the rest is found at run time.
        alignment = alignment if alignment > alignment_of(options) else 0
        room = total(size, alignment) or 1
        lease = Lease(at, (), room, span, tenure.rivals, type_, alignment)
        spans = [span] * (1 + len(tenure.rivals))
        return Lodger((), self._frames.of(tenure.op.block), type_.space, room, spans, lease=lease)

    def _may_burden_callers(self, size: Size) -> bool:
        """While there is a heap, what could stay there must not get its program refused."""
        is_computed_here = not self._function.is_called and self._source is Source.WORKSPACE
        return self._has_odd_callers or not (isinstance(size, int) or is_computed_here)

    def _bytes(self, op: Op, type_: BufferType) -> Size | Homeless:
        sizes, is_optional = self._lodgers.sizes, not self._options.workspace
        attributes, unit = op.anchor.attributes, footprint(type_.element)
        has_symbols = SEGMENTS in attributes and items(attributes[SEGMENTS])[-1]
        is_laid_out = type_.is_strided and not has_symbols and not why_not_allocatable(type_)
        if unit is None or type_.shape is None or not is_laid_out:
            return Homeless.TYPE
        if is_optional and marks_of(op):
            return Homeless.MARKED
        if (shape := sizes.most_sizes(op, type_.shape)) is None:
            return Homeless.SIZE
        size = product(unit[0], elements_in(type_, shape))
        if isinstance(size, int) and sizes.is_absurd(size) and None in type_.shape:
            return Homeless.SIZE
        return Homeless.GUARDED if is_optional and sizes.is_speculative_at(op, size) else size

    def _span(self, tenure: Tenure) -> Span | Homeless:
        """The tenure's own points, and on to the last use of a tensor that lies in its memory."""
        if tenure.doubt is not None:
            return Homeless[tenure.doubt.name]
        last, made = tenure.last, tenure.op.start
        values = [value for memref in tenure.bridged for value in self._views.get(memref, ())]
        seen = set(values)
        for value in values:
            uses = self._uses.get(value, ())
            self._allowance -= 1 + len(uses)
            if self._allowance < 0:
                give_up("memref_uses")
                return Homeless.TANGLED
            loop, is_argument = value.block.loop, value.origin is Origin.PHI and not value.op
            if is_argument and loop and value.point < made < loop.end:
                return Homeless.CARRIED
            for use in uses:
                if why := self._why_lost(use):
                    return why
                op = use.op
                last = max(last, op.block.lasts_until(op.start if op.edges else op.end, made))
            values += [heir for heir in self._heirs.get(value, ()) if heir not in seen]
            seen.update(self._heirs.get(value, ()))
        return tenure.first, last + 1

    def _why_lost(self, use: Operand) -> Homeless | None:
        """Whether the tensor goes where its uses cannot be followed."""
        op = use.op
        if use.unbufferized and op is op.block.ops[-1]:
            return Homeless.UNENDING
        is_copied = use in self._assigned.new or use in self._owners.clones
        if op in self._returns and not (is_copied or use.index in self._delivered):
            return Homeless.MEMREF_RETURNED
        return None

    @cached_property
    def _views(self) -> dict[IrValue, list[Value]]:
        """The tensors that are all of a memref, and lie there or are copied from there."""
        views = ((value, self._flow.view[value]) for value in self._flow.values)
        taken = {value: view.ir for value, view in views if isinstance(view, Memref)}
        in_place = (value for value in taken if self._flow.source[value] not in self._assigned.new)
        return grouped(in_place, taken.__getitem__)

    @cached_property
    def _uses(self) -> dict[Value, list[Operand]]:
        values, omitted = self._flow.value, self._assigned.omitted
        return grouped((use for use in values if use.op not in omitted), values.__getitem__)

    @cached_property
    def _heirs(self) -> dict[Value, list[Value]]:
        """For each tensor, those that may get their memory from it."""
        flow, heirs = self._flow, dict[Value, list[Value]]()
        for value in flow.values:
            source = flow.source[value] or value.mirrors
            for way in [source] if source else flow.incoming.get(value, ()):
                if way in flow.value and way not in self._assigned.new:
                    heirs.setdefault(flow.value[way], []).append(value)
        return heirs


def alignment_for(allocation: Op, type_: BufferType) -> int:
    attributes = allocation.anchor.attributes
    asked = attributes["alignment"].value if "alignment" in attributes else 1
    return max(int(asked), (footprint(type_.element) or (0, 1))[1])
