"""insitu as a pass in MLIR's PassManager.

A refusal becomes an MLIR diagnostic and a failed pass. No exception leaves the pass.
"""

from typing import Any

from insitu.api.keywords import options_of
from insitu.api.steps import bufferize
from insitu.rewriting.apply import EMITTED_DIALECTS
from insitu.support.bindings import IrLocation, IrOperation, bindings_of
from insitu.support.errors import InsituError, Note, format_diagnostic

# The bindings cannot ask whether a dialect is loaded, but only then are its ops registered.
_AN_OP_OF = {
    "arith": "constant",
    "bufferization": "to_tensor",
    "cf": "br",
    "linalg": "fill",
    "math": "exp",
    "memref": "alloc",
    "scf": "if",
}
# Buffers on the stack and assertions that trap need the llvm dialect, which a pass may not load.
_WITHOUT_LLVM = {"stack_limit": 0, "print_assertions": True}


def add_to(pass_manager: Any, **options: Any) -> None:
    """Appends a pass that bufferizes as `insitu.bufferize` does with these options."""
    if not any(cls.__name__ == "PassManager" for cls in type(pass_manager).__mro__):
        raise InsituError(f"expected an MLIR PassManager, got {type(pass_manager).__name__}")
    options_of(options)  # A wrong one is refused now, not in mid-pipeline.

    def run(op: IrOperation, this_pass: Any) -> None:
        try:
            _require_dialects(op.context)
            has_llvm = op.context.is_registered_operation("llvm.intr.stacksave")
            bufferize(op, **(options if has_llvm else options | _WITHOUT_LLVM))
        except BaseException as error:  # It cannot travel through MLIR's C++ frames.
            emit_error(error, op.location)
            this_pass.signal_pass_failure()

    pass_manager.add(run, "InsituBufferize", "insitu-bufferize", "Bufferize with insitu")


def _require_dialects(context: Any) -> None:
    for dialect in EMITTED_DIALECTS:
        if not context.is_registered_operation(f"{dialect}.{_AN_OP_OF[dialect]}"):
            raise InsituError(
                f"the {dialect} dialect is not loaded, and MLIR forbids a pass to load it",
                notes=[Note("call context.load_all_available_dialects() before the pipeline runs")],
            )


def emit_error(error: BaseException, location: IrLocation) -> None:
    """Gives the error to MLIR's handlers, at `location` if it has no place of its own."""
    if not isinstance(error, InsituError):
        error = InsituError(f"insitu stopped with {error!r}")
    if error.place is not None:
        location = bindings_of(location).Location.file(*error.place, location.context)
    notes = [format_diagnostic("note", *note) for note in error.notes]
    location.emit_error("\n".join([error.message, *notes]))
