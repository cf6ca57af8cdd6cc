"""What a memref evaluates to: a NumPy view of mutable cells, so that views alias as they do in MLIR.

A cell is *lent* while its contents are unspecified: a writable tensor lies in it and may have been
updated, or another parallel iteration owns it. Whether two memrefs alias can depend on the run, so
a program that reads such a cell is found by evaluating it, and is thrown away.
"""

from dataclasses import dataclass

import numpy as np

from .program import dense
from .values import Memref

CELL = np.dtype([("number", np.int32), ("loans", np.int32)])


class UnspecifiedRead(Exception):
    """The program has no single right result."""


def allocate(contents):
    cells = np.zeros(np.shape(contents), CELL)
    write(cells, contents)
    return cells


def element(cells, indices):
    return cells[(*indices, ...)]


def read(cells):
    if cells["loans"].any():
        raise UnspecifiedRead
    return cells["number"].copy()


def write(cells, contents):
    cells["number"] = contents


def lend(cells, count=1):
    cells["loans"] += count


def specified(cells):
    """The contents, with the lent cells masked."""
    return np.ma.array(cells["number"].copy(), mask=cells["loans"] > 0)


@dataclass(eq=False)
class MemrefGlobal:
    name: str
    type: Memref
    initial: np.ndarray

    def start(self):
        return allocate(self.initial)

    def __str__(self):
        constant = "constant " * (not self.type.mutable)
        return (
            f'memref.global "private" {constant}@{self.name} : {self.type} = {dense(self.initial)}'
        )
