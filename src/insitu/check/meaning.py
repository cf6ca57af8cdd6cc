"""Checks that the plan drops nothing that an op says beside its values.

Invariant: an op with a user's attribute runs, and a result is in its encoding's memory space.
"""

from insitu.check.faults import fault, fault_of
from insitu.check.replay import Replay
from insitu.program.nodes import Op, Value


def check_meaning(replay: Replay) -> None:
    edits = replay.edits
    repeated = {fill.splat.op for fill in edits.fills.values()}
    for op in (*edits.views, *edits.skipped, *edits.omitted):
        if op not in repeated and (mark := _mark_on(op)):
            raise fault_of(op, f"is left out, and its '{mark}' with it")
    for op in replay.flow.ops:
        if any(_is_in_wrong_space(result, replay) for result in op.results):
            message = f"the result of '{op.name}' is not in the memory space of its encoding"
            raise fault(message, op.place)


def _mark_on(op: Op) -> str | None:
    """No attribute of an op's own has a dialect's prefix, but for one that caches."""
    names = [] if op.ir is None else list(op.ir.attributes)
    marks = (n for n in names if n == "library_call" or ("." in n and "memoized" not in n))
    return next(marks, None)


def _is_in_wrong_space(result: Value, replay: Replay) -> bool:
    """Only the first such value counts: the input may itself put a tensor in another space."""

    def is_as_encoded(value: Value) -> bool:
        return replay.plan.types[value].space == value.type.plain.space

    source, wanted = replay.flow.source[result], result.type.plain.space
    if source is None or is_as_encoded(result) or source.on_memref or source in replay.flow.demand:
        return False
    before = source.value
    if before.ir is None:
        return wanted is not None and (source.like is None or is_as_encoded(source.like))
    return is_as_encoded(before) and (wanted is not None or before.type.plain.space is not None)
