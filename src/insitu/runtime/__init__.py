"""JITs a bufferized module and calls it on NumPy arrays. Only this package imports NumPy."""
