"""Counts what a bufferized straight-line function allocates and copies, from its IR alone.

It shares no code with insitu, so it judges insitu's output and upstream's alike.
"""

from dataclasses import dataclass
from math import prod

from mlir import ir
from mlir.dialects import linalg

_ALLOCATIONS = {"memref.alloc", "memref.alloca", "bufferization.clone"}
COPIES = {"memref.copy", "linalg.copy", "bufferization.clone"}


@dataclass
class Footprint:
    """The byte counts leave out buffers of dynamic size; `is_static` says that there are none."""

    allocations: int = 0
    bytes_allocated: int = 0
    copies: int = 0
    """Counts a linalg op that only moves each element to the same index, too."""
    bytes_copied: int = 0
    data_bytes_copied: int = 0
    """Leaves out copies of a buffer that holds only a fill's value, which a fill could replace."""
    peak_bytes: int = 0
    is_static: bool = True


def measure(text: str) -> Footprint:
    """The footprint of a module's only function. Results and stack buffers stay live to the end."""
    with ir.Context():
        module = ir.Module.parse(text)
        (function,) = (op for op in module.body if op.operation.name == "func.func")
        (block,) = function.regions[0]
        walk = _Walk()
        for op in block:
            walk.visit(op.operation)
        return walk.footprint


def parameter_bytes(text: str, mark: str) -> int:
    """Of the static arguments with this attribute, in a module's only function."""
    with ir.Context():
        module = ir.Module.parse(text)
        (function,) = (op for op in module.body if op.operation.name == "func.func")
        marked = zip(function.arguments, function.arg_attrs, strict=True)
        return sum(_static_bytes(argument) for argument, marks in marked if mark in marks)


def _static_bytes(memref: ir.Value) -> int:
    shaped = ir.MemRefType(memref.type)
    element = shaped.element_type
    bits = 64 if isinstance(element, ir.IndexType) else element.width
    return int(prod(shaped.shape) * -(-bits // 8))


class _Walk:
    def __init__(self) -> None:
        self.footprint = Footprint()
        self._viewed: dict[ir.Value, ir.Value] = {}
        self._live: dict[ir.Value, int] = {}
        self._filled: set[ir.Value] = set()

    def visit(self, op: ir.Operation) -> None:
        if op.name in _ALLOCATIONS:
            self._allocate(op.result)
        elif op.name == "memref.dealloc":
            del self._live[self._buffer(op.operands[0])]
        elif op.name == "memref.store":
            self._filled.discard(self._buffer(op.operands[1]))
        elif op.regions and not op.name.startswith("linalg."):
            _require_no_traffic_inside(op)
        elif op.results and _is_memref(op.results[0]) and op.operands:
            self._viewed[op.results[0]] = self._buffer(op.operands[0])

        if op.name in COPIES:
            self._copy(op.operands[0], op.result if op.results else op.operands[1])
        elif op.name.startswith("linalg."):
            self._visit_linalg(op)

    def _visit_linalg(self, op: ir.Operation) -> None:
        output = op.operands[len(op.operands) - 1]
        source = _value_passed_through(op)
        if source is not None and not _is_memref(source):
            self._fill(output)
        elif source is not None and _is_indexed_like_output(op, source):
            self._copy(source, output)
        else:
            self._filled.discard(self._buffer(output))

    def _allocate(self, buffer: ir.Value) -> None:
        self._live[buffer] = self._bytes(buffer)
        self.footprint.allocations += 1
        self.footprint.bytes_allocated += self._live[buffer]
        self.footprint.peak_bytes = max(self.footprint.peak_bytes, sum(self._live.values()))

    def _fill(self, target: ir.Value) -> None:
        buffer = self._buffer(target)
        if self._bytes(target) == self._bytes(buffer):
            self._filled.add(buffer)
        else:
            self._filled.discard(buffer)

    def _copy(self, source: ir.Value, target: ir.Value) -> None:
        self.footprint.copies += 1
        self.footprint.bytes_copied += self._bytes(target)
        if self._buffer(source) not in self._filled:
            self.footprint.data_bytes_copied += self._bytes(target)
        self._filled.discard(self._buffer(target))

    def _buffer(self, memref: ir.Value) -> ir.Value:
        return self._viewed.get(memref, memref)

    def _bytes(self, memref: ir.Value) -> int:
        if not ir.MemRefType(memref.type).has_static_shape:
            self.footprint.is_static = False
            return 0
        return _static_bytes(memref)


def _is_memref(value: ir.Value) -> bool:
    return isinstance(value.type, ir.MemRefType)


def _value_passed_through(op: ir.Operation) -> ir.Value | None:
    """The operand or outer scalar that a linalg op yields, if its body does nothing else."""
    if not op.regions:
        return None
    body = op.regions[0].blocks[0]
    if len(body.operations) != 1 or len(body.operations[0].operands) != 1:
        return None
    yielded = body.operations[0].operands[0]
    operands = dict(zip(body.arguments, op.operands, strict=False))
    return operands.get(yielded, yielded)


def _is_indexed_like_output(op: ir.Operation, source: ir.Value) -> bool:
    maps = list(linalg.get_indexing_maps(op))
    inputs = list(op.operands)[:-1]
    return source in inputs and maps[inputs.index(source)] == maps[-1]


def _require_no_traffic_inside(op: ir.Operation) -> None:
    pending = [op]
    for each in pending:
        if each.name in _ALLOCATIONS | COPIES | {"memref.dealloc"}:
            raise ValueError(f"not straight-line code: {each.name} inside {op.name}")
        pending += [
            inner.operation for region in each.regions for block in region for inner in block
        ]
