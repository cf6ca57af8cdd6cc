"""Builds a function's arenas, workspaces and out params, and the views of them that buffers are.

Invariant: each size and offset is computed once, on entry, so it can be used anywhere in the body.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from insitu.memory.provisions import Provisions, is_public
from insitu.memory.storage import Home, Lend, Slot, Source, Storage, Supply, alignment_of
from insitu.plan.result import FunctionPlan
from insitu.program.formulas import Input, Size
from insitu.program.models import traits_of
from insitu.program.nodes import Block
from insitu.program.types import BufferType
from insitu.rewriting.builder import Builder
from insitu.rewriting.formula_ops import Formulas
from insitu.rewriting.globals import Globals
from insitu.rewriting.view_ops import lay_plain
from insitu.support.bindings import IrValue
from insitu.support.conventions import SMALL_WORKSPACE, WRONG_OUT_PARAM
from insitu.support.op_builder import EQUAL, Mixed


def input_value(b: Builder, arguments: Sequence[IrValue], wanted: Input) -> IrValue:
    """The integer argument, or the size of an argument, that a formula names."""
    argument = arguments[wanted.argument]
    if wanted.dim is None:
        return argument
    is_tensor = isinstance(argument.type, b.ir.RankedTensorType)
    return b.value(
        "tensor.dim" if is_tensor else "memref.dim", b.index_type, argument, b.index(wanted.dim)
    )


class Storages:
    """The arenas, workspaces and out params of one function."""

    def __init__(self, b: Builder, plan: FunctionPlan) -> None:
        self._b, self._plan, self._edits = b, plan, plan.edits
        self.memrefs: dict[Storage, IrValue] = {}
        self._starts: dict[Storage, Mixed] = {}  # of this iteration's part, in its memref
        self._sizes: dict[Size, Mixed] = {}

    def begin(self, provisions: Provisions, globals_: Globals) -> None:
        """Computes the sizes and makes each storage, once the arguments have their types."""
        b, function = self._b, self._plan.function
        entry = function.blocks[0].ir
        formulas = Formulas(b, partial(input_value, b, list(entry.arguments)))
        self._sizes = {size: formulas.build(size) for size in self._dynamic_sizes()}
        for storage in provisions.parameters:
            self.memrefs[storage] = entry.add_argument(b.memref_type(storage.type), b.loc)
            if is_public(function):
                self._assert_fit(storage, formulas)
        for result in provisions.allocated.values():
            sizes = b.dynamic([*map(self.size, result.sizes)], result.type.shape or ())
            self.memrefs[result] = b.allocate(result.type, sizes)
        for arena in self._edits.arenas:
            if arena.source is Source.HEAP:
                self.memrefs[arena] = b.allocate(arena.type, self._dynamic(arena))
            elif arena.source is Source.GLOBAL:
                stem, alignment = f"{function.name}_workspace", alignment_of(b.options)
                self.memrefs[arena] = globals_.workspace(
                    function.module, stem, arena.type, alignment
                )

    def _dynamic_sizes(self) -> Iterator[Size]:
        """Each size and offset that the body needs and that is a formula."""
        edits, is_asserted = self._edits, is_public(self._plan.function)
        lends = [lend for listed in edits.lends.values() for lend in listed]
        slots = (slot for listed in edits.slots.values() for slot in listed)
        storages = [storage for listed in edits.storages.values() for storage in listed]
        housed: list[Slot | Lend | Storage | Supply] = [*slots, *lends, *storages]
        housed += edits.supplies.values()
        homes = (each.home for each in housed)
        sizes: list[Size] = [alloc.offset for alloc in edits.allocs.values()]
        sizes += [home.offset for home in homes if home] + [lend.bytes for lend in lends]
        for lease in (lease for listed in edits.leases.values() for lease in listed):
            sizes += [lease.room, *(home.offset for home in lease.homes)]
        for storage in storages:
            if storage.source not in (Source.OUT_PARAM, Source.WORKSPACE) or is_asserted:
                sizes += storage.sizes
                if not storage.is_result:
                    sizes.append(storage.bytes)
        return (size for size in sizes if not isinstance(size, int))

    def size(self, size: Size) -> Mixed:
        return size if isinstance(size, int) else self._sizes[size]

    def _dynamic(self, row: Storage) -> list[IrValue]:
        return self._b.dynamic([self.size(row.bytes)], row.type.shape or ())

    def _assert_fit(self, storage: Storage, formulas: Formulas) -> None:
        """Asserts that the caller's memory has the right dynamic sizes. Its type tells the rest."""
        b, shape = self._b, storage.type.shape or ()
        for dim in (dim for dim, size in enumerate(shape) if size is None):
            given = b.value("memref.dim", b.index_type, self.memrefs[storage], b.index(dim))
            if storage.source is Source.OUT_PARAM:
                test = b.compare(EQUAL, self.size(storage.sizes[dim]), given)
                b.assert_any([test], WRONG_OUT_PARAM)
            else:
                b.assert_any([formulas.is_at_most(storage.bytes, given)], SMALL_WORKSPACE)

    def begin_iteration(self, body: Block) -> None:
        """Finds this iteration's own part of each storage of a parallel loop, by its number."""
        b, loop = self._b, body.parent
        bounds = traits_of(loop.name).bounds if loop else None
        assert loop is not None and bounds is not None
        lowers, _, steps = bounds(loop.anchor)
        for storage in self._edits.storages[body]:
            number: Mixed = 0
            dims = zip(body.ir.arguments, lowers, steps, storage.sizes, strict=False)
            for counter, lower, step, trips in dims:
                before = b.multiply(number, self.size(trips))
                number = b.add(before, self._trip(counter, lower, step))
            assert storage.home is not None
            self.memrefs[storage] = self.memrefs[storage.home.storage]
            self._starts[storage] = b.add(
                self.offset(storage.home), b.multiply(number, self.size(storage.bytes))
            )

    def _trip(self, counter: IrValue, lower: Mixed, step: Mixed) -> IrValue:
        b = self._b
        if not (isinstance(lower, int) and lower == 0):
            counter = b.value("arith.subi", b.index_type, counter, b.index(lower))
        if not (isinstance(step, int) and step == 1):
            counter = b.value("arith.divui", b.index_type, counter, b.index(step))
        return counter

    def offset(self, home: Home) -> Mixed:
        return self._b.add(self._starts.get(home.storage, 0), self.size(home.offset))

    def take(self, home: Home, type_: BufferType, sizes: Sequence[IrValue]) -> IrValue:
        """A buffer of this type and these dynamic sizes that lies at `home`."""
        b, storage, memref = self._b, home.storage, self.memrefs[home.storage]
        if storage.is_result:
            if type_.strides is None:
                return lay_plain(b, memref, type_, sizes)
            return memref if type_ == storage.type else b.lay_over(memref, type_)
        if storage.source is Source.HEAP and storage.at is not None:
            return memref  # It is hoisted out of a loop, and has that very type.
        return self.view(storage, self.offset(home), type_, sizes)

    def view(
        self, row: Storage, offset: Mixed, type_: BufferType, sizes: Sequence[IrValue]
    ) -> IrValue:
        b, memref = self._b, self.memrefs[row]

        def view(plain: BufferType, dynamic: Sequence[IrValue]) -> IrValue:
            return b.value("memref.view", b.memref_type(plain), memref, b.index(offset), *dynamic)

        return b.allocate(type_, sizes, view)

    def end(self) -> None:
        """Frees the arenas at a return, but for one that is returned as a result."""
        for arena in self._edits.arenas:
            if arena.source is Source.HEAP and arena.result is None:
                self._b.free(self.memrefs[arena], arena.type)
