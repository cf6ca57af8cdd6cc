"""The out params and workspaces of one compiled function, and the memory for them.

The marks in its signature tell which parameters those are, and which result each one holds
(docs/deploying.md). So Python calls it with the arguments that it had on tensors.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from insitu.runtime.arguments import (
    MismatchError,
    checked_array,
    is_usable_in_place,
    laid_out,
    overlapping,
)
from insitu.runtime.heap import Block, CheckingHeap
from insitu.runtime.signature import Array, Parameter, describe
from insitu.support.bindings import IrOperation
from insitu.support.conventions import (
    OUT_PARAM,
    RESULT,
    RESULT_SIZES,
    RESULT_TYPE,
    SIZE_OF,
    SMALL_WORKSPACE,
    WORKSPACE,
    WORKSPACE_SIZE,
    WRONG_OUT_PARAM,
)
from insitu.support.editing import signature_marks
from insitu.support.errors import InsituError, Note, place_of

Shape = tuple[int, ...]
_OUT_ALIGNMENT = 64  # as for a result that the program allocates


class Companion(NamedTuple):
    """A function that gives sizes."""

    call: Callable[..., Any]
    inputs: list[Shape]  # for each argument: the argument that it stands for, and any dimension

    def sizes(self, values: Sequence[Any]) -> list[int]:
        given = (np.shape(values[n])[dim[0]] if dim else values[n] for n, *dim in self.inputs)
        sizes = self.call(*given)
        return list(sizes) if isinstance(sizes, tuple) else [sizes]


def companion_names(func: IrOperation) -> dict[str, str]:
    """By mark."""
    marks = (mark for mark in (WORKSPACE_SIZE, RESULT_SIZES) if mark in func.attributes)
    return {mark: str(getattr(func.attributes[mark], "value", "")) for mark in marks}


def companion_inputs(func: IrOperation) -> list[Shape]:
    return [tuple(each[SIZE_OF]) for each in signature_marks(func, "arg_attrs") if SIZE_OF in each]


def _is_provided(marks: Mapping[str, Any]) -> bool:
    """Upstream's mark alone does not say which result it is, so that stays an argument."""
    return WORKSPACE in marks or (OUT_PARAM in marks and RESULT in marks)


