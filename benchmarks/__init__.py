"""Measures insitu beside upstream MLIR. `python -m benchmarks` lists the benchmarks."""
