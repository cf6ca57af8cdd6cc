"""The memory for the out params and workspaces of a compiled function.

The user may pass any of them, and it is then checked. The rest are made for the one call.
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
from insitu.runtime.marked_signature import MarkedSignature
from insitu.runtime.signature import Array, Parameter
from insitu.support.bindings import IrOperation
from insitu.support.conventions import (
    RESULT_SIZES,
    SIZE_OF,
    SMALL_WORKSPACE,
    WORKSPACE_SIZE,
    WRONG_OUT_PARAM,
)
from insitu.support.editing import signature_marks
from insitu.support.errors import InsituError, Note

Shape = tuple[int, ...]
_OUT_ALIGNMENT = 64  # as for a result that the program allocates


class Companion(NamedTuple):
    """A generated function that computes the dynamic sizes of another's results or workspaces."""

    call: Callable[..., Any]
    inputs: list[Shape]  # for each argument: the argument that it stands for, and any dimension

    def sizes(self, values: Sequence[Any]) -> list[int]:
        given = (np.shape(values[n])[dim[0]] if dim else values[n] for n, *dim in self.inputs)
        sizes = self.call(*given)
        return list(sizes) if isinstance(sizes, tuple) else [sizes]


def companion_names(func: IrOperation) -> dict[str, str]:
    """The function's companions, by the mark that names each."""
    marks = (mark for mark in (WORKSPACE_SIZE, RESULT_SIZES) if mark in func.attributes)
    return {mark: str(getattr(func.attributes[mark], "value", "")) for mark in marks}


def companion_inputs(func: IrOperation) -> list[Shape]:
    return [tuple(each[SIZE_OF]) for each in signature_marks(func, "arg_attrs") if SIZE_OF in each]


class CallMemory:
    """Makes the added buffers of one call. A checking heap poisons and guards them."""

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


class CallerBuffers:
    """Sizes, makes and checks the out params and workspaces of one function.

    `values` are always the arguments of a call, and results are numbered as they were on tensors.
    """

    def __init__(self, marked: MarkedSignature) -> None:
        self._marked, self._name = marked, marked.name
        self.companions: dict[str, Companion] = {}  # by the mark that names each

    def _error(self, message: str, note: str) -> InsituError:
        return InsituError(message, self._marked.place, [Note(note)])

    def _sizes(self, mark: str, values: Sequence[Any], count: int) -> list[int]:
        sizes = self.companions[mark].sizes(values) if mark in self.companions else []
        if len(sizes) != count:
            raise self._marked.bad_marks(f"{mark} must name a function that gives {count} sizes")
        return sizes

    def workspace_sizes(self, values: Sequence[Any]) -> list[int]:
        sizes = [(parameter.shape or ())[0] for parameter, _ in self._marked.workspaces]
        static = [size for size in sizes if size is not None]
        return static if static == sizes else self._sizes(WORKSPACE_SIZE, values, len(sizes))

    def out_shapes(self, values: Sequence[Any]) -> dict[int, Shape]:
        """By result. The companion also gives the sizes of donated results, which are skipped."""
        is_dynamic = any(None in (out.shape or ()) for out in self._marked.outs.values())
        asked = self._marked.dropped if is_dynamic else self._marked.outs
        shapes = {index: asked[index].shape or () for index in sorted(asked)}
        count = sum(shape.count(None) for shape in shapes.values())
        sizes = iter(self._sizes(RESULT_SIZES, values, count) if is_dynamic else ())
        known = {
            index: tuple(next(sizes) if size is None else size for size in shape)
            for index, shape in shapes.items()
        }
        return {index: known[index] for index in self._marked.outs}

    def new_workspaces(self, values: Sequence[Any], memory: CallMemory) -> list[Array]:
        pairs = zip(self._marked.workspaces, self.workspace_sizes(values), strict=True)
        return [self._new((size,), each, alignment, memory) for (each, alignment), size in pairs]

    def _new(self, shape: Shape, parameter: Parameter, alignment: int, memory: CallMemory) -> Array:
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
        memory: CallMemory,
    ) -> list[Array]:
        """An array for each added parameter: the caller's own where it gave one that will do."""
        shapes = self.out_shapes(values) if len(outs) < len(self._marked.outs) else {}
        given = [] if workspace is None else self._own_workspaces(workspace)
        if outs or given:
            self._require_apart([*arguments.values()], [*outs.values(), *given])
        arrays = []
        for index, parameter in self._marked.outs.items():
            own = outs.get(index)
            if own is None or not is_usable_in_place(own, parameter, is_written=True):
                shape = shapes[index] if own is None else own.shape
                own = self._new(shape, parameter, _OUT_ALIGNMENT, memory)
            arrays.append(own)
        return arrays + (given or self.new_workspaces(values, memory))

    def own_outs(self, out: Any) -> dict[int, Array]:
        """The user's `out`, checked and by result. The function asserts dynamic sizes itself."""
        given = out if isinstance(out, tuple | list) else (out,)
        if len(given) != len(self._marked.results):
            message = (
                f"out has {len(given)} items, but @{self._name} has {len(self._marked.results)}"
            )
            raise self._error(f"{message} results", "give an array or None for each result")
        return {n: self._own_out(n, each) for n, each in enumerate(given) if each is not None}

    def _own_out(self, index: int, array: Any) -> Array:
        what = f"result {index} of @{self._name}"
        if index not in self._marked.outs:
            way_out = "give None for a scalar or a donated argument, and compile with out_params"
            raise self._error(f"{what} has no out param", way_out)
        parameter = self._marked.outs[index]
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
        if len(given) != (count := len(self._marked.workspaces)):
            message = f"@{self._name} takes {count} workspace{'s' * (count != 1)}"
            way_out = "with workspace=True, it takes one for each memory space"
            raise self._error(f"{message}, but got {len(given)}", way_out)
        return [
            self._own_workspace(each, *self._marked.workspaces[n]) for n, each in enumerate(given)
        ]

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
        """A new array for each result that has an out param, in the caller's dtype, else None."""
        shapes, outs = self.out_shapes(values), dict[int, Array]()
        for index, parameter in self._marked.outs.items():
            new = self._new(shapes[index], parameter, _OUT_ALIGNMENT, CallMemory(None))
            outs[index] = parameter.element.decode(new)
        return [outs.get(index) for index in range(len(self._marked.results))]


def donated_result(argument: Array, result: Parameter) -> Array:
    """The result that a donated argument holds. Only one of static sizes is ever reshaped."""
    if result.shape is not None and None not in result.shape and result.shape != argument.shape:
        argument = argument.reshape([size or 0 for size in result.shape])
    storage = result.element.storage
    return argument if argument.dtype == storage else argument.view(storage)