class Provisions:
    """Results are numbered as they were on tensors, and parameters as they are now."""

    def __init__(
        self,
        name: str,
        func: IrOperation,
        parameters: Sequence[Parameter],
        returned: Sequence[Parameter],
    ) -> None:
        self._name, self._place = name, place_of(func.location)
        self.companions: dict[str, Companion] = {}  # by mark, set once they are compiled
        self.outs: dict[int, Parameter] = {}  # by result
        self.held: dict[int, int] = {}  # from a result to the donated argument that it is
        self._workspaces: list[tuple[Parameter, int]] = []  # each with its alignment
        self._dropped: dict[int, Parameter] = {}  # the results of both kinds
        marks = signature_marks(func, "arg_attrs", len(parameters))
        for number, (parameter, own) in enumerate(zip(parameters, marks, strict=True)):
            self._read(number, parameter, own)
        # A later pass may have added arguments after them.
        self.start = next((n for n, own in enumerate(marks) if _is_provided(own)), len(marks))
        end = self.start + len(self.outs) + len(self._workspaces)
        kinds = [WORKSPACE in own for own in marks[self.start : end] if _is_provided(own)]
        if kinds != [False] * len(self.outs) + [True] * len(self._workspaces):
            raise self._bad_marks("its out params must stand together, and then its workspaces")
        self.parameters = parameters[self.start : end]
        self.arguments = (*parameters[: self.start], *parameters[end:])
        # Or it may have taken results away, so a number may lie past the last.
        results = list(returned)
        places = {}
        for number in sorted(self._dropped):
            places[number] = min(number, len(results))
            results.insert(number, self._dropped[number])
        self.results = tuple(results)
        self.outs = {places[number]: out for number, out in self.outs.items()}
        self.held = {places[number]: argument for number, argument in self.held.items()}
        self._dropped = {place: results[place] for place in places.values()}
        self.returned = [index for index in range(len(results)) if index not in self._dropped]

    def _read(self, number: int, parameter: Parameter, marks: Mapping[str, Any]) -> None:
        key = WORKSPACE if WORKSPACE in marks else RESULT
        if key not in marks:
            return
        value = getattr(marks[key], "value", None)
        is_number = isinstance(value, int) and value >= (key == WORKSPACE)
        if not (is_number and parameter.is_array) or (key == RESULT and value in self._dropped):
            raise self._bad_marks(f"argument {number} cannot have {key} = {marks[key]}")
        assert isinstance(value, int)
        if key == WORKSPACE:
            if len(parameter.shape or ()) != 1 or parameter.element.bits != 8:
                raise self._bad_marks(f"argument {number} is no row of bytes")
            self._workspaces.append((parameter, value))
        elif OUT_PARAM in marks:
            self.outs[value] = self._dropped[value] = parameter
        else:
            result = describe(marks[RESULT_TYPE].value) if RESULT_TYPE in marks else parameter
            if result is None:
                raise MismatchError(f"result {value} is {marks[RESULT_TYPE]}")
            self.held[value], self._dropped[value] = number, result

    def _bad_marks(self, problem: str) -> InsituError:
        way_out = Note("docs/deploying.md describes them")
        message = f"the marks of @{self._name} are wrong: {problem}"
        return InsituError(message, self._place, [way_out])

    def _error(self, message: str, note: str) -> InsituError:
        return InsituError(message, self._place, [Note(note)])

    def _sizes(self, mark: str, values: Sequence[Any], count: int) -> list[int]:
        sizes = self.companions[mark].sizes(values) if mark in self.companions else []
        if len(sizes) != count:
            raise self._bad_marks(f"{mark} must name a function that gives {count} sizes")
        return sizes

    def workspace_sizes(self, values: Sequence[Any]) -> list[int]:
        sizes = [(parameter.shape or ())[0] for parameter, _ in self._workspaces]
        static = [size for size in sizes if size is not None]
        return static if static == sizes else self._sizes(WORKSPACE_SIZE, values, len(sizes))

    def out_shapes(self, values: Sequence[Any]) -> dict[int, Shape]:
        """The companion gives the dynamic sizes of the donated results too."""
        is_dynamic = any(None in (out.shape or ()) for out in self.outs.values())
        asked = self._dropped if is_dynamic else self.outs
        shapes = {index: asked[index].shape or () for index in sorted(asked)}
        count = sum(shape.count(None) for shape in shapes.values())
        sizes = iter(self._sizes(RESULT_SIZES, values, count) if is_dynamic else ())
        known = {
            index: tuple(next(sizes) if size is None else size for size in shape)
            for index, shape in shapes.items()
        }
        return {index: known[index] for index in self.outs}

    def new_workspaces(self, values: Sequence[Any], memory: "Memory") -> list[Array]:
        pairs = zip(self._workspaces, self.workspace_sizes(values), strict=True)
        return [self._new((size,), each, alignment, memory) for (each, alignment), size in pairs]

    def _new(self, shape: Shape, parameter: Parameter, alignment: int, memory: "Memory") -> Array:
        try:
            return laid_out(shape, parameter, partial(memory.take, alignment))
        except (MemoryError, OverflowError, ValueError):
            message = f"@{self._name} asks for a {parameter.mlir_type} of sizes {list(shape)}"
            raise self._error(f"{message}, which cannot be made", "check the arguments") from None

    def provide(
        self,
        values: Sequence[Any],
        arguments: Mapping[int, Array],
        outs: Mapping[int, Array],
        workspace: Any,
        memory: "Memory",
    ) -> list[Array]:
        """An array for each of `parameters`: the caller's own where it gave one that will do."""
        shapes = self.out_shapes(values) if len(outs) < len(self.outs) else {}
        given = [] if workspace is None else self._own_workspaces(workspace)
        if outs or given:
            self._require_apart([*arguments.values()], [*outs.values(), *given])
        arrays = []
        for index, parameter in self.outs.items():
            own = outs.get(index)
            if own is None or not is_usable_in_place(own, parameter, is_written=True):
                shape = shapes[index] if own is None else own.shape
                own = self._new(shape, parameter, _OUT_ALIGNMENT, memory)
            arrays.append(own)
        return arrays + (given or self.new_workspaces(values, memory))

    def own_outs(self, out: Any) -> dict[int, Array]:
        """By result. Their dynamic sizes are left to the function's own assertion."""
        given = out if isinstance(out, tuple | list) else (out,)
        if len(given) != len(self.results):
            message = f"out has {len(given)} items, but @{self._name} has {len(self.results)}"
            raise self._error(f"{message} results", "give an array or None for each result")
        return {n: self._own_out(n, each) for n, each in enumerate(given) if each is not None}

    def _own_out(self, index: int, array: Any) -> Array:
        what = f"result {index} of @{self._name}"
        if index not in self.outs:
            way_out = "give None for a scalar or a donated argument, and compile with out_params"
            raise self._error(f"{what} has no out param", way_out)
        parameter = self.outs[index]
        note = f"{what} is {parameter.mlir_type}"
        is_array = isinstance(array, np.ndarray) and array.flags.writeable
        if not is_array or array.dtype != parameter.dtype:
            raise self._error(f"out must be a writable array of dtype {parameter.dtype}", note)
        try:
            # Zeros stand in for its elements, which may be anything.
            checked_array(np.broadcast_to(np.zeros((), array.dtype), array.shape), parameter)
        except MismatchError as mismatch:
            raise self._error(WRONG_OUT_PARAM, f"{what} {mismatch}") from None
        return np.asarray(array)

    def _own_workspaces(self, workspace: Any) -> list[Array]:
        given = workspace if isinstance(workspace, tuple | list) else (workspace,)
        if len(given) != (count := len(self._workspaces)):
            message = f"@{self._name} takes {count} workspace{'s' * (count != 1)}"
            way_out = "with workspace=True, it takes one for each memory space"
            raise self._error(f"{message}, but got {len(given)}", way_out)
        return [self._own_workspace(each, *self._workspaces[n]) for n, each in enumerate(given)]

    def _own_workspace(self, given: Any, parameter: Parameter, alignment: int) -> Array:
        way_out = f"make it with the function's new_workspace(), for a {parameter.mlir_type}"
        try:
            array = np.frombuffer(given, np.int8)
        except (TypeError, ValueError, BufferError):
            raise self._error("the workspace must be contiguous memory", way_out) from None
        size = (parameter.shape or ())[0]
        if size is not None and array.size < size:
            raise self._error(SMALL_WORKSPACE, way_out)
        if not array.flags.writeable or (array.size and array.ctypes.data % alignment):
            message = f"the workspace must be writable, and aligned to {alignment} bytes"
            raise self._error(message, way_out)
        return array[:size]

    def _require_apart(self, arguments: list[Array], own: list[Array]) -> None:
        if overlapping(dict(enumerate(own + arguments)), range(len(own))):
            message = f"an out param or workspace of @{self._name} overlaps another argument"
            raise self._error(message, "give each its own memory")

    def new_outs(self, values: Sequence[Any]) -> list[Array | None]:
        """For each result, in the dtype that the caller sees."""
        shapes, outs = self.out_shapes(values), dict[int, Array]()
        for index, parameter in self.outs.items():
            new = self._new(shapes[index], parameter, _OUT_ALIGNMENT, Memory(None))
            outs[index] = parameter.element.decode(new)
        return [outs.get(index) for index in range(len(self.results))]


class Memory:
    """What one call is provided with. A checking heap poisons and guards it."""

    def __init__(self, heap: CheckingHeap | None) -> None:
        self._heap = heap
        self._loans: list[Block] = []

    def take(self, alignment: int, size: int) -> Array:
        if size < 0:
            raise ValueError(size)
        if self._heap is not None:
            self._loans.append(loan := self._heap.lend(size, alignment))
            return np.frombuffer(loan.memory, np.uint8)[loan.start : loan.start + size]
        raw = np.empty(size + alignment, np.uint8)
        start = -raw.ctypes.data % alignment
        return raw[start : start + size]

    def release(self) -> None:
        if self._heap is not None:
            self._heap.take_back(self._loans)


def held_result(argument: Array, result: Parameter) -> Array:
    """The result that a donated argument holds. Only one of static sizes is ever reshaped."""
    if result.shape is not None and None not in result.shape and result.shape != argument.shape:
        argument = argument.reshape([size or 0 for size in result.shape])
    storage = result.element.storage
    return argument if argument.dtype == storage else argument.view(storage)
