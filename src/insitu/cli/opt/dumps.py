"""Shows the IR around passes: on standard error, in a tree of files, or as a reproducer."""

import os
import re
import sys
from collections.abc import Callable
from functools import partial

from insitu.cli.opt.flags import Settings
from insitu.cli.opt.reproducers import write_reproducer
from insitu.cli.output import open_output, refusing_failed_writes
from insitu.schedules.syntax import Nest, Pass
from insitu.support.bindings import IrOperation
from insitu.support.editing import symbol_name


class Dumps:
    """The dumps of one run of a pipeline."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._numbers: dict[tuple[str, ...], int] = {}  # of the latest file in each folder

    def steps(self, when: str, written: Pass) -> list[Callable[[IrOperation], object]]:
        """What to run "Before" or "After" the pass."""
        settings = self._settings
        steps: list[Callable[[IrOperation], object]] = []
        if not settings.dumped.isdisjoint([(when, None), (when, written.name)]):
            steps.append(partial(self._dump, when, written))
        if when == "Before" and settings.local_reproducer and settings.crash_reproducer:
            steps.append(partial(self._narrow_reproducer, settings.crash_reproducer, written))
        return steps

    def _dump(self, when: str, written: Pass, op: IrOperation) -> None:
        settings, ancestors = self._settings, _op_and_ancestors(op)
        shown = ancestors[0] if settings.print_module_scope else op
        text = shown.get_asm(**settings.printing).rstrip()
        text = f"// -----// IR Dump {when} {written.name} //----- //\n{text}\n\n"
        if settings.tree_dir is None:
            sys.stderr.write(text)
            return
        with open_output(self._next_file(settings.tree_dir, ancestors, written)) as file:
            file.write(text.encode())

    def _next_file(self, root: str, ancestors: list[IrOperation], written: Pass) -> str:
        """As in mlir-opt: a folder for each op, and in the name a number for each folder."""
        folders = tuple(map(_folder_of, ancestors))
        self._numbers[folders] = self._numbers.get(folders, -1) + 1
        numbers = [self._numbers.setdefault(folders[: n + 1], 0) for n in range(len(folders))]
        folder = os.path.join(root, *folders)
        with refusing_failed_writes(folder, "name a directory that you may write in"):
            os.makedirs(folder, exist_ok=True)
        return os.path.join(folder, f"{'_'.join(map(str, numbers))}_{written.name}.mlir")

    def _narrow_reproducer(self, path: str, written: Pass, op: IrOperation) -> None:
        """Replaces the crash reproducer with one that holds the IR as it is now, and this pass."""
        ancestors = _op_and_ancestors(op)
        pipeline: Pass | Nest = written
        for holder in reversed(ancestors):
            pipeline = Nest(holder.name, (pipeline,))
        write_reproducer(path, ancestors[0], str(pipeline), self._settings)


def _op_and_ancestors(op: IrOperation) -> list[IrOperation]:
    """The op and those around it, outermost first."""
    return [op] if op.parent is None else [*_op_and_ancestors(op.parent), op]


def _folder_of(op: IrOperation) -> str:
    symbol = symbol_name(op) if "sym_name" in op.attributes else "no-symbol-name"
    return re.sub(r"[/\\\0]", "_", f"{op.name.replace('.', '_')}_{symbol}")[:200]
