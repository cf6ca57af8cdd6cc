"""Finds where a plan has not borne out the layouts that were foreseen for private functions.

    %w = tensor.extract_slice %t[60, 0] [4, 16] [1, 1]    // strided<[64, 1], offset: 3840>
    call @update(%w)                                      // is copied, if %t is still needed

A copy in that layout would take as much memory as %t. So @update should take a plain buffer too.
"""

from insitu.plan.result import Plan
from insitu.program.nodes import Value
from insitu.program.strides import with_room_for
from insitu.program.types import BufferType


def wider_arguments(plan: Plan) -> dict[Value, BufferType]:
    """The arguments that lack room for what some call has to pass, each with a layout that has."""
    signatures, wider = plan.interfaces.signatures, dict[Value, BufferType]()
    guessed = {(f, each.index): each for f in signatures for each in signatures[f].guessed}
    for function, planned in plan.functions.items():
        for operand in (operand for call in function.calls for operand in call.operands):
            callee = function.callee(operand.op)
            argument = guessed.get((callee, operand.index)) if callee else None
            if argument is None or operand not in planned.edits.allocs:
                continue
            layout, plain = planned.demands[operand], argument.type.plain
            given = planned.types.get(operand.value, plain)
            is_misfit = given.fits(plain.any_layout(plain.shape)) and not given.fits(layout)
            joined = with_room_for(wider.get(argument, layout), given if is_misfit else plain)
            if joined != layout:
                wider[argument] = joined
    return wider
