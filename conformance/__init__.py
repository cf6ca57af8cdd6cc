"""Compares insitu with upstream MLIR on the bufferization tests of LLVM, read where they lie."""
