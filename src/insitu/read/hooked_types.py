"""Asks the user's hook for the buffer type of a tensor type, and refuses an answer that is none.

Invariant: a memref type that passes has the tensor's shape and elements.
"""

from collections.abc import Callable
from typing import Any

from insitu.program.nodes import Op
from insitu.program.side_effects import Role
from insitu.program.traits import Scalar
from insitu.support.bindings import IrType, bindings_of
from insitu.support.blame import blame
from insitu.support.editing import is_memref
from insitu.support.errors import InsituError, Note


def is_of_a_dialect(type_: IrType) -> bool:
    return str(type_).startswith("!")


def ask_buffer_type(hook: Callable[[IrType], Any], type_: IrType) -> IrType | None:
    """A memref type or a dialect's type. None if the hook has nothing to say."""
    ir = bindings_of(type_)
    try:
        with type_.context, ir.Location.unknown():
            answer = hook(type_)
    except Exception as error:
        raise blame(f"the buffer_type hook, given {type_},", error, None) from error
    if answer is None or answer is NotImplemented:
        return None
    if not isinstance(answer, ir.Type):
        raise bad_answer(type_, repr(answer), "is no MLIR type")
    answer = answer.maybe_downcast()
    if answer.context != type_.context:
        raise bad_answer(type_, answer, "belongs to another context")
    if not is_memref(answer):
        if answer == type_ or not is_of_a_dialect(answer):
            raise bad_answer(type_, answer, "is no buffer type")
    elif not is_of_a_dialect(type_) and _elements(answer) != _elements(type_):
        raise bad_answer(type_, answer, "has another shape or element type")
    return answer


def _elements(shaped: IrType) -> tuple[object, IrType]:
    return shaped.shape if shaped.has_rank else None, shaped.element_type


def bad_answer(type_: IrType, answer: object, problem: str) -> InsituError:
    way_out = "return a memref type for the same elements, a dialect's own buffer type, or None"
    message = f"the buffer_type hook maps {type_} to {answer}, which {problem}"
    return InsituError(message, notes=[Note(way_out)])


def can_take_its_types(op: Op) -> bool:
    """Whether the op's model can handle any of the user's own types that the op has.

    The built-in models know nothing of such a type, so they can only pass it on.
    """
    traits = op.model.traits
    passes_on = traits.steers or traits.at_boundary or traits.side_effects.role is Role.CONTROL
    if op.model.is_users or passes_on or traits.computes is Scalar.SELECT:
        return True
    values = (*op.results, *(operand.value for operand in op.operands))
    return not any(value.type.is_users for value in values)
