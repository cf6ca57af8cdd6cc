"""Builds the one block in which all returns of a function end, so that each free is emitted once.

A buffer whose free is deferred to that block (`memory/live_claims.py`) need not dominate it. So it
is stored in a cell on the stack when it is made, and loaded from there to be freed.

Invariant: a deferred buffer's flag is set just while its cell holds memory that is not yet freed.
"""

from collections.abc import Iterable, Mapping, Sequence

from insitu.plan.result import FunctionPlan
from insitu.program.nodes import Buffer
from insitu.program.releases import Flag, Flags
from insitu.rewriting.builder import Builder
from insitu.rewriting.release_ops import Releases
from insitu.support.bindings import IrOperation, IrValue
from insitu.support.editing import attributes_of, operand_types, terminator_of
from insitu.support.partition import grouped


class Epilogue:
    """The last block of one function, and the cells of its deferred buffers."""

    def __init__(
        self,
        b: Builder,
        plan: FunctionPlan,
        releases: Releases,
        memrefs: Mapping[Buffer, IrValue],
        owns: Mapping[Buffer, IrValue],
    ) -> None:
        """It is shown the memrefs and the ownership flags that are built so far."""
        self._memrefs, self._owns = memrefs, owns
        self._b, self._function, self._releases = b, plan.function, releases
        self.deferred = {at: edit for at, edit in plan.edits.deferred.items() if edit.is_on_heap}
        self._cells: dict[Buffer, tuple[IrValue, Flag]] = {}
        if self.deferred:
            self._flags = Flags(plan.function.blocks[0].ir, False, len(self.deferred))
            releases.make(self._flags)
        self._shared = releases.left(plan.function.last_exit) if plan.function.last_exit else []
        self._holder = self._hold_owners() if self._shared else None

    def _hold_owners(self) -> IrOperation:
        """A throwaway op that uses them, and so gets the new value of each that is replaced."""
        b = self._b
        end = terminator_of(self._function.blocks[0].ir)
        b.ip = b.ir.InsertionPoint(end)
        owners = [release.owner for release in self._shared]
        return b.create("builtin.unrealized_conversion_cast", owners, [b.bit_type])

    def note(self, made: Iterable[Buffer]) -> None:
        """Stores each deferred buffer among `made`, which must have their memrefs by now."""
        for buffer in filter(self.deferred.__contains__, made):
            self._fill_cell(buffer, self._memrefs[buffer])

    def _fill_cell(self, buffer: Buffer, memref: IrValue) -> None:
        b, flag = self._b, Flag(self._flags, len(self._cells))
        here, b.ip = b.ip, b.ir.InsertionPoint.at_block_begin(self._flags.block)
        type_ = b.ir.MemRefType.get([], memref.type)
        cell = b.value("memref.alloca", type_, operandSegmentSizes=b.segments(0, 0))
        b.ip, self._cells[buffer] = here, (cell, flag)
        b.store(memref, cell, [])
        self._releases.store(flag, self._owns.get(buffer))

    def free(self, buffer: Buffer) -> None:
        """Frees a deferred buffer, unless this path has not made it or has freed it already."""
        b, (cell, flag) = self._b, self._cells[buffer]

        def free_and_clear() -> Sequence[IrValue]:
            b.free(b.load(cell, []), self.deferred[buffer].type)
            self._releases.clear(flag)
            return ()

        b.branch(self._releases.load(flag), (), free_and_clear)

    def build(self) -> None:
        """Runs once the old ops are gone. Returns with different attributes stay apart."""
        if self._holder is not None:
            pairs = zip(self._shared, self._holder.operands, strict=True)
            self._shared = [release._replace(owner=owner) for release, owner in pairs]
            self._holder.erase()
        if self.deferred or self._shared:
            blocks = self._function.blocks
            ends = (terminator_of(b.ir) for b in blocks if not (b.successors or b.is_dead_end))
            for alike in grouped(ends, lambda op: (op.name, *attributes_of(op).items())).values():
                self._join(alike)

    def _join(self, returns: list[IrOperation]) -> None:
        b, kept, function = self._b, returns[-1], self._function
        b.loc, types = kept.location, operand_types(kept)
        block = function.blocks[0].ir.region.blocks.append(*types, arg_locs=[b.loc] * len(types))
        with b.inside(block):
            for buffer in self.deferred:
                self.free(buffer)
            self._releases.let_go(self._shared)
        for op in returns:
            b.ip, b.loc = b.ir.InsertionPoint(op), op.location
            b.create("cf.br", list(op.operands), successors=[block])
        for op in returns[:-1]:
            op.erase()
        block.append(kept)
        for number, argument in enumerate(block.arguments):
            kept.operands[number] = argument
