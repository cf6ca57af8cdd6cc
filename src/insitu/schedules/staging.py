"""Sets a copy of a script beside its payload, where MLIR's interpreter pass can find both.

    module {                 // the stage, which the pass runs on
      module { script }      // a copy, so the user's script stays as it is
      module { payload }     // borrows the body and attributes of the user's outermost module
    }

A library would do for the script too, but it would stay in the user's context for good. And the
bindings' `apply_named_sequence` keeps all diagnostics to itself.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from insitu.schedules.linking import link, rename
from insitu.schedules.scripts import APPLIES_PASS, SEQUENCE, ScriptOp, copy_sequences, pass_of
from insitu.support.bindings import IrModule, IrOperation, bindings_of
from insitu.support.editing import (
    all_ops,
    attributes_of,
    children_of,
    entry_of,
    has_body,
    symbol_name,
)


def script_module(context: object) -> IrModule:
    text = "module attributes {transform.with_named_sequence} {} loc(unknown)"
    return bindings_of(context).Module.parse(text, context)


def load_dialects_of_passes(script: IrOperation) -> None:
    """Lets each pass that the script applies add its dialects and extensions to the context.

    MLIR aborts if a pass does so under the interpreter. So each is first put in a pipeline that
    runs on an empty module, nested so that it meets no op.
    """
    ir, context = bindings_of(script), script.context
    applying = all_ops(script, [APPLIES_PASS])
    names = {op.attributes["pass_name"].value for op in applying}
    names |= {str(pass_of(ScriptOp.of(op), {})) for op in applying if len(op.operands) == 1}
    # What is wrong with a pass is said when the script reaches it.
    with context.attach_diagnostic_handler(lambda _: True):
        for name in sorted(names):
            manager = bindings_of(script, "passmanager").PassManager("any", context)
            with suppress(ValueError, ir.MLIRError):
                manager.add(f"any({name})")
                manager.run(script_module(context).operation)


def stage_script(stage: IrModule, source: IrOperation, library: IrOperation | None) -> IrOperation:
    """Puts a copy of the sequences of `source` on the stage, linked with the library."""
    ir, blank = bindings_of(stage), script_module(stage.context)
    script = blank.operation.clone(ir.InsertionPoint(stage.body)).operation
    copy_sequences(source, script)
    if library is not None:
        link(script, library)
    # MLIR would fill these from a library in the context, which we cannot look into.
    for declared in all_ops(script, [SEQUENCE]):
        if not has_body(declared):
            rename(declared, f"{symbol_name(declared)}.undefined")
    return script


@contextmanager
def staged_payload(stage: IrModule, root: IrOperation) -> Iterator[IrOperation]:
    """Lends the payload to the stage, and gives the op that stands for `root` there."""
    ir, top = bindings_of(root), root
    while top.parent is not None:
        top = top.parent
    place = ir.InsertionPoint(stage.body)
    borrower = ir.Operation.create(top.name, regions=1, loc=top.location, ip=place).operation
    move_contents(top, borrower)
    try:
        yield borrower if root == top else root
    finally:
        move_contents(children_of(stage.operation)[-1], top)  # The script may have replaced it.


def move_contents(source: IrOperation, target: IrOperation) -> None:
    """Gives a module that has no block the block and the attributes of another."""
    entry_of(source).append_to(target.regions[0])
    for name in attributes_of(target):
        del target.attributes[name]
    for name, value in attributes_of(source).items():
        target.attributes[name] = value
    target.location = source.location
