"""Builds the ops of pools: their slots, the choice of a vacant one, and the frees after a loop.

Which slot a phi lies in is told at run time, by its address. A slot is an allocation or a
`memref.view`, so each has an address of its own.

Invariant: a slot is chosen with no op at all where the other members' slots are known.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import islice

from insitu.memory.storage import Draw, Pool, Slot, alignment_of
from insitu.plan.result import FunctionPlan
from insitu.program.lengths import Dim, Length
from insitu.program.nodes import Block, Buffer, Op, Operand, Value
from insitu.program.types import BufferType
from insitu.rewriting.address_ops import address_of, any_of, both
from insitu.rewriting.builder import Builder
from insitu.rewriting.storage_ops import Storages
from insitu.support.bindings import IrValue, items
from insitu.support.op_builder import EQUAL


class Pools:
    """Those of one function. It is shown the memrefs and ownership flags built so far."""

    def __init__(
        self,
        b: Builder,
        plan: FunctionPlan,
        storages: Storages,
        memrefs: Mapping[Buffer, IrValue],
        flag_of: Callable[[Buffer], IrValue | None],
    ) -> None:
        self._b, self._storages, self._flag_of = b, storages, flag_of
        self._memrefs, self._memref_of = memrefs, memrefs.__getitem__
        self._plan, self._edits = plan, plan.edits
        self._slots: dict[Slot, IrValue] = {}
        self._stack_marks: list[IrValue] = []
        self._chosen: dict[Buffer, Slot] = {}  # where that is the same on every trip

    def needs_no_flag(self, phi: Value) -> bool:
        """Whether nothing will ever ask if the phi owns its buffer."""
        pool = self._edits.pool_of.get(phi)
        return pool is not None and not (pool.leaving or pool.needs_flags)

    def begin_frame(self, entry: Block) -> None:
        """Makes the slots that lie on the stack while this block's region runs."""
        b = self._b
        if entry in self._edits.pops:
            b.load_dialects("llvm")
            mark = b.value("llvm.intr.stacksave", b.ir.Type.parse("!llvm.ptr"))
            self._stack_marks.append(mark)
        alignment = b.integer(alignment_of(b.options))
        for slot in (slot for slot in self._edits.slots[entry] if slot.home is None):
            sizes = list(map(self._size, slot.sizes))
            marks = {"operandSegmentSizes": b.segments(len(sizes), 0), "alignment": alignment}
            self._slots[slot] = b.value("memref.alloca", b.memref_type(slot.type), *sizes, **marks)

    def pop_frames(self) -> None:
        """Once the regions' last ops are built, so that nothing comes after this."""
        b = self._b
        for mark in self._stack_marks:
            for block in items(mark.owner.operation.block.region.blocks):
                end = items(block.operations)[-1]
                if not len(end.successors):
                    b.ip, b.loc = b.ir.InsertionPoint(end), end.location
                    b.create("llvm.intr.stackrestore", [mark])

    def _size(self, length: Length) -> IrValue:
        b, (base, more) = self._b, length
        if isinstance(base, Dim):
            size = b.value(
                "memref.dim", b.index_type, self._memref_of(base.tensor), b.index(base.number)
            )
        else:
            size = b.compute(base)
        size = b.index(b.add(size, more))
        if isinstance(base, Dim) and more >= 0:
            return size
        # It may be negative, if the op that would use it never runs.
        return b.value("arith.maxsi", b.index_type, size, b.index(0))

    def begin_loop(self, loop: Op) -> None:
        """Allocates the slots that lie on the heap while the loop runs."""
        for slot in self._edits.slots[loop]:
            self._slots[slot] = self._allocate(slot)

    def _allocate(self, slot: Slot) -> IrValue:
        b = self._b

        def allocate() -> list[IrValue]:
            return [b.allocate(slot.type, list(map(self._size, slot.sizes)))]

        if slot.donor is None:
            return allocate()[0]
        buffer = self._edits.moves[slot.donor].buffer
        memref, flag = self._memref_of(buffer), self._flag_of(buffer)
        return (
            memref if flag is None else b.branch(flag, [memref.type], lambda: [memref], allocate)[0]
        )

    def draw(
        self, draw: Draw, type_: BufferType, sizes: Callable[[], Sequence[IrValue]]
    ) -> IrValue:
        """Among one more slot than there are members in unknown ones, some slot is vacant."""
        b = self._b
        # Of two that one op makes, the first has nothing to avoid yet.
        held = [each for each in draw.avoids if each in self._memrefs]
        slots = draw.pool.slots if draw.slot is None else [draw.pool.slots[draw.slot]]
        taken = {self._chosen[each] for each in held if each in self._chosen}
        unknown = [
            address_of(self._b, self._memrefs[each]) for each in held if each not in self._chosen
        ]
        *others, last = islice((slot for slot in slots if slot not in taken), len(unknown) + 1)
        if not others and draw.at not in self._edits.clones:
            self._chosen[draw.at] = last
        sizes = cache(sizes)

        @cache
        def typed(slot: Slot) -> IrValue:
            if slot.home is not None:
                return self._storages.take(slot.home, type_, sizes())
            if slot.type == type_:
                return self._slots[slot]
            return b.value(
                "memref.view", b.memref_type(type_), self._slots[slot], b.index(0), *sizes()
            )

        memref = typed(last)
        for slot in reversed(others):
            address = address_of(self._b, typed(slot) if slot.home else self._slots[slot])
            is_taken = any_of(b, [b.compare(EQUAL, address, each) for each in unknown])
            memref = b.value("arith.select", memref.type, is_taken, memref, typed(slot))
        return memref

    def end_loop(self, loop: Op) -> None:
        b = self._b
        handed: set[Slot] = set()
        for pool in self._edits.pools[loop]:
            if pool.entering or pool.leaving:
                self._hand_over(pool)
                handed.update(pool.slots)
        for slot in self._edits.slots[loop]:
            if slot not in handed:
                b.free(self._slots[slot], slot.type)

    def _hand_over(self, pool: Pool) -> None:
        """Frees the slots, and the inits that were moved in, unless a result now owns them."""
        b, plan, donors = self._b, self._plan, {slot.donor for slot in pool.slots}
        owned = [(self._slots[slot], slot.type, None) for slot in pool.slots]
        for init in pool.entering:
            if init not in donors:
                buffer = self._edits.moves[init].buffer
                type_ = plan.type_of(buffer) if isinstance(buffer, Operand) else plan.types[buffer]
                owned.append((self._memref_of(buffer), type_, self._flag_of(buffer)))
        results = [
            (address_of(self._b, self._memref_of(r)), self._flag_of(r)) for r in pool.leaving
        ]
        for memref, type_, flag in owned:
            address = address_of(self._b, memref)
            tests = [both(b, b.compare(EQUAL, address, at), owns) for at, owns in results]
            is_left = b.value("arith.xori", b.bit_type, any_of(b, tests), b.bit(True))
            b.branch(both(b, is_left, flag), (), partial(self._free, memref, type_))

    def _free(self, memref: IrValue, type_: BufferType) -> Sequence[IrValue]:
        self._b.free(memref, type_)
        return ()
