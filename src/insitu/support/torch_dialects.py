"""Loads torch-mlir's `tm_tensor` dialect, which its bindings have no call to register."""

from typing import Any

from insitu.support.bindings import bindings_of
from insitu.support.editing import run_passes


def load_tm_tensor(context: Any) -> bool:
    """Whether these bindings have the dialect. The context must hold no op of it yet.

    Running a pass loads the dialects that it builds ops of, even on an empty module.
    """
    try:
        bindings_of(context, "_mlir_libs._torchMlir")  # registers its passes
    except ImportError:
        return False
    empty = bindings_of(context).Module.parse("", context)
    run_passes(empty.operation, "func.func(convert-torch-to-tmtensor)")
    return True
