"""In-place bufferization of MLIR tensor programs. docs/api.md describes each name."""

from insitu.analysis.extensions import Extension
from insitu.api.custom_ops import model
from insitu.api.steps import analyze, bufferize, rewrite
from insitu.calls.summaries import FunctionSummaries
from insitu.dialects.common import retype
from insitu.integration.numpy_calls import compile
from insitu.integration.pass_manager import add_to
from insitu.plan.result import Plan
from insitu.program.models import overwrite, read, update, view
from insitu.support.errors import InsituError
from insitu.support.hooks import Hooks
from insitu.support.torch_dialects import load_tm_tensor

__all__ = [
    "Extension",
    "FunctionSummaries",
    "Hooks",
    "InsituError",
    "Plan",
    "add_to",
    "analyze",
    "bufferize",
    "compile",
    "load_tm_tensor",
    "model",
    "overwrite",
    "read",
    "retype",
    "rewrite",
    "update",
    "view",
]
