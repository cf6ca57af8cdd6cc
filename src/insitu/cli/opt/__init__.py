"""`insitu-opt`: mlir-opt's command line, with insitu doing the bufferization."""

from insitu.cli.opt.command import main, run

__all__ = ["main", "run"]
