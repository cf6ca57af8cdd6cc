"""The sizes past which insitu refuses a program."""

MAX_NESTING = 1000
"""Regions inside one another. MLIR's parser overflows its stack at about three times as many."""

TOO_DEEP = f"regions are nested more than {MAX_NESTING} deep"
FLATTEN = "flatten the program, for example by moving inner regions into functions"
