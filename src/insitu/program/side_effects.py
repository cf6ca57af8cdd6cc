"""What each op does apart from its tensors: to memrefs, to other memory, and to the run itself.

The table lists the ops that are known. Any other may read, write, keep and free whatever memory it
can reach, and may stop the program.
"""

from enum import Enum, auto
from typing import NamedTuple

from insitu.support.bindings import IrOperation


class Role(Enum):
    """What an op does with addresses. One that its role does not account for escapes."""

    NONE = auto()
    INSPECT = auto()  # looks at sizes or addresses, and at no element
    COMPUTE = auto()  # each result may be any operand, or an address computed from it
    VIEW = auto()  # each result shows the operand of its number, under the same base pointer
    SHIFT = auto()  # likewise, but perhaps under another base pointer
    POINTER = auto()  # gives a memref's address as a number
    ACCESS = auto()  # reads its memrefs, and writes those in `SideEffects.writes`
    DEREFERENCE = auto()  # reads or writes through the pointer that is its last operand
    ALLOCATE = auto()  # on the heap
    REALLOCATE = auto()
    STACK = auto()
    FREE = auto()
    DECLARE = auto()  # a global
    GLOBAL = auto()  # gives a global's memref
    VARIABLE = auto()  # loads or stores a global tensor
    EXPOSE = auto()  # gives a tensor's buffer as a memref
    BORROW = auto()  # takes a tensor from a memref, or puts one there
    CONTROL = auto()  # passes its operands along the edges that its model gives it
    TERMINATE = auto()  # likewise, and ends its block
    RETURN = auto()
    CALL = auto()
    UNKNOWN = auto()


class Writes(Enum):
    OUTS = auto()  # the operands after the first segment
    ALL = auto()


class SideEffects(NamedTuple):
    role: Role
    writes: int | Writes | None = None  # which operand
    may_stop: bool = False  # what comes after it may never run


WORST = SideEffects(Role.UNKNOWN, Writes.ALL, may_stop=True)
# Of an op that only a user's model describes. It touches no memory that it is not given.
DECLARED = SideEffects(Role.ACCESS, Writes.ALL)


def _ops(role: Role, names: str, writes: int | Writes | None = None) -> dict[str, SideEffects]:
    return dict.fromkeys(names.split(), SideEffects(role, writes))


