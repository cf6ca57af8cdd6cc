"""In-place bufferization of MLIR tensor programs. docs/api.md describes each name."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from insitu.analysis.extensions import Extension
from insitu.api.custom_ops import model
from insitu.api.steps import analyze, bufferize, rewrite
from insitu.calls.summaries import FunctionSummaries
from insitu.dialects.common import retype
from insitu.dialects.control_like import branch_like, loop_like, return_like
from insitu.dialects.function_like import call_like, function_like, module_like
from insitu.fitting.entry import fit
from insitu.integration.numpy_calls import compile
from insitu.integration.pass_manager import add_to
from insitu.plan.result import Plan
from insitu.program.models import overwrite, read, update, view
from insitu.schedules.applying import apply_schedule
from insitu.support.errors import InsituError
from insitu.support.hooks import Hooks, register_hooks
from insitu.support.torch_dialects import load_tm_tensor

__all__ = [
    "Extension",
    "FunctionSummaries",
    "Hooks",
    "InsituError",
    "Plan",
    "add_to",
    "analyze",
    "apply_schedule",
    "branch_like",
    "bufferize",
    "call_like",
    "compile",
    "fit",
    "function_like",
    "load_tm_tensor",
    "loop_like",
    "model",
    "module_like",
    "overwrite",
    "read",
    "register_hooks",
    "return_like",
    "retype",
    "rewrite",
    "update",
    "view",
]

if TYPE_CHECKING:
    import insitu.passes as passes  # noqa: F401
else:

    def __getattr__(name: str) -> ModuleType:
        """`insitu.passes` is imported on first use, since most programs never need it."""
        if name != "passes":
            raise AttributeError(f"module 'insitu' has no attribute '{name}'")
        return import_module("insitu.passes")
