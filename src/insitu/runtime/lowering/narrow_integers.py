"""Loads and stores integers narrower than a byte as whole bytes, as NumPy holds them.

    memref.load %m[%i] : memref<8xi4>    =>    %bytes = (cast) %m : memref<8xi4> to memref<8xi8>
                                               %x = memref.load %bytes[%i] : memref<8xi8>
                                               llvm.trunc %x : i8 to i4

LLVM packs the bits of a vector. And the build of MLIR in `xtc-mlir-python-bindings` is patched: it
packs `i4` in pairs, and aborts the process on a load or store of any other width below 8. Only
those two ops are patched, so that is all that `insitu-opt` widens; mlir-opt gives each a byte too.
"""

from collections.abc import Iterable

from insitu.support.bindings import IrOperation, IrType, bindings_of
from insitu.support.editing import producer_of
from insitu.support.op_builder import before

# For each access, the position of its memref, and of the value that it stores or falls back on.
ACCESSES: dict[str, tuple[int, int | None]] = {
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
SCALAR_ACCESSES = ("memref.load", "memref.store")
# Used only between types that are one type in LLVM, so it disappears there.
CAST = "builtin.unrealized_conversion_cast"


def is_narrow(type_: IrType) -> bool:
    return isinstance(type_, bindings_of(type_).IntegerType) and type_.width < 8


def is_narrow_memref(type_: IrType) -> bool:
    return isinstance(type_, bindings_of(type_).MemRefType) and is_narrow(type_.element_type)


def widen_narrow_accesses(accesses: Iterable[IrOperation]) -> bool:
    """Takes ops that `ACCESSES` names. Says whether any was narrow."""
    narrow = [op for op in accesses if is_narrow_memref(op.operands[ACCESSES[op.name][0]].type)]
    for op in narrow:
        memref_at, value_at = ACCESSES[op.name]
        if op.name == "vector.transfer_read":
            value_at = 1 + op.operands[0].type.rank  # The padding follows the indices.
        with op.context, op.location:
            _widen(op, memref_at, value_at)
    return bool(narrow)


def bypass_byte_views(casts: Iterable[IrOperation]) -> None:
    """Once an access is lowered, its descriptor can come from the narrow memref directly."""
    for cast in casts:
        if len(cast.operands) == 1 and (view := producer_of(cast.operands[0])) is not None:
            is_cast = view.name == cast.name and len(view.operands) == 1
            if is_cast and is_narrow_memref(view.operands[0].type):
                cast.operands[0] = view.operands[0]


def _widen(op: IrOperation, memref_at: int, value_at: int | None) -> None:
    ir, b = bindings_of(op), before(op)
    b.load_dialects("llvm")
    memref = op.operands[memref_at]
    type_ = memref.type
    bits = type_.element_type.width
    as_bytes = ir.MemRefType.get(type_.shape, _integers(type_, 8), type_.layout, type_.memory_space)
    # A pipeline may have lowered arith already. LLVM's ops take no vector of several dimensions.
    is_scalar = op.name in SCALAR_ACCESSES
    extend, truncate = ("llvm.zext", "llvm.trunc") if is_scalar else ("arith.extui", "arith.trunci")
    op.operands[memref_at] = b.convert(CAST, memref, as_bytes)
    if value_at is not None:
        value = op.operands[value_at]
        signless = b.convert(CAST, value, _integers(value.type, bits))
        wide = b.value(extend, _integers(value.type, 8), signless)
        op.operands[value_at % len(op.operands)] = wide
    for result in op.results:
        declared = result.type
        result.set_type(_integers(declared, 8))
        narrow = b.create(truncate, [result], [_integers(declared, bits)]).operation
        result.replace_all_uses_except(b.convert(CAST, narrow.result, declared), narrow)
        op.move_before(narrow)


def _integers(like: IrType, bits: int) -> IrType:
    """A signless integer type, or a vector of it if `like` is a vector."""
    ir = bindings_of(like)
    integer = ir.IntegerType.get_signless(bits)
    return ir.VectorType.get(like.shape, integer) if isinstance(like, ir.VectorType) else integer
