"""Random, always-valid tensor programs with results from NumPy. Start at `generator`."""
