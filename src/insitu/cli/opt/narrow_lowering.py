"""Makes the patched MLIR lower memrefs of narrow integers to LLVM as mlir-opt does.

Just before a pass that lowers loads and stores, `narrow_integers` turns the narrow ones into
accesses of bytes. Where the lowering is a set of patterns, or hidden in a pass's options, there is
no such moment, and a module with narrow memrefs is refused.
"""

from functools import partial

import insitu.runtime.lowering.narrow_integers as narrow
from insitu.schedules.own_passes import Step
from insitu.schedules.scripts import CONVERTS, may_run
from insitu.schedules.syntax import Pass
from insitu.support.bindings import IrOperation
from insitu.support.editing import all_ops, run_passes
from insitu.support.errors import refusal

_ON_KERNELS = ("convert-gpu-to-nvvm", "convert-gpu-to-rocdl")
# Every pass that holds the patterns for memref.load and memref.store.
_LOWERINGS = (
    *("finalize-memref-to-llvm", "convert-to-llvm", "convert-openmp-to-llvm"),
    *("gpu-to-llvm", "lower-host-to-llvm", *_ON_KERNELS),
)
LOWERING_PIPELINES = ("gpu-lower-to-nvvm-pipeline", "gpu-lower-to-xevm-pipeline")
"""These make loads before they lower them, so their passes must run one by one."""

ANY_LOWERING = (*_LOWERINGS, *LOWERING_PIPELINES)
SCRIPTED_LOWERINGS = (*ANY_LOWERING, CONVERTS)


def adapt_lowering(written: Pass, step: Step) -> Step:
    may_lower = may_run(written, SCRIPTED_LOWERINGS)
    return partial(_lower_as_upstream, written, step) if may_lower else step


def _lower_as_upstream(written: Pass, step: Step, root: IrOperation) -> None:
    """Runs the step of a pass that may lower memrefs."""
    if written.name not in _LOWERINGS:
        _refuse_hidden_lowering(written, root)
        step(root)
        return
    scopes = [root]
    if written.name in _ON_KERNELS:
        _refuse_narrow_reductions(root)
        scopes = all_ops(root, ["gpu.module"])
    accesses = [op for scope in scopes for op in all_ops(scope, narrow.SCALAR_ACCESSES)]
    is_widened = narrow.widen_narrow_accesses(accesses)
    step(root)
    if is_widened:  # The user's pipeline may not expect casts that mlir-opt would not leave.
        narrow.bypass_byte_views(all_ops(root, [narrow.CAST]))
        run_passes(root, "reconcile-unrealized-casts")


def _refuse_narrow_reductions(root: IrOperation) -> None:
    """The pass makes loads and stores for these itself."""
    for op in all_ops(root, ["gpu.all_reduce"]):
        if narrow.is_narrow(op.result.type):
            message = f"this build of MLIR cannot lower a gpu.all_reduce of {op.result.type}"
            raise refusal(op, message, "reduce a wider integer, or run this step with mlir-opt")


def _refuse_hidden_lowering(written: Pass, root: IrOperation) -> None:
    for op in all_ops(root, holders_first=True):
        for type_ in filter(narrow.is_narrow_memref, (operand.type for operand in op.operands)):
            message = f"inside {written.name}, this build of MLIR would lower {type_} wrongly"
            raise refusal(op, message, "make the lowering to LLVM a step of the pipeline itself")
