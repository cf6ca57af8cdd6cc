"""Runs MLIR's verifier, and turns its first complaint into a refusal."""

import re
from typing import Any

from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.editing import all_ops, children_of, symbol_name
from insitu.support.errors import InsituError, Note, place_of

_MISSING_GLOBAL = r"(?s).*? op '(.*)' does not reference a valid global memref"


def verify_op(root: IrOperation) -> None:
    """Raises MLIR's error, but not for a global that only an unregistered op hides from view.

        memref.global @g
        "my.function"() ({ memref.get_global @g })    // MLIR does not find @g

    MLIR looks for no symbol outside such an op, since that may be a symbol table of its own.
    """
    try:
        root.verify()
    except bindings_of(root).MLIRError as error:
        missing = re.fullmatch(_MISSING_GLOBAL, error.error_diagnostics[0].message)
        if not missing or missing[1] not in map(symbol_name, all_ops(root, ["memref.global"])):
            raise
        for op in children_of(root):  # Verifying these skips the root's lookup of symbols.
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
