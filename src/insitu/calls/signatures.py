"""Settles the layouts of each function's parameters, before any body is analysed.

Invariant: a signature never changes within a plan, so callers and callee can each rely on it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from insitu.calls.heuristics import constants_to_copy, needed_by_callers
from insitu.calls.passed_layouts import Copied, passed_layouts
from insitu.program.nodes import Function, Operand, Origin, Value
from insitu.program.types import BufferType, TensorType
from insitu.support.options import Options


class Signature(NamedTuple):
    layouts: dict[int, BufferType]  # by the number of each tensor parameter
    read_only: Sequence[Value]  # the arguments that callers keep
    spare: Sequence[Value]  # those that no caller would have to copy if they were written
    copied: Sequence[Operand]  # the constants that it copies before it returns them
    guessed: Sequence[Value]  # the arguments whose strides come from `passed_layouts`


def boundary_layout(type_: TensorType, options: Options) -> BufferType:
    """The layout of a parameter or result that is fixed by convention."""
    if type_.is_hooked and type_.shape is not None:
        return type_.fresh
    if options.function_boundary_type_conversion not in ("auto", "identity-layout-map"):
        return type_.plain.any_layout(type_.shape)
    is_trusted = type_.shape is not None or options.convention.is_self_contained
    return type_.plain if is_trusted else type_.plain.any_layout(None)


def choose_signatures(
    functions: list[Function], options: Options, copies: Copied
) -> dict[Function, Signature]:
    def foreign(function: Function, value: Value) -> BufferType:
        if value.origin is not Origin.ARGUMENT:
            return value.type.plain
        requested = function.parameters[value.index].requested_layout
        return requested or boundary_layout(value.type, options)

    needed, constants = needed_by_callers(functions, options), constants_to_copy(functions, options)
    is_tailored = (
        options.convention.tailors_private_functions and not options.names_identity_layouts
    )
    strided = passed_layouts(functions, foreign, copies) if is_tailored else {}
    signatures = {}
    for function in functions:
        layouts = {
            index: parameter.requested_layout or boundary_layout(parameter.type, options)
            for index, parameter in function.parameters.items()
        }
        read_only, spare, guessed = [], [], []
        for argument in function.blocks[0].arguments if layouts and function.blocks else ():
            if argument in strided:
                layouts[argument.index] = strided[argument]
                guessed.append(argument)
            if not function.is_writable(argument.index, donate=options.donate):
                read_only.append(argument)
            elif not function.address_taken and (function, argument.index) not in needed:
                spare.append(argument)
        copied = [o for op in function.returns if constants for o in op.operands if o in constants]
        lists = (tuple(read_only), tuple(spare), tuple(copied), tuple(guessed))
        signatures[function] = Signature(layouts, *lists)
    return signatures
