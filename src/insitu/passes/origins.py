"""Where each memref that a function returns may come from, read from the bufferized IR alone.

A memref is followed back through casts, views, control flow and calls. Any other op is an origin
of unknown kind, and any other use may keep the memref for ever.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from insitu.program.models import REGISTRY
from insitu.support.bindings import IrOperation, IrValue, bindings_of
from insitu.support.editing import all_ops, producer_of

_ALLOCATIONS = {"memref.alloc", "memref.realloc", "bufferization.clone"}
_CASTS = {"memref.cast", "memref.assume_alignment"}
_VIEWS = {
    *("memref.subview", "memref.view", "memref.reinterpret_cast", "memref.transpose"),
    *("memref.expand_shape", "memref.collapse_shape", "memref.reshape"),
    "memref.extract_strided_metadata",
}
_BRANCHES = {"cf.br", "cf.cond_br", "cf.switch"}
_REGION_OPS = {
    *("scf.for", "scf.while", "scf.if", "scf.index_switch", "scf.execute_region"),
    *("affine.for", "affine.if", "shape.assuming", "memref.alloca_scope"),
}
_YIELDS = {
    "scf.yield",
    "scf.condition",
    "affine.yield",
    "shape.assuming_yield",
    "memref.alloca_scope.return",
}
_STORES = {"memref.store", "affine.store"}  # They keep only the value that they store.
_KEEP_NOTHING = {
    *("memref.load", "memref.copy", "memref.dim", "memref.rank", "memref.dealloc", "affine.load"),
    *("memref.prefetch", "memref.atomic_rmw", "memref.generic_atomic_rmw"),
    *("affine.vector_load", "affine.vector_store", "gpu.launch_func", "gpu.memcpy", "gpu.memset"),
    *("func.return", "func.call_indirect", "bufferization.clone", "memref.realloc"),
}


class Kind(Enum):
    ALLOCATION = auto()  # made for this call, and kept by nothing else
    EXTERNAL = auto()  # from a function that is out of sight, and fresh only by convention
    ARGUMENT = auto()
    GLOBAL = auto()
    UNKNOWN = auto()


class Origin(NamedTuple):
    kind: Kind
    value: IrValue
    call: IrOperation | None = None
    """The call that it came out of: two calls of one function allocate two buffers."""
    is_viewed: bool = False


_Result = tuple[IrOperation, int]


class Origins:
    def __init__(self, module: IrOperation):
        ir = bindings_of(module)
        self._memref_types = (ir.MemRefType, ir.UnrankedMemRefType)
        self._sources: dict[IrValue, list[IrValue]] = defaultdict(list)
        self._views: set[IrValue] = set()
        self._calls: dict[IrValue, _Result] = {}
        self._returned: dict[_Result, list[IrValue]] = defaultdict(list)
        self._parameters: dict[IrValue, int] = {}
        self._passed: dict[IrValue, list[IrValue]] = defaultdict(list)
        self._kept: set[IrValue] = set()
        self._summaries: dict[_Result, set[Origin]] = defaultdict(set)
        children = [view.operation for view in module.regions[0].blocks[0].operations]
        self._functions = {
            op.attributes["sym_name"].value: op
            for op in children
            if op.name == "func.func" and len(op.regions[0].blocks)
        }
        for function in self._functions.values():
            self._read(function)
        self._spread_keeping()
        self._summarize()

    def of_result(self, function: IrOperation, index: int) -> set[Origin]:
        return self._summaries[function, index]

    def argument_index(self, origin: Origin) -> int:
        return self._parameters[origin.value]

    def _read(self, function: IrOperation) -> None:
        for index, argument in enumerate(function.regions[0].blocks[0].arguments):
            self._parameters[argument] = index
        for op in all_ops(function):
            self._read_op(op, function)

    def _read_op(self, op: IrOperation, function: IrOperation) -> None:
        name, operands = op.name, list(op.operands)
        if name == "func.return" and op.parent == function:
            for index, operand in self._memrefs(operands):
                self._returned[function, index].append(operand)
        elif name == "func.call":
            self._read_call(op, operands)
        elif flows := list(_flows(op, operands)):
            for targets, sources in flows:
                for index, target in self._memrefs(targets):
                    self._sources[target].append(sources[index])
            if name in _VIEWS:
                self._views.add(op.results[0])
        elif self._may_keep(op):
            kept = operands[:1] if name in _STORES else operands
            self._kept.update(operand for _, operand in self._memrefs(kept))

    def _may_keep(self, op: IrOperation) -> bool:
        name = op.name
        if name in _KEEP_NOTHING or name.startswith(("linalg.", "vector.")):
            return False
        # An op that has a model only borrows its buffers, unless it hands them on.
        has_model = REGISTRY.find(name) is not None and not name.startswith("bufferization.")
        return not has_model or bool(len(op.regions) or list(self._memrefs(op.results)))

    def _read_call(self, call: IrOperation, operands: list[IrValue]) -> None:
        callee = self._functions.get(call.attributes["callee"].value)
        if callee is not None:
            parameters = callee.regions[0].blocks[0].arguments
            for index, operand in self._memrefs(operands):
                self._passed[parameters[index]].append(operand)
            for index, result in self._memrefs(call.results):
                self._calls[result] = callee, index

    def _memrefs(self, values: Sequence[IrValue]) -> Iterator[tuple[int, IrValue]]:
        return ((i, v) for i, v in enumerate(values) if isinstance(v.type, self._memref_types))

    def _spread_keeping(self) -> None:
        """Whatever may flow into a kept memref is kept."""
        pending = list(self._kept)
        while pending:
            value = pending.pop()
            sources = [*self._sources.get(value, ()), *self._passed.get(value, ())]
            if value in self._calls:
                sources += self._returned[self._calls[value]]
            pending += set(sources) - self._kept
            self._kept.update(sources)

    def _summarize(self) -> None:
        """Grows the summaries to a fixed point, since functions may be recursive."""
        readers: dict[_Result, dict[_Result, None]] = defaultdict(dict)
        pending = dict.fromkeys(reversed(self._returned))
        while pending:
            result, _ = pending.popitem()
            origins, consulted = self._trace(self._returned[result])
            for other in consulted:
                readers[other][result] = None
            if origins != self._summaries[result]:
                self._summaries[result] = origins
                pending |= readers[result]

    def _trace(self, values: list[IrValue]) -> tuple[set[Origin], list[_Result]]:
        """The origins of the values, and the results of callees on which those depend."""
        origins, consulted, seen = set(), [], set()
        pending = [(value, False) for value in values]
        while pending:
            value, is_viewed = state = pending.pop()
            if state in seen:
                continue
            seen.add(state)
            if value in self._sources:
                pending += [(s, is_viewed or value in self._views) for s in self._sources[value]]
            elif value in self._calls:
                call = producer_of(value)
                assert call is not None
                consulted.append(self._calls[value])
                for inner in self._summaries[self._calls[value]]:
                    viewed = is_viewed or inner.is_viewed
                    if inner.kind is Kind.ARGUMENT:
                        pending.append((call.operands[self.argument_index(inner)], viewed))
                    else:
                        origins.add(Origin(inner.kind, inner.value, call, viewed))
            else:
                origins.add(Origin(self._kind_of(value), value, None, is_viewed))
        return origins, consulted

    def _kind_of(self, value: IrValue) -> Kind:
        if value in self._parameters:
            return Kind.ARGUMENT
        op = producer_of(value)
        if op is not None and op.name == "memref.get_global":
            return Kind.GLOBAL
        if op is None or value in self._kept:
            return Kind.UNKNOWN
        if op.name in ("func.call", "func.call_indirect"):
            return Kind.EXTERNAL
        return Kind.ALLOCATION if op.name in _ALLOCATIONS else Kind.UNKNOWN


def _flows(
    op: IrOperation, operands: list[IrValue]
) -> Iterator[tuple[list[IrValue], list[IrValue]]]:
    """Lists of values, each with the operands that the op passes to them."""
    name = op.name
    if name in _CASTS or name in _VIEWS:
        yield [op.results[0]], operands
    elif name == "arith.select":
        yield [op.result, op.result], operands[1:]
    elif name in _BRANCHES:
        arguments = [argument for block in op.successors for argument in block.arguments]
        yield arguments, operands[len(operands) - len(arguments) :]
    elif name == "scf.while":
        yield _arguments(op, 0), operands
    elif name in ("scf.for", "affine.for"):
        inits = operands[len(operands) - len(op.results) :]
        yield list(op.results), inits
        yield _arguments(op, 0)[1:], inits
    elif name in _YIELDS and (parent := op.parent).name in _REGION_OPS:
        if name == "scf.condition":
            yield list(parent.results), operands[1:]
            yield _arguments(parent, 1), operands[1:]
        elif parent.name == "scf.while":
            yield _arguments(parent, 0), operands
        else:
            yield list(parent.results), operands
            if parent.name in ("scf.for", "affine.for"):
                yield _arguments(parent, 0)[1:], operands


def _arguments(op: IrOperation, region: int) -> list[IrValue]:
    return list(op.regions[region].blocks[0].arguments)
