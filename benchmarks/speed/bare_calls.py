"""Prints the CPU seconds that any bufferizer on these bindings spends in them, with no planning.

    python benchmarks/speed/bare_calls.py INPUT BUFFERIZED

It must start, parse, look once at each op, create the ops that only the output has, erase those
that only the input has, and print. Finding attributes and operands for the new ops is not counted.
"""

import gc
import os
import sys
from collections import Counter
from collections.abc import Callable
from time import process_time
from typing import Any

from mlir import ir

from insitu.support.bindings import items, ops_in


def read(op: Any, found: list[Any]) -> list[Any]:
    """Asks for the name, the operands, the types of the results and the regions of each op."""
    for region in items(op.regions):
        for block in items(region.blocks):
            [argument.type for argument in block.arguments]
            for inner in ops_in(block):
                found.append(inner)
                inner.name, list(inner.operands), [result.type for result in inner.results]
                if len(inner.regions):
                    read(inner, found)
    return found


def only_in(ops: list[Any], others: list[Any]) -> list[Any]:
    """An op can be given other types, but no other name or number of results."""
    spare = Counter((op.name, len(op.results)) for op in others)
    unmatched = []
    for op in ops:
        kind = op.name, len(op.results)
        spare[kind] -= 1
        if spare[kind] < 0:
            unmatched.append(op)
    return unmatched


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    started = process_time()
    result = action()
    return process_time() - started, result


def create_and_erase(ops: list[Any]) -> tuple[float, float]:
    """The seconds to make an op like each, with empty regions, and then to erase those."""
    recipes = [
        (
            op,
            (op.name, [result.type for result in op.results], list(op.operands)),
            (dict(op.attributes.items()), items(op.successors), len(op.regions), op.location),
        )
        for op in ops
    ]
    create, point = ir.Operation.create, ir.InsertionPoint
    creating, made = timed(lambda: [create(*a, *b, point(op)) for op, a, b in recipes])
    return creating, timed(lambda: [op.erase() for op in made])[0]


def main() -> None:
    gc.disable()
    sys.setrecursionlimit(10_000)
    with ir.Context() as context:
        context.enable_multithreading(False)
        given = ir.Module.parseFile(sys.argv[1])
        old = read(given.operation, [])
        seconds = process_time()
        output = ir.Module.parseFile(sys.argv[2])
        new = read(output.operation, [])
        seconds += create_and_erase(only_in(new, old))[0] + create_and_erase(only_in(old, new))[1]
        seconds += timed(lambda: output.operation.print(file=os.devnull, assume_verified=True))[0]
    print(f"{seconds:.3f}", file=sys.stderr, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