_BY_NAME = {
    **_ops(
        Role.NONE,
        """affine.delinearize_index affine.linearize_index affine.max affine.min affine.parallel
        bufferization.alloc_tensor bufferization.dealloc_tensor builtin.module func.constant
        func.func gpu.block_dim gpu.block_id gpu.global_id gpu.grid_dim gpu.lane_id gpu.module
        gpu.printf gpu.subgroup_id gpu.subgroup_size gpu.thread_id llvm.alloca llvm.mlir.constant
        llvm.mlir.undef llvm.mlir.zero memref.alloca_scope ml_program.global
        ml_program.global_load_const ub.poison""",
    ),
    **_ops(Role.INSPECT, "arith.cmpi index.cmp llvm.icmp memref.dim memref.rank vector.print"),
    **_ops(Role.COMPUTE, "affine.apply llvm.getelementptr llvm.inttoptr llvm.ptrtoint"),
    **_ops(
        Role.VIEW,
        """memref.assume_alignment memref.cast memref.collapse_shape memref.distinct_objects
        memref.expand_shape memref.extract_strided_metadata memref.memory_space_cast
        memref.reinterpret_cast memref.reshape memref.subview memref.transpose""",
    ),
    **_ops(
        Role.SHIFT,
        "builtin.unrealized_conversion_cast memref.view vector.type_cast",
    ),
    **_ops(Role.POINTER, "memref.extract_aligned_pointer_as_index"),
    **_ops(
        Role.ACCESS,
        """affine.load affine.prefetch affine.vector_load amx.tile_load arm_sme.tile_load
        gpu.subgroup_mma_load_matrix memref.load memref.prefetch nvgpu.ldmatrix vector.expandload
        vector.gather vector.load vector.maskedload vector.transfer_read""",
    ),
    **_ops(
        Role.ACCESS,
        """amx.tile_store memref.generic_atomic_rmw vector.compressstore vector.maskedstore
        vector.scatter""",
        writes=0,
    ),
    **_ops(
        Role.ACCESS,
        """affine.store affine.vector_store arm_sme.tile_store gpu.subgroup_mma_store_matrix
        linalg.softmax memref.atomic_rmw memref.copy memref.store vector.store
        vector.transfer_write""",
        writes=1,
    ),
    **_ops(Role.DEREFERENCE, "llvm.load"),
    **_ops(Role.DEREFERENCE, "llvm.store", writes=1),
    **_ops(Role.ALLOCATE, "bufferization.clone memref.alloc"),
    **_ops(Role.REALLOCATE, "memref.realloc"),
    **_ops(Role.STACK, "memref.alloca"),
    **_ops(Role.FREE, "bufferization.dealloc memref.dealloc"),
    **_ops(Role.DECLARE, "memref.global"),
    **_ops(Role.GLOBAL, "memref.get_global"),
    **_ops(Role.VARIABLE, "ml_program.global_load"),
    **_ops(Role.VARIABLE, "ml_program.global_store", writes=0),
    **_ops(Role.EXPOSE, "bufferization.to_buffer"),
    **_ops(Role.BORROW, "bufferization.to_tensor"),
    **_ops(Role.BORROW, "bufferization.materialize_in_destination", writes=1),
    **_ops(Role.NONE, "linalg.index scf.forall scf.parallel"),
    **_ops(Role.CONTROL, "affine.for affine.if scf.execute_region scf.for scf.if scf.index_switch"),
    **_ops(
        Role.TERMINATE,
        """affine.yield async.return async.yield cf.br cf.cond_br cf.switch gpu.return
        gpu.terminator gpu.yield linalg.yield llvm.br llvm.cond_br llvm.return llvm.switch
        llvm.unreachable ub.unreachable
        memref.alloca_scope.return memref.atomic_yield omp.terminator omp.yield scf.condition
        scf.forall.in_parallel scf.reduce scf.reduce.return scf.yield shape.assuming_yield
        tensor.yield""",
    ),
    **_ops(Role.RETURN, "func.return"),
    **_ops(Role.CALL, "func.call func.call_indirect"),
    "cf.assert": SideEffects(Role.NONE, may_stop=True),
    "scf.while": SideEffects(Role.CONTROL, may_stop=True),  # It may never end.
    "shape.assuming": SideEffects(Role.CONTROL, may_stop=True),
}
_BY_DIALECT = {
    **_ops(Role.NONE, "complex math tensor vector"),
    **_ops(Role.COMPUTE, "arith index"),
    **_ops(Role.ACCESS, "linalg", writes=Writes.OUTS),
    "shape": SideEffects(Role.NONE, may_stop=True),  # Its constraints become assertions.
}


def side_effects_of(name: str, *, has_model: bool = False) -> SideEffects:
    known = _BY_NAME.get(name) or _BY_DIALECT.get(name.partition(".")[0])
    return known or (DECLARED if has_model else WORST)


# These views show only elements that their operand shows.
WITHIN_WINDOW = (
    *("memref.assume_alignment", "memref.cast", "memref.collapse_shape", "memref.expand_shape"),
    *("memref.memory_space_cast", "memref.subview", "memref.transpose", "memref.view"),
)
_NEED_NO_ADDRESS = (Role.UNKNOWN, Role.CALL, Role.DEREFERENCE, Role.VARIABLE, Role.DECLARE)


def acts_unaided(effects: SideEffects) -> bool:
    """Whether the op has an effect even if it is given no memref."""
    return effects.may_stop or effects.role in _NEED_NO_ADDRESS


_ONE_OUTPUT = ("linalg.broadcast", "linalg.map", "linalg.transpose")


def is_written(op: IrOperation, effects: SideEffects, operand: int) -> bool:
    """Whether the op may write the memref that is this operand."""
    writes, attributes = effects.writes, op.attributes
    if effects.role is Role.BORROW and "writable" in attributes:
        return True  # Ops on the tensor may write it.
    if writes is Writes.OUTS and "operandSegmentSizes" in attributes:
        return bool(operand >= attributes["operandSegmentSizes"][0])
    if writes is Writes.OUTS and op.name in _ONE_OUTPUT:
        return operand == len(op.operands) - 1
    return isinstance(writes, Writes) or operand == writes
