"""Spells the types and ops that many shapes share."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

Lines: TypeAlias = Iterator[str]

LENGTH = 64
VECTOR = f"tensor<{LENGTH}xf32>"
PARAMETERS = f"%t0: {VECTOR}, %i: index, %x: f32, %c: i1"
ARGUMENT_TYPES = f"({VECTOR}, index, f32, i1)"


def function(
    body: Iterable[str], parameters: str = PARAMETERS, results: str = VECTOR, name: str = "@main"
) -> Lines:
    yield f"func.func {name}({parameters}) -> ({results}) {{"
    yield from body
    yield "}"


def insert(result: str, scalar: str, tensor: str) -> str:
    return f"{result} = tensor.insert {scalar} into {tensor}[%i] : {VECTOR}"


def extract(result: str, tensor: str) -> str:
    return f"{result} = tensor.extract {tensor}[%i] : {VECTOR}"


def add(result: str, left: str, right: str) -> str:
    return f"{result} = arith.addf {left}, {right} : f32"


def listed(pattern: str, count: int) -> str:
    """`listed("%t{}", 2)` is "%t0, %t1"."""
    return ", ".join(pattern.format(n) for n in range(count))
