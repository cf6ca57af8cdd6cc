"""The memory that a model with dynamic sizes takes at run time, beside its peak with no arena.

The full-size weights have no data, so the ops that compute are erased after bufferizing. What is
left runs: every size, assertion, allocation and free.
"""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mlir import ir
from mlir.passmanager import PassManager

import insitu
from benchmarks.inputs import MODELS
from benchmarks.tables import print_header, print_row
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program

Shape = tuple[int, int]  # the batch and the tokens
SHAPES = [(1, 16), (1, 128), (4, 77), (8, 128), (2, 384), (1, 512)]


class Usage(NamedTuple):
    allocations: int
    bytes: int  # the heap's peak, and all that the caller provides


class Tally(CheckingHeap):
    """Only counts. Poisoning each buffer would take most of the time."""

    def __init__(self) -> None:
        super().__init__()
        self.live: dict[int, Any] = {}
        self.usage = Usage(0, 0)

    def allocate(self, size: int, alignment: int = 64) -> int:
        memory = np.empty(size + alignment, np.uint8)
        start = -memory.ctypes.data % alignment
        self.live[address := int(memory.ctypes.data + start)] = memory[start : start + size]
        live = sum(map(len, self.live.values()))
        self.usage = Usage(self.usage.allocations + 1, max(self.usage.bytes, live))
        return address

    def free(self, address: int) -> None:
        del self.live[address]


def skeleton(text: str, **options: Any) -> ir.Module:
    module = ir.Module.parse(text, ir.Context())
    insitu.bufferize(module, verify=True, **options)
    for function in (each for each in module.body if each.operation.name == "func.func"):
        for op in reversed([each.operation for each in function.regions[0].blocks[0]]):
            is_unused = len(op.results) == 1 and not list(op.result.uses)
            if op.name.startswith("linalg.") or (is_unused and op.name != "memref.alloc"):
                op.erase()
    PassManager.parse("builtin.module(symbol-dce)", module.context).run(module.operation)
    for weight in (each for each in module.body if each.operation.name == "memref.global"):
        weight.attributes["initial_value"] = ir.UnitAttr.get(module.context)
    return module


def usages(text: str, shapes: Sequence[Shape], **options: Any) -> list[Usage]:
    heap, found = Tally(), []
    forward = Program(skeleton(text, **options), heap=heap, opt_level=0).forward
    for shape in shapes:
        heap.usage, arguments = Usage(0, 0), [np.ones(shape, np.int64) for _ in range(2)]
        results = sum(each.nbytes for each in forward(*arguments))
        provided = forward.workspace_size(*arguments) if options.get("workspace") else 0
        provided += results if options.get("out_params") else 0
        found.append(Usage(heap.usage.allocations, heap.usage.bytes + provided))
    return found


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.dynamic", description=__doc__)
    parser.add_argument("model", type=Path, nargs="?", default=MODELS / "bert_dynamic.mlir")
    model = parser.parse_args().model
    if not model.is_file():
        parser.error(f"{model} is missing")
    text = model.read_text()
    columns = [
        usages(text, SHAPES, **options)
        for options in ({}, {"arena": True}, {"out_params": True, "workspace": True})
    ]
    print_header(
        model.stem, "input", "peak bytes (allocations)", "`--arena`", "`--out-params --workspace`"
    )
    for (batch, tokens), plain, *planned in zip(SHAPES, *columns, strict=True):
        cells = [f"{each.bytes / plain.bytes:.3f}x ({each.allocations})" for each in planned]
        print_row(f"{batch}x{tokens}", f"{plain.bytes:,} ({plain.allocations})", *cells)


if __name__ == "__main__":
    main()
