"""Applies one op of the transform dialect at a time to a module, through the bindings.

A step that fails or leaves invalid IR is undone. A step replaces ops, so they are found again by
marks, which are unit attributes.
"""

from collections import Counter

from mlir import ir
from mlir.dialects.transform.interpreter import apply_named_sequence
from mlir.passmanager import PassManager

ANY = "!transform.any_op"
_PREFIX = "mark."


def handle_of(name):
    return f'!transform.op<"{name}">'


def transform(text, results, operand=ANY):
    """Names its results `%made`. `results` lists their types, or counts handles to any op."""
    types = [ANY] * results if isinstance(results, int) else results
    return f"%made:{len(types)} = transform.{text} : ({operand}) -> ({', '.join(types)})\n"


def matched(mark, type=ANY):
    """Gives the ops with this mark the handle `%<mark>`."""
    match = f"transform.structured.match attributes {{{_PREFIX}{mark}}} in %root"
    return f"%{mark} = {match} : ({ANY}) -> {type}\n"


def annotated(handle, mark):
    return f'transform.annotate {handle} "{_PREFIX}{mark}" : {ANY}\n'


def named_sequence(name, script):
    """A module with the script, which gets the payload as `%root`."""
    return (
        "module attributes {transform.with_named_sequence} {\n"
        f"transform.named_sequence @{name}(%root: {ANY} {{transform.readonly}}) {{\n"
        f"{script}transform.yield\n}}}}"
    )


def ops_under(root):
    ops = []

    def note(op):
        ops.append(op)
        return ir.WalkResult.ADVANCE

    root.operation.walk(note)
    return ops


class Payload:
    """The module under a schedule. `applied` counts, by name, the steps that changed it."""

    def __init__(self, text):
        self.context = ir.Context()
        self.context.enable_multithreading(False)
        self.module = ir.Module.parse(text, self.context)
        self.applied = Counter()

    def mark(self, op, mark):
        op.attributes[_PREFIX + mark] = ir.UnitAttr.get(self.context)

    def marked(self, mark):
        return [op for op in ops_under(self.module) if _PREFIX + mark in op.attributes]

    def unmark(self, start=""):
        for op in ops_under(self.module):
            for name in [name for name in op.attributes if name.startswith(_PREFIX + start)]:
                del op.attributes[name]

    def each(self, accepts):
        """Yields the accepted ops, marked `op`. Consumers come first, to take producers along."""
        ops = [op for op in ops_under(self.module) if accepts(op)]
        for number, op in enumerate(ops):
            self.mark(op, f"turn{number}")
        for number in reversed(range(len(ops))):
            if op := next(filter(accepts, self.marked(f"turn{number}")), None):
                self.mark(op, "op")
                yield op
                self.unmark("op")
        self.unmark()

    def apply(self, name, script):
        """Whether the script changed the module. Ops from before the call are no longer valid."""
        schedule = ir.Module.parse(named_sequence("main", script), self.context)
        entry = schedule.body.operations[0]
        return self._attempt(name, lambda: apply_named_sequence(self.module, entry, schedule))

    def run_pass(self, name):
        passes = PassManager.parse(f"builtin.module({name})", self.context)
        return self._attempt(name, lambda: passes.run(self.module.operation))

    def _attempt(self, name, change):
        before = str(self.module)
        try:
            change()
            after = str(self.module)
            self.module = ir.Module.parse(after, self.context)
        except (ValueError, ir.MLIRError):
            self.module = ir.Module.parse(before, self.context)
            return False
        self.applied[name] += after != before
        return after != before
