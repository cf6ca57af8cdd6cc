"""Spells the types and ops that many shapes share."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

Lines: TypeAlias = Iterator[str]

LENGTH = 64
VECTOR = f"tensor<{LENGTH}xf32>"
DYNAMIC = "tensor<?xf32>"
MEMORY = f"memref<{LENGTH}xf32>"
PARAMETERS = f"%t0: {VECTOR}, %i: index, %x: f32, %c: i1"
ARGUMENT_TYPES = f"({VECTOR}, index, f32, i1)"
BOUNDS = ("%c0 = arith.constant 0 : index", "%c1 = arith.constant 1 : index")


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


def multiply(result: str, left: str, right: str, type_: str = VECTOR) -> str:
    return f"{result} = arith.mulf {left}, {right} : {type_}"


def splats(count: int, name: str = "%b") -> Lines:
    return (f"{name}{n} = tensor.splat %x : {VECTOR}" for n in range(count))


def accumulate(n: int) -> str:
    """Step n of the sum %x + %e0 + %e1 + ..., which gives %s{n + 1}."""
    return add(f"%s{n + 1}", f"%s{n}" if n else "%x", f"%e{n}")


def sum_elements(count: int, name: str = "%b") -> Lines:
    """Adds one element of each tensor to %x, which gives %s{count}."""
    for n in range(count):
        yield extract(f"%e{n}", f"{name}{n}")
        yield accumulate(n)


def return_sum(count: int, name: str = "%b") -> Lines:
    yield from sum_elements(count, name)
    yield f"return %s{count} : f32"


def listed(pattern: str, count: int) -> str:
    """`listed("%t{}", 2)` is "%t0, %t1"."""
    return ", ".join(pattern.format(n) for n in range(count))
