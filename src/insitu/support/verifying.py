"""Runs MLIR's verifier."""

from typing import Any

from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.editing import all_ops, children_of
from insitu.support.errors import InsituError, Note, place_of


def verify_op(root: IrOperation) -> None:
    """Raises MLIR's error, but not for a global that only an unregistered op hides from view.

    MLIR looks for no symbol outside such an op, since that may be a symbol table of its own.
    """
    try:
        root.verify()
    except bindings_of(root).MLIRError as error:
        name, _, problem = error.error_diagnostics[0].message.rpartition("' does not reference")
        named = (op.attributes["sym_name"].value for op in all_ops(root, ["memref.global"]))
        if problem != " a valid global memref" or name.partition(" op '")[2] not in named:
            raise
        for op in children_of(root):  # Only a symbol table looks up the symbols in it.
            verify_op(op)


def require_valid(root: IrOperation, way_out: str, prefix: str = "") -> None:
    """Refuses IR that does not verify, with the first of MLIR's complaints."""
    try:
        verify_op(root)
    except bindings_of(root).MLIRError as error:
        first, notes = error.error_diagnostics[0], [Note(way_out)]
        raise InsituError(prefix + first.message, place_of(first.location), notes) from None


def without_warnings(context: Any) -> Any:
    """A context manager that drops MLIR's warnings, for IR that is a copy or our own."""
    return context.attach_diagnostic_handler(lambda said: said.severity.name == "WARNING")
