"""Builds the run-time tests that tell memrefs apart by their addresses."""

from collections.abc import Sequence
from functools import partial, reduce

from insitu.support.bindings import IrValue
from insitu.support.op_builder import OpBuilder

Bit = IrValue | None  # None is known to be true


def address_of(b: OpBuilder, memref: IrValue) -> IrValue:
    """A `memref.view` has an address of its own. Any other view keeps that of what it shows."""
    return b.value("memref.extract_aligned_pointer_as_index", b.index_type, memref)


def any_of(b: OpBuilder, tests: Sequence[IrValue]) -> IrValue:
    return reduce(partial(b.value, "arith.ori", b.bit_type), tests) if tests else b.bit(False)


def both(b: OpBuilder, one: Bit, other: Bit) -> IrValue:
    tests = [test for test in (one, other) if test is not None]
    return reduce(partial(b.value, "arith.andi", b.bit_type), tests) if tests else b.bit(True)
