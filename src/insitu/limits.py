"""The sizes past which insitu refuses a program."""

MAX_NESTING = 1000
"""Regions inside one another. MLIR's parser overflows its stack at about three times as many."""
