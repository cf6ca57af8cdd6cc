"""Reads a user's MLIR file, so that every location and every error names that file."""

from insitu.source.reading import Input, Source, keep_until_exit, load, parse, read_input

__all__ = ["Input", "Source", "keep_until_exit", "load", "parse", "read_input"]
