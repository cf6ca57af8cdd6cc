"""The memory that a function's callers provide: a buffer for each result, and workspaces.

    func.func @f(%t: tensor<4xf32>) -> tensor<4xf32>
    func.func @f(%t: memref<4xf32>, %out: memref<4xf32>, %workspace: memref<192xi8>)

Invariant: only a function whose every call is rewritten with it, or keeps to the public convention,
takes either. Private ones take them whenever memory is planned, so that no buffer outlives the
function that it was planned in.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from insitu.memory.storage import Source, Storage
from insitu.program.formula_nodes import Size
from insitu.program.models import traits_of
from insitu.program.nodes import Function, Op
from insitu.support.editing import entry_of
from insitu.support.options import Options

Item = TypeVar("Item")
Shape = tuple[Size, ...]
_NONE: Mapping[int, Storage] = {}


class Provisions(NamedTuple):
    outs: Mapping[int, Storage] = _NONE  # by result, which the function then no longer returns
    held: Mapping[int, int] = {}  # likewise: the results that stay in a donated argument
    workspaces: Sequence[Storage] = ()  # one for each memory space, the default space last
    shapes: Mapping[int, Shape] = {}  # of the results whose sizes follow from the arguments'
    allocated: Mapping[int, Storage] = _NONE  # the results that the function allocates on entry
    integers: Mapping[int, Size] = {}  # the integer results that follow from the arguments

    @property
    def delivered(self) -> Mapping[int, Storage]:
        return {**self.outs, **self.allocated}

    @property
    def parameters(self) -> list[Storage]:
        return [*self.outs.values(), *self.workspaces]

    def with_arenas(self, arenas: Sequence[Storage]) -> "Provisions":
        by_space = {each.type.space: each for each in (*self.workspaces, *arenas)}
        lent = [each for each in by_space.values() if each.source is Source.WORKSPACE]
        return self._replace(workspaces=sorted(lent, key=lambda each: each.type.space is None))

    def is_returned(self, result: int) -> bool:
        return result not in self.outs and result not in self.held

    def returned(self, of_each_result: list[Item]) -> list[Item]:
        if not (self.outs or self.held):
            return of_each_result
        return [item for index, item in enumerate(of_each_result) if self.is_returned(index)]


NO_PROVISIONS = Provisions()


class Provided(dict[Function, Provisions]):
    """Those of the functions that are planned so far."""

    def __missing__(self, function: Function) -> Provisions:
        return NO_PROVISIONS

    def at(self, call: Op, caller: Function) -> Provisions:
        callee = caller.callee(call)
        return self[callee] if callee else NO_PROVISIONS

    def result_shapes(self, function: Function) -> Mapping[int, Shape]:
        """An integer's value stands as its one size."""
        provisions = self[function]
        if not provisions.integers:
            return provisions.shapes
        return {**provisions.shapes, **{n: (each,) for n, each in provisions.integers.items()}}


def is_public(function: Function) -> bool:
    """Whether it keeps to the public convention, as one with no body does."""
    return not function.is_private or not function.blocks


def why_fixed(function: Function) -> str | None:
    """Why it can take no more parameters."""
    if not function.converts_signature:
        return "its signature is not converted"
    on_gpu = traits_of(function.ir.name).on_gpu
    if function.is_kernel or (on_gpu and _has_more_arguments(function)):
        return "it is a kernel"
    return "its address is taken" if function.address_taken else None


def _has_more_arguments(function: Function) -> bool:
    return len(entry_of(function.ir).arguments) > len(function.type.inputs)


def arena_source(function: Function, options: Options) -> Source | None:
    """Where its temporaries lie. None if there is nowhere but the heap, which is ruled out."""
    is_fixed = why_fixed(function) is not None
    if not options.workspace:
        is_lent = options.arena and not (is_public(function) or is_fixed or function.recursive)
        return Source.WORKSPACE if is_lent else Source.HEAP
    if is_fixed or function.recursive:
        return None
    is_global = options.workspace == "global" and is_public(function)
    return Source.GLOBAL if is_global else Source.WORKSPACE
