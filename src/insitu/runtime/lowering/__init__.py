"""Lowers a bufferized module to the LLVM dialect. `to_llvm` lists the steps in their order."""
