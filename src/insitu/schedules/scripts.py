"""Finds the passes that one of MLIR's passes would run out of the driver's reach.

A pass may name others in its options, as `inline{default-pipeline=cse}` does, and the
`transform-interpreter` runs those that a script in the module names.
"""

import re
from collections.abc import Collection

from insitu.schedules.syntax import Pass
from insitu.support.bindings import IrOperation
from insitu.support.editing import all_ops

INTERPRETER = "transform-interpreter"
_APPLIES_PASS = "transform.apply_registered_pass"


def named_in_options(written: Pass, passes: Collection[str]) -> list[str]:
    return [word for word in re.findall(r"[\w./-]+", written.options) if word in passes]


def may_run(written: Pass, passes: Collection[str]) -> bool:
    """Whether the pass is one of these, or may run one."""
    return written.name in (INTERPRETER, *passes) or bool(named_in_options(written, passes))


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
