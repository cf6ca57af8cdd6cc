"""What is known of each value's contents, and whether anyone reads them."""

from insitu.program.nodes import HIDDEN, Contents, Function, Operand, Origin, Reason, Value
from insitu.support.options import Options


def trace_contents(function: Function) -> None:
    """Views of an empty tensor are empty, and views of a fill are fills."""
    for value in function.values:
        source = value.source
        if source is None:
            if value.origin is Origin.PHI:  # A back edge's value is not marked yet, so no loop is.
                value.undefined = all(operand.value.undefined for operand in value.incoming)
            continue
        before = source.value
        if not source.writes and not source.on_memref:
            value.undefined = before.undefined
            value.fill = None if value.type.shape is None else before.fill
        if value.sizes is None and value.view is None and source.index != HIDDEN:
            value.sizes = before.sizes


def trace_reads(function: Function) -> None:
    """A use by a view or an edge counts as a read if what it leads to is read."""
    pending = [operand for op in function.ops for operand in op.operands if operand.reads]
    while pending:
        operand = pending.pop()
        operand.needed = True
        value = operand.value
        if value.is_read:
            continue
        value.is_read = True
        if value.source is not None:
            if not value.source.writes:
                pending.append(value.source)
        elif value.incoming:
            pending += [arriving for arriving in value.incoming if _can_arrive(arriving, value)]


def _can_arrive(operand: Operand, phi: Value) -> bool:
    return operand.op.may_skip or operand.op is not phi.op


def leave_place(operand: Operand, reason: Reason | None, options: Options) -> None:
    """Gives an operand a new buffer. That is safe whatever else has been decided."""
    operand.in_place = False
    if operand.original is None:
        operand.reason = reason
        operand.contents = _contents(operand, options)
    elif operand.needed:  # It was to use a fill that planning made ahead of time.
        operand.contents = Contents.RECOMPUTE


def _contents(operand: Operand, options: Options) -> Contents:
    if operand.unbufferized or (operand.value.ir is None and not operand.on_memref):
        return Contents.NONE
    if options.private_copies:
        return Contents.COPY
    if not operand.needed or operand.value.undefined:
        return Contents.NONE
    if not options.recompute_fills:
        return Contents.COPY
    if operand.passes and not operand.targets[0].is_read:
        return Contents.NONE
    return Contents.COPY if operand.value.fill is None else Contents.RECOMPUTE
