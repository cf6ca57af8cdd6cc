"""Spells a copy between two memrefs with the op that the user has chosen."""

from typing import Any, Literal, get_args

from insitu.support.bindings import IrType, IrValue
from insitu.support.editing import has_identity_layout
from insitu.support.errors import InsituError, Note
from insitu.support.op_builder import OpBuilder

CopyOp = Literal["memref.copy", "linalg.copy"]


def require_copy_op(name: object) -> None:
    if name not in get_args(CopyOp):
        way_out = Note(f"choose from {', '.join(get_args(CopyOp))}")
        raise InsituError(f"'{name}' is not a value of copy-op", notes=[way_out])


def build_copy(b: OpBuilder, copy_op: str, source: IrValue, target: IrValue) -> None:
    """Uses memref.copy, whatever the choice, for types that linalg.copy does not take."""
    if copy_op == "linalg.copy" and all(_suits_linalg(b.ir, x.type) for x in (source, target)):
        b.load_dialects("linalg")
        b.move_elements(copy_op, source, target)
    else:
        b.create("memref.copy", (source, target))


def is_memcpy(source: IrValue, target: IrValue) -> bool:
    """Whether a memref.copy is sure to be lowered to `memcpy`, not to a call of MLIR's library."""
    return all(hasattr(x.type, "layout") and has_identity_layout(x.type) for x in (source, target))


def _suits_linalg(ir: Any, type_: IrType) -> bool:
    elements = (ir.IntegerType, ir.FloatType, ir.IndexType, ir.ComplexType, ir.VectorType)
    return isinstance(type_, ir.MemRefType) and isinstance(type_.element_type, elements)
