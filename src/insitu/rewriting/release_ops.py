"""Builds the code that frees the input's abandoned memrefs, as `program/releases.py` plans it."""

from collections.abc import Container
from functools import partial

from insitu.program.nodes import Function
from insitu.program.releases import Exit, Flag, Flags, Receipt, Release
from insitu.program.types import BufferType
from insitu.read.type_reader import TypeReader
from insitu.rewriting.address_ops import Bit, address_of, both
from insitu.rewriting.builder import Builder
from insitu.support.bindings import IrValue
from insitu.support.op_builder import EQUAL, NOT_EQUAL


class Releases:
    """Those of one function, but for the memrefs that it has `disowned`."""

    def __init__(self, builder: Builder, types: TypeReader, disowned: Container[IrValue]) -> None:
        self._b, self._types, self._disowned = builder, types, disowned
        self._byte = builder.ir.IntegerType.get_signless(8)
        self._arrays: dict[Flags, IrValue] = {}

    def begin(self, function: Function) -> None:
        """Makes the flags that some release still needs."""
        if not function.flags:
            return
        edges = (edge for op in function.ops for edge in op.edges)
        exits = [*(edge.exit for edge in edges if edge.exit), *(each[2] for each in function.exits)]
        exits += filter(None, [function.last_exit])
        releases = [release for exit_ in exits for release in self.left(exit_)]
        flags = [release.flag for release in releases]
        flags += [heir.flag for release in releases for heir in release.heirs]
        receipts = (each for call in function.calls for each in call.receipts)
        flags += [each.flag for each in receipts if each.result not in self._disowned]
        needed = {flag.flags for flag in flags if flag is not None}
        for array in filter(needed.__contains__, function.flags):
            self.make(array)

    def has_code(self, exit_: Exit) -> bool:
        return bool(self.left(exit_)) or exit_.ends in self._arrays

    def left(self, exit_: Exit) -> list[Release]:
        """Its releases that still have something to do."""
        return [release for release in exit_.releases if release.owner not in self._disowned]

    def make(self, flags: Flags) -> None:
        """Makes the flags, all clear. Each is cleared again when its memref stops owning."""
        b, type_ = self._b, BufferType((flags.count,), self._byte)
        b.ip = b.ir.InsertionPoint.at_block_begin(flags.block)
        if flags.on_heap:
            array = b.allocate(type_)
        else:
            no_sizes = b.segments(0, 0)
            array = b.value("memref.alloca", b.memref_type(type_), operandSegmentSizes=no_sizes)
        self._arrays[flags] = array
        b.fill(self._constant(0), array)

    def receive(self, receipt: Receipt) -> None:
        """A call's result is the caller's to free if it is none of the memrefs that are known."""
        if receipt.result in self._disowned:
            return
        b = self._b
        known = list(receipt.known)
        for name, type_ in receipt.globals:
            symbol = b.ir.FlatSymbolRefAttr.get(name)
            known.append(b.value("memref.get_global", type_.value, name=symbol))
        is_new: Bit = None
        for other in known:
            is_new = both(b, is_new, self._compare(NOT_EQUAL, receipt.result, other))
        self.store(receipt.flag, is_new)

    def leave(self, exit_: Exit) -> None:
        self.let_go(self.left(exit_))
        if exit_.ends is not None and exit_.ends in self._arrays:
            self._b.free(self._arrays[exit_.ends], BufferType((exit_.ends.count,), self._byte))

    def let_go(self, releases: list[Release]) -> None:
        # All flags are read before any is set, since a loop may pass a memref to its own name.
        owned = [release.flag and self.load(release.flag) for release in releases]
        for release in releases:
            if release.flag is not None:
                self.clear(release.flag)
        for release, owns in zip(releases, owned, strict=True):
            self._release(release, owns)

    def _release(self, release: Release, owns: Bit) -> None:
        """Hands the memory to the first heir that points to it. If none does, frees it."""
        b = self._b
        for heir in release.heirs:
            takes = owns
            if not release.is_certain:
                takes = both(b, owns, self._compare(EQUAL, release.owner, heir.memref))
                owns = b.value("arith.xori", b.bit_type, self._spelled(owns), takes)
            if heir.flag is not None:
                if takes is not None:  # Another owner may have passed its memory to this heir.
                    takes = b.value("arith.ori", b.bit_type, self.load(heir.flag), takes)
                self.store(heir.flag, takes)
        if release.is_certain:
            return
        if owns is None:
            self._free(release)
        else:
            b.branch(owns, (), partial(self._free, release))

    def _free(self, release: Release) -> list[IrValue]:
        b, memref = self._b, release.owner
        type_ = self._types.buffer_type(memref.type)
        if type_.spelling is not None:  # It may have no strides to find its base by.
            type_ = type_.contiguous(type_.shape)
        if release.is_buffer:
            b.free(memref, type_)
        else:
            is_view = type_.strides is not None and type_.shape is not None
            b.create("memref.dealloc", [b.metadata(memref, type_)[0] if is_view else memref])
        return []

    def _compare(self, predicate: int, one: IrValue, other: IrValue) -> IrValue:
        return self._b.compare(predicate, address_of(self._b, one), address_of(self._b, other))

    def _spelled(self, bit: Bit) -> IrValue:
        return self._b.bit(True) if bit is None else bit

    def _constant(self, number: int) -> IrValue:
        return self._b.constant(self._b.integer(number, self._byte))

    def load(self, flag: Flag) -> IrValue:
        byte = self._b.load(self._arrays[flag.flags], [flag.number])
        return self._b.value("arith.trunci", self._b.bit_type, byte)

    def clear(self, flag: Flag) -> None:
        self._b.store(self._constant(0), self._arrays[flag.flags], [flag.number])

    def store(self, flag: Flag, bit: Bit) -> None:
        byte = self._constant(1) if bit is None else self._b.value("arith.extui", self._byte, bit)
        self._b.store(byte, self._arrays[flag.flags], [flag.number])
