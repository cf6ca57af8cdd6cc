"""The dialects of targets and runtimes, whose ops may stand between those on tensors."""

from insitu.dialects.declare import Role, declare
from insitu.program.traits import Timing

declare("llvm.alloca llvm.mlir.constant llvm.mlir.undef llvm.mlir.zero", Role.NONE)
declare("llvm.intr.stacksave llvm.intr.stackrestore", Role.NONE)
declare("llvm.icmp", Role.INSPECT)
declare("llvm.getelementptr llvm.inttoptr llvm.ptrtoint", Role.COMPUTE)
declare("llvm.load", Role.DEREFERENCE)
declare("llvm.store", Role.DEREFERENCE, writes=1)
declare("llvm.return", Role.TERMINATE)
declare("llvm.unreachable ub.unreachable", Role.TERMINATE, never_returns=True)

declare("amx.tile_load arm_sme.tile_load gpu.subgroup_mma_load_matrix nvgpu.ldmatrix", Role.ACCESS)
declare("amx.tile_store", Role.ACCESS, writes=0)
declare("arm_sme.tile_store gpu.subgroup_mma_store_matrix", Role.ACCESS, writes=1)

declare("async.return async.yield omp.terminator omp.yield", Role.TERMINATE)
declare("async.execute", timing=Timing.CHAINED)
declare("async.await async.await_all", timing=Timing.WAITS)
declare("async.add_to_group", timing=Timing.GROUPS)
declare("omp.task omp.taskloop", timing=Timing.DETACHED)
declare("omp.critical omp.loop_nest omp.master omp.parallel omp.simd", timing=Timing.SYNCHRONOUS)
declare("omp.section omp.sections omp.single omp.wsloop", timing=Timing.SYNCHRONOUS)
declare("omp.loop_nest omp.parallel omp.wsloop", has_stack=True)
