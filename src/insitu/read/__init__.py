"""Reads MLIR into the nodes of `insitu.program`. It changes no IR."""
