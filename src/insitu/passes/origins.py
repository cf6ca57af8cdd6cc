"""Where each memref that a function returns may come from, read from the bufferized IR alone.

A memref is followed back through casts, views, control flow and calls. Any other op is an origin
of unknown kind, and any other use may keep the memref for ever.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from insitu.program.models import REGISTRY, is_function, is_return_like, traits_of
from insitu.program.side_effects import Role
from insitu.read.callees import callee_name
from insitu.support.bindings import IrOperation, IrValue, items
from insitu.support.editing import (
    all_ops,
    children_of,
    entry_of,
    has_body,
    is_memref,
    listed_integers,
    producer_of,
    symbol_name,
)
from insitu.support.graphs import closure

# These tables are narrower than the roles in `program.side_effects`: a memory_space_cast, say, is
# not followed. What they leave out gets the safe answer.
_CASTS = {"memref.cast", "memref.assume_alignment"}
_VIEWS = {
    *("memref.subview", "memref.view", "memref.reinterpret_cast", "memref.transpose"),
    *("memref.expand_shape", "memref.collapse_shape", "memref.reshape"),
    "memref.extract_strided_metadata",
}
_BRANCHES = {"cf.br", "cf.cond_br", "cf.switch"}
_YIELDS = {
    "scf.yield",
    "scf.condition",
    "affine.yield",
    "shape.assuming_yield",
    "memref.alloca_scope.return",
}
_PASSES_BUFFERS_ON = (Role.CALL, Role.CONTROL, Role.TERMINATE, Role.UNKNOWN)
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
    """Whether a view lies on the way, so that the memref may be only a part of `value`."""


_Result = tuple[IrOperation, int]  # a function, and the index of one of its results
_KIND_BY_ROLE = {
    Role.ALLOCATE: Kind.ALLOCATION,
    Role.REALLOCATE: Kind.ALLOCATION,
    Role.CALL: Kind.EXTERNAL,
    Role.GLOBAL: Kind.GLOBAL,
}


class Origins:
    def __init__(self, module: IrOperation):
        self.parameters: dict[IrValue, int] = {}  # the index of each function's argument
        self._sources: dict[IrValue, list[IrValue]] = defaultdict(list)  # within a function
        self._views: set[IrValue] = set()
        self._calls: dict[IrValue, _Result] = {}  # for a call's result, the callee's
        self._returned: dict[_Result, list[IrValue]] = defaultdict(list)
        self._passed: dict[IrValue, list[IrValue]] = defaultdict(list)  # to each argument
        self._kept: set[IrValue] = set()  # by an op that may hold on to them
        self._summaries: dict[_Result, set[Origin]] = defaultdict(set)
        functions = filter(is_function, children_of(module))
        self._functions = {symbol_name(op): op for op in functions if has_body(op)}
        for function in self._functions.values():
            self.parameters |= {value: i for i, value in enumerate(entry_of(function).arguments)}
            for op in all_ops(function):
                self._read_op(op, function)
        self._kept = closure(self._kept, self._flowing_into)
        self._summarize()

    def of_result(self, function: IrOperation, index: int) -> set[Origin]:
        """The origins of one result of a function.

        A stack slot may meet the result in a loop, but a valid program never returns it, so it is
        left out.
        """
        found = self._summaries[function, index]
        return {origin for origin in found if not _is_on_stack(origin.value)} or found

    def _read_op(self, op: IrOperation, function: IrOperation) -> None:
        name, operands = op.name, list(op.operands)
        if is_return_like(name) and op.parent == function:
            for index, operand in _memrefs(operands):
                self._returned[function, index].append(operand)
        elif traits_of(name).callee:
            self._read_call(op, operands)
        elif flows := list(_flows(op, operands)):
            for targets, sources in flows:
                for index, target in _memrefs(targets):
                    self._sources[target].append(sources[index])
            if name in _VIEWS:
                self._views.add(op.results[0])
        elif self._may_keep(op):
            kept = operands[:1] if name in _STORES else operands
            self._kept.update(operand for _, operand in _memrefs(kept))

    def _may_keep(self, op: IrOperation) -> bool:
        """Whether the op may hold on to a memref operand, as a store of its address would."""
        name = op.name
        if name in _KEEP_NOTHING or name.startswith(("linalg.", "vector.")):
            return False
        if name == "memref.extract_aligned_pointer_as_index":
            return any(use.owner.name != "arith.cmpi" for use in op.result.uses)
        # An op that has a model only borrows its buffers, unless it hands them on.
        has_model = REGISTRY.find(name) is not None and not name.startswith("bufferization.")
        has_model &= traits_of(name).side_effects.role not in _PASSES_BUFFERS_ON
        given = [*op.results, *(argument for taken in _entries(op) for argument in taken)]
        return not has_model or bool(_memrefs(given))

    def _read_call(self, call: IrOperation, operands: list[IrValue]) -> None:
        callee = self._functions.get(callee_name(call, traits_of(call.name).callee))
        if callee is not None:
            parameters = entry_of(callee).arguments
            for index, operand in _memrefs(operands):
                self._passed[parameters[index]].append(operand)
            for index, result in _memrefs(call.results):
                self._calls[result] = callee, index
        elif (ties := traits_of(call.name).ties) and ties in call.attributes:
            listed = listed_integers(call.attributes[ties]) or ()
            for result, tie in zip(call.results, listed, strict=False):
                if 0 <= tie < len(operands):  # It has that memory, perhaps in another shape.
                    self._sources[result].append(operands[tie])
                    self._views.add(result)

    def _flowing_into(self, value: IrValue) -> list[IrValue]:
        returned = self._returned[self._calls[value]] if value in self._calls else []
        return [*self._sources.get(value, ()), *self._passed.get(value, ()), *returned]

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
                call = value.owner.operation
                consulted.append(self._calls[value])
                for inner in self._summaries[self._calls[value]]:
                    viewed = is_viewed or inner.is_viewed
                    if inner.kind is Kind.ARGUMENT:
                        pending.append((call.operands[self.parameters[inner.value]], viewed))
                    else:
                        origins.add(Origin(inner.kind, inner.value, call, viewed))
            else:
                origins.add(Origin(self._kind_of(value), value, None, is_viewed))
        return origins, consulted

    def _kind_of(self, value: IrValue) -> Kind:
        if (op := producer_of(value)) is None:
            return Kind.ARGUMENT if value in self.parameters else Kind.UNKNOWN
        kind = _KIND_BY_ROLE.get(traits_of(op.name).side_effects.role, Kind.UNKNOWN)
        return Kind.UNKNOWN if value in self._kept and kind is not Kind.GLOBAL else kind


def _flows(op: IrOperation, operands: list[IrValue]) -> Iterator[tuple[Any, list[IrValue]]]:
    """Lists of values, each with the operands that the op passes to them."""
    name = op.name
    if name in _CASTS or name in _VIEWS:
        yield [op.results[0]], operands
    elif name == "arith.select":
        yield [op.result, op.result], operands[1:]
    elif name in _BRANCHES or (_is_users_control(op) and len(op.successors)):
        arguments = [argument for block in op.successors for argument in block.arguments]
        yield arguments, operands[len(operands) - len(arguments) :]
    elif _is_users_control(op):
        yield from _declared_flows(op, operands)
    elif is_return_like(name) and _is_users_control(op.parent):
        yield from _declared_flows(op.parent, operands)
    elif name == "scf.while":
        yield entry_of(op).arguments, operands
    elif name in ("scf.for", "affine.for"):
        inits = operands[len(operands) - len(op.results) :]
        yield op.results, inits
        yield entry_of(op).arguments[1:], inits
    elif name in _YIELDS and _is_control_flow(parent := op.parent):
        if name == "scf.condition":
            yield parent.results, operands[1:]
            yield entry_of(parent, 1).arguments, operands[1:]
        elif parent.name == "scf.while":
            yield entry_of(parent).arguments, operands
        else:
            yield parent.results, operands
            if parent.name in ("scf.for", "affine.for"):
                yield entry_of(parent).arguments[1:], operands


def _is_on_stack(value: IrValue) -> bool:
    op = producer_of(value)
    return op is not None and traits_of(op.name).side_effects.role is Role.STACK


def _is_users_control(op: IrOperation) -> bool:
    return op.name in REGISTRY.users_names and _is_control_flow(op)


def _declared_flows(op: IrOperation, passed: list[IrValue]) -> Iterator[tuple[Any, list[IrValue]]]:
    """Passed values come last, and may arrive in any region of a user's op or in its results."""
    for targets in (list(op.results), *_entries(op)):
        pairs = zip(reversed(targets), reversed(passed), strict=False)
        yield from (([target], [source]) for target, source in pairs if target.type == source.type)


def _entries(op: IrOperation) -> list[list[IrValue]]:
    """The arguments of each region that has a block."""
    return [list(region.blocks[0].arguments) for region in items(op.regions) if len(region.blocks)]


def _is_control_flow(op: IrOperation) -> bool:
    return traits_of(op.name).side_effects.role is Role.CONTROL or op.name == "memref.alloca_scope"


def _memrefs(values: Iterable[IrValue]) -> list[tuple[int, IrValue]]:
    return [(index, value) for index, value in enumerate(values) if is_memref(value.type)]
