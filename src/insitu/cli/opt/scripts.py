"""Looks into transform scripts, which run passes out of the driver's reach."""

from collections.abc import Collection

from insitu.support.bindings import IrOperation
from insitu.support.editing import all_ops

_APPLIES_PASS = "transform.apply_registered_pass"


def uses_in_scripts(
    root: IrOperation, passes: Collection[str], transforms: Collection[str]
) -> list[tuple[str, IrOperation]]:
    """The ops that are one of these transforms or apply one of these passes, each with its name."""
    found = []
    for op in all_ops(root, {_APPLIES_PASS, *transforms}):
        if op.name != _APPLIES_PASS:
            found.append((op.name, op))
        elif (name := op.attributes["pass_name"].value) in passes:
            found.append((name, op))
    return found
