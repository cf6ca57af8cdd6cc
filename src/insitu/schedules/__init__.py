"""Runs passes by name and transform schedules, with insitu in the place of MLIR's bufferization."""
