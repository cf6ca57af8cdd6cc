"""`insitu.apply_schedule`: runs a transform schedule from Python, on any build of the bindings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from insitu.schedules.scripts import ENTRY_POINT
from insitu.support.bindings import IrModule, IrOperation, bindings_of
from insitu.support.editing import module_of
from insitu.support.errors import InsituError, Note
from insitu.support.verifying import require_valid


def apply_schedule(
    module: IrModule,
    *libraries: IrModule,
    entry_point: str = ENTRY_POINT,
) -> None:
    """Runs a named sequence on `module`, with insitu doing the bufferization.

    The sequence is in the module or in one of the libraries, which are modules of the same context.
    If it fails, the module gets its old contents back.
    """
    from insitu.schedules.interpreter import Interpreter, PassFailed  # Late, for start-up time.
    from insitu.source.diagnostics import from_mlir

    root = module_of(module)
    require_valid(root, "a schedule runs only on a module that verifies")
    errors: list[InsituError] = []

    def collect(diagnostic: Any) -> bool:
        if is_error := diagnostic.severity.name == "ERROR":
            _, message, place, notes = from_mlir(diagnostic)
            errors.append(InsituError(message, place, notes))
        return bool(is_error)

    interpreter = Interpreter(root.context, errors.append)
    for library in libraries:
        if module_of(library).context != root.context:
            way_out = Note("parse it in module.context")
            raise InsituError("the schedule belongs to another context", notes=[way_out])
        require_valid(library.operation, "only a schedule that verifies can run")
        interpreter.add(library.operation)
    try:
        handler = root.context.attach_diagnostic_handler(collect)
        with handler, _one_thread(root.context), _undone_on_failure(root):
            interpreter.run(root, entry_point=entry_point)
    except PassFailed as failure:
        first, *others = errors or [failure]
        later = [Note(error.message, error.place) for error in others]
        raise InsituError(first.message, first.place, [*later, *first.notes]) from None


@contextmanager
def _one_thread(context: Any) -> Iterator[None]:
    """Our steps run inside a diagnostic handler. A second thread would deadlock on its lock."""
    had_threads = context.get_num_threads() > 1
    context.enable_multithreading(False)
    try:
        yield
    finally:
        context.enable_multithreading(had_threads)


@contextmanager
def _undone_on_failure(root: IrOperation) -> Iterator[None]:
    from insitu.schedules.staging import move_contents

    ir = bindings_of(root)
    spare = ir.Module.create(root.location)
    backup = root.clone(ir.InsertionPoint(spare.body)).operation
    try:
        yield
    except BaseException:
        # An `ir.Module` finds its body anew each time, so the block itself may be swapped.
        place = ir.InsertionPoint(spare.body)
        discarded = ir.Operation.create(root.name, regions=1, loc=root.location, ip=place).operation
        move_contents(root, discarded)
        move_contents(backup, root)
        raise
