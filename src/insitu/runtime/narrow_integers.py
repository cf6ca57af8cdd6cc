"""Loads and stores integers narrower than a byte as whole bytes, as NumPy holds them.

LLVM packs the bits of a vector. And the build of MLIR in `xtc-mlir-python-bindings` is patched: it
packs `i4` in pairs, and aborts the process on a load or store of `i1`.
"""

from insitu.bindings import IrOperation, IrType, IrValue, bindings_of
from insitu.runtime.editing import OpsByName, insert_before

# For each access, the position of its memref, and of the value that it stores or falls back on.
_ACCESSES: dict[str, tuple[int, int | None]] = {
    "memref.load": (0, None),
    "memref.store": (1, 0),
    "vector.load": (0, None),
    "vector.store": (1, 0),
    "vector.transfer_read": (0, None),
    "vector.transfer_write": (1, 0),
    "vector.maskedload": (0, -1),
    "vector.maskedstore": (0, -1),
    "vector.expandload": (0, -1),
    "vector.compressstore": (0, -1),
    "vector.gather": (0, -1),
    "vector.scatter": (0, -1),
}


def widen_narrow_accesses(ops: OpsByName) -> None:
    ir = bindings_of(ops["builtin.module"][0])
    for name, (memref_at, value_at) in _ACCESSES.items():
        for op in ops[name]:
            type_ = op.operands[memref_at].type
            element = type_.element_type
            is_narrow = isinstance(element, ir.IntegerType) and element.width < 8
            if is_narrow and isinstance(type_, ir.MemRefType):
                padding_at = 1 + type_.rank  # It follows the indices.
                _widen(op, memref_at, padding_at if name == "vector.transfer_read" else value_at)


def _widen(op: IrOperation, memref_at: int, value_at: int | None) -> None:
    ir = bindings_of(op)
    memref = op.operands[memref_at]
    bits = memref.type.element_type.width
    as_bytes = ir.MemRefType.get(memref.type.shape, _integers(memref.type, 8), memref.type.layout)
    op.operands[memref_at] = _cast(op, memref, as_bytes)
    if value_at is not None:
        value = op.operands[value_at]
        signless = _cast(op, value, _integers(value.type, bits))
        wide = insert_before(op, "arith.extui", [signless], [_integers(value.type, 8)])
        op.operands[value_at % len(op.operands)] = wide.result
    for result in op.results:
        declared = result.type
        result.set_type(_integers(declared, 8))
        narrow = insert_before(op, "arith.trunci", [result], [_integers(declared, bits)])
        result.replace_all_uses_except(_cast(op, narrow.result, declared), narrow)
        op.move_before(narrow)


def _integers(like: IrType, bits: int) -> IrType:
    """A signless integer type, or a vector of it if `like` is a vector."""
    ir = bindings_of(like)
    integer = ir.IntegerType.get_signless(bits)
    return ir.VectorType.get(like.shape, integer) if isinstance(like, ir.VectorType) else integer


def _cast(anchor: IrOperation, value: IrValue, type_: IrType) -> IrValue:
    """Between types that are one type in LLVM, so the cast disappears there."""
    if value.type == type_:
        return value
    return insert_before(anchor, "builtin.unrealized_conversion_cast", [value], [type_]).result
