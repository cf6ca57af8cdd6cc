"""Checks what the plan states about single values, each statement from those just before it."""

from insitu.check.cells import Cells, is_recomputed
from insitu.check.faults import fault
from insitu.program.nodes import Function, Operand, Origin, Value
from insitu.support.errors import Note


def check_known_contents(function: Function) -> None:
    """Nothing is copied for an empty tensor or a fill, so each must really be one."""
    for value in function.values:
        if value.ir is None or not (value.undefined or value.fill):
            continue
        before = _same_elements_as(value)
        if value.undefined and not (before and all(other.undefined for other in before)):
            raise fault("this tensor is taken to be empty, but it has contents", value.place)
        fill = value.fill
        if fill and fill.op is not value.op and [other.fill for other in before] != [fill]:
            raise fault("this tensor is taken to be a fill, but it is not", value.place)
    for op in function.ops:
        if op.elided and not op.model.pure:
            raise fault(f"'{op.name}' is left out, but it may have effects", op.place)
        if op.as_view and op.permutes is None:
            raise fault(f"'{op.name}' is made a view, but it computes something", op.place)
        for operand in op.operands:
            if is_recomputed(operand) and not op.elided:
                fill = operand.named.fill
                if fill is None or fill.known_from > op.start:
                    message = f"an operand of '{op.name}' is recomputed, but is no fill known here"
                    raise fault(message, op.place)


def _same_elements_as(value: Value) -> list[Value]:
    if value.origin is Origin.PHI:
        return [operand.named for operand in value.incoming]
    source = value.source
    return [source.named] if source and not (source.writes or source.on_memref) else []


def check_buffers(function: Function, cells: Cells) -> None:
    """The rewrite goes by each node's `buffer`, so that must follow from the decisions."""
    for node, cell in cells.of.items():
        is_new = isinstance(node, Operand) and not (node.in_place or node.unbufferized)
        if node.buffer is not cell.buffer or (is_new and node.buffer.site is not node):
            place = node.op.place if isinstance(node, Operand) else node.place
            raise fault("a tensor is not in the buffer that the plan names for it", place)
    for phi in function.values:
        if phi.origin is Origin.PHI:
            keeps_buffer = phi.buffer.value is not phi
            keeps_location = phi.location.root.value is not phi
            for operand in phi.incoming:
                if (keeps_buffer and operand.buffer is not phi.buffer) or (
                    keeps_location and operand.location is not phi.location
                ):
                    raise fault(
                        f"'{operand.op.name}' passes other memory than its target is said to keep",
                        operand.op.place,
                        Note("this is the target", phi.place),
                    )
