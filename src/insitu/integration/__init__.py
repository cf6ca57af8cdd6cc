"""The ways in from other tools: NumPy, pass managers and xDSL."""
