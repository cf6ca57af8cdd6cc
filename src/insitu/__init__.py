"""In-place bufferization of MLIR tensor programs."""
