"""In-place bufferization of MLIR tensor programs."""

from insitu.analysis.extensions import Extension
from insitu.api import analyze, bufferize, rewrite
from insitu.errors import InsituError
from insitu.plan import Plan
from insitu.rewriting.hooks import Hooks

__all__ = ["Extension", "Hooks", "InsituError", "Plan", "analyze", "bufferize", "rewrite"]
