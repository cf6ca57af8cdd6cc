"""Finds values that can share a buffer although the program does not ask for that."""
