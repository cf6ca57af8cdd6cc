"""Bufferization across calls: signatures, summaries, and the order of functions."""
