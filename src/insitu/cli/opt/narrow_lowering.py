"""Makes the patched MLIR lower memrefs of narrow integers to LLVM as mlir-opt does."""

from insitu.cli.opt.own_passes import Step
from insitu.cli.opt.scripts import uses_in_scripts
from insitu.cli.opt.syntax import Pass, passes_in_options
from insitu.runtime.narrow_integers import (
    SCALAR_ACCESSES,
    bypass_byte_views,
    is_narrow,
    is_narrow_memref,
    widen_narrow_accesses,
)
from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.editing import all_ops, ops_by_name
from insitu.support.errors import InsituError, Note, place_of

_ON_KERNELS = ("convert-gpu-to-nvvm", "convert-gpu-to-rocdl")
# Every pass that holds the patterns for memref.load and memref.store.
_LOWERINGS = (
    *("finalize-memref-to-llvm", "convert-to-llvm", "convert-openmp-to-llvm"),
    *("gpu-to-llvm", "lower-host-to-llvm", *_ON_KERNELS),
)
LOWERING_PIPELINES = ("gpu-lower-to-nvvm-pipeline", "gpu-lower-to-xevm-pipeline")
"""These make loads before they lower them, so their passes must run one by one."""

_ANY_LOWERING = (*_LOWERINGS, *LOWERING_PIPELINES)
_LOWERING_TRANSFORM = "transform.apply_conversion_patterns.dialect_to_llvm"


def may_lower_memrefs(written: Pass) -> bool:
    """Whether the pass needs `lowering_as_upstream`."""
    names = {written.name, *passes_in_options(written)}
    return written.name == "transform-interpreter" or not names.isdisjoint(_ANY_LOWERING)


def lowering_as_upstream(written: Pass, step: Step) -> Step:
    def run(root: IrOperation) -> None:
        if written.name in _LOWERINGS:
            _lower(written.name, root, step)
        else:
            _refuse_hidden_lowering(written, root)
            step(root)

    return run


def _lower(name: str, root: IrOperation, step: Step) -> None:
    scopes = all_ops(root, ["gpu.module"]) if name in _ON_KERNELS else [root]
    if name in _ON_KERNELS:
        _refuse_narrow_reductions(root)
    accesses = [op for scope in scopes for op in all_ops(scope, SCALAR_ACCESSES)]
    is_widened = widen_narrow_accesses(accesses)
    step(root)
    if is_widened:  # The user's pipeline may not expect casts that mlir-opt would not leave.
        bypass_byte_views(all_ops(root, ["builtin.unrealized_conversion_cast"]))
        manager = bindings_of(root, "passmanager").PassManager
        manager.parse("any(reconcile-unrealized-casts)", root.context).run(root)


def _refuse_narrow_reductions(root: IrOperation) -> None:
    """The pass makes loads and stores for these itself."""
    for op in all_ops(root, ["gpu.all_reduce"]):
        if is_narrow(op.result.type):
            raise InsituError(
                f"this build of MLIR cannot lower a gpu.all_reduce of {op.result.type}",
                place_of(op.location),
                [Note("reduce a wider integer, or run this step with mlir-opt")],
            )


def _refuse_hidden_lowering(written: Pass, root: IrOperation) -> None:
    if written.name == "transform-interpreter" and not any(
        name != _LOWERING_TRANSFORM or op.attributes["dialect_name"].value == "memref"
        for name, op in uses_in_scripts(root, _ANY_LOWERING, [_LOWERING_TRANSFORM])
    ):
        return
    for ops in ops_by_name(root).values():
        for op in ops:
            for type_ in filter(is_narrow_memref, (operand.type for operand in op.operands)):
                raise InsituError(
                    f"inside {written.name}, this build of MLIR would lower {type_} wrongly",
                    place_of(op.location),
                    [Note("make the lowering to LLVM a step of the pipeline itself")],
                )
