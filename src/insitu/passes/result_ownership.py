"""What out params must respect in a program that frees its own buffers.

There a caller frees a result only if the callee handed over a fresh buffer. Such a result can
become a parameter with no change to the caller's frees, if the callee frees what it copied from:

    %r = memref.alloc()                 %r = memref.alloc()
    ...                          =>     ...
    return %r                           memref.copy %r, %out
                                        memref.dealloc %r

A result that the caller only borrows would need a copy and a buffer that nothing frees, so it
stays a result, or is dropped if the caller has it already.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from insitu.passes.function_types import Function, casts_to
from insitu.passes.origins import Kind, Origin, Origins
from insitu.support.bindings import IrOperation, IrType, IrValue
from insitu.support.conventions import DONATED, WORKSPACE
from insitu.support.editing import all_ops, producer_of, signature_marks
from insitu.support.errors import refusal
from insitu.support.op_builder import NOT_EQUAL, before

_POINTER = "memref.extract_aligned_pointer_as_index"
_FRESH = {Kind.ALLOCATION, Kind.EXTERNAL}


class Release(NamedTuple):
    """A callee frees a result once it is copied, unless at run time it is one of these buffers."""

    arguments: Sequence[int] = ()
    globals: Sequence[IrOperation] = ()
    may_equal: Sequence[int] = ()  # other results, by number


@dataclass(slots=True)
class Handover:
    """The fate of a function's memref results. Those that it does not name stay results."""

    copied: list[int] = field(default_factory=list)  # These become out params.
    released: dict[int, Release] = field(default_factory=dict)  # those that the callee then frees
    dropped: dict[int, int] = field(default_factory=dict)  # each with the argument that it is


def places_frees(module: IrOperation) -> bool:
    """Whether the module shows any sign of freeing its own buffers."""
    for op in all_ops(module, ("memref.dealloc", "func.func", "memref.global")):
        if op.name == "memref.dealloc":
            if "bufferization.manual_deallocation" not in op.attributes:
                return True
        elif (
            WORKSPACE in op.attributes
            or any(DONATED in marks for marks in signature_marks(op, "res_attrs"))
            or any(WORKSPACE in marks for marks in signature_marks(op, "arg_attrs"))
        ):
            return True
    return False


def plan_handover(
    origins: Origins, function: Function, results: list[int], is_called: bool
) -> Handover:
    """Decides for each of `results`, which are the function's ranked memrefs."""
    all_results = range(len(function.result_types))
    found = {index: origins.of_result(function.op, index) for index in all_results}
    fresh = {index: _fresh_buffers(found[index]) for index in all_results}
    holders = Counter(buffer for buffers in fresh.values() for buffer in buffers)
    handover = Handover()
    for index in results:
        kinds = {origin.kind for origin in found[index]}
        is_shared = any(holders[buffer] > 1 for buffer in fresh[index])
        if function.is_private or DONATED in function.result_marks[index]:
            argument = _same_argument(function, found[index], function.result_types[index])
            if argument is not None:
                handover.dropped[index] = argument
            elif kinds <= {Kind.ALLOCATION} and not is_shared:
                handover.copied.append(index)
                handover.released[index] = Release()
        elif fresh[index] or Kind.UNKNOWN in kinds:
            # A public function that allocates a result hands over a fresh buffer on every path.
            may_equal = [
                i for i in all_results if is_shared and i != index and fresh[i] & fresh[index]
            ]
            _require_known(function, index, kinds, may_equal)
            handover.copied.append(index)
            handover.released[index] = _release(origins, found[index], may_equal)
        elif not is_called:
            handover.copied.append(index)
    return handover


def release(function: Function, return_op: IrOperation, handover: Handover, index: int) -> None:
    """Frees a result before the return. Of several that are one buffer, the first does."""
    plan, buffer = handover.released[index], return_op.operands[index]
    b = before(return_op)
    others = [function.arguments[argument] for argument in plan.arguments]
    others += [op.clone(b.ip).result for op in plan.globals]
    others += [
        return_op.operands[i] for i in plan.may_equal if i < index or i not in handover.released
    ]
    for other in others:  # Each nests a further scf.if around the free.
        b.load_dialects("arith", "scf")
        pointers = [b.value(_POINTER, b.index_type, memref) for memref in (buffer, other)]
        b.enter(b.create("scf.if", [b.compare(NOT_EQUAL, *pointers)], regions=2))
    b.create("memref.dealloc", [buffer])


def _fresh_buffers(origins: set[Origin]) -> set[tuple[IrValue, IrOperation | None]]:
    return {(origin.value, origin.call) for origin in origins if origin.kind in _FRESH}


def _same_argument(function: Function, found: set[Origin], type_: IrType) -> int | None:
    """The argument that a result of these origins always is, whole and castable to its type."""
    if len(found) == 1:
        (origin,) = found
        if origin.kind is Kind.ARGUMENT and not origin.is_viewed and casts_to(origin.value, type_):
            return function.argument_index(origin.value)
    return None


def _release(origins: Origins, found: set[Origin], may_equal: list[int]) -> Release:
    arguments = {origins.parameters[each.value] for each in found if each.kind is Kind.ARGUMENT}
    getters = [each.value.owner.operation for each in found if each.kind is Kind.GLOBAL]
    globals_ = {op.attributes["name"].value: op for op in getters}
    return Release(sorted(arguments), [globals_[name] for name in sorted(globals_)], may_equal)


def _require_known(function: Function, index: int, kinds: set[Kind], may_equal: list[int]) -> None:
    """Refuses a result if we cannot tell at run time which buffer it is.

    Results that may be one buffer are compared by pointer, but a memref.view has its own pointer.
    """
    returned = [op.operands[i] for op in function.returns for i in (index, *may_equal)]
    producers = filter(None, (producer_of(value) for value in returned))
    if Kind.UNKNOWN in kinds or (may_equal and any(op.name == "memref.view" for op in producers)):
        raise refusal(
            function.op,
            f"cannot tell who frees result {index} of this function, to make it an out param",
            "leave out modify-public-functions, or give deallocate=false to free nothing",
        )
