"""`--transform-interpreter` and `--transform-preload-library`, with insitu bufferizing.

MLIR interprets the script, and calls back for each step that is ours (see `stand_ins`). Libraries
are kept here and never given to MLIR, so no route leads from one to MLIR's bufferization.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any

from insitu.passes.empty_elimination import replace_empty_tensors
from insitu.schedules import scripts
from insitu.schedules.copy_choice import CopyChoice
from insitu.schedules.linking import link
from insitu.schedules.own_passes import (
    OWN_PASSES,
    SPARSE_PIPELINES,
    Step,
    own_step,
    refuse_hidden_bufferization,
)
from insitu.schedules.placed_frees import BREAKING_FREES, keeping_frees
from insitu.schedules.scripts import ENTRY_POINT, INTERPRETER, PRELOAD, may_run, named_in_options
from insitu.schedules.staging import (
    load_dialects_of_passes,
    script_module,
    stage_script,
    staged_payload,
)
from insitu.schedules.stand_ins import StandIns
from insitu.schedules.syntax import Pass, parse_options
from insitu.source import parse, read_input
from insitu.source.builds import Build
from insitu.support.bindings import IrModule, IrOperation, bindings_of, package_of
from insitu.support.editing import is_isolated
from insitu.support.errors import InsituError, Note, place_of, refusal
from insitu.support.verifying import without_warnings

_TAG = "transform.target_tag"
_OPTIONS = {
    "entry_point": ENTRY_POINT,
    "debug_payload_root_tag": "",
    "debug_bind_trailing_args": (),
    "disable_expensive_checks": False,
}


class PassFailed(InsituError):
    """One of MLIR's passes failed. It has said why to the context's diagnostic handlers."""


def run_manager(manager: Any, name: object, op: IrOperation) -> None:
    context = op.context
    # Sends errors to the handlers. The bindings would drop those of a pass that succeeds.
    was_emitting, context.emit_error_diagnostics = context.emit_error_diagnostics, True
    try:
        manager.run(op)
    except bindings_of(context).MLIRError:
        raise PassFailed(f"{name} failed") from None
    finally:
        context.emit_error_diagnostics = was_emitting


class Interpreter:
    """Runs the scripts of one pipeline.

    A step that fails goes to `report` at once, since the script may go on without it. `adapt` may
    wrap the step of any pass or transform op that is named in `adapted`.
    """

    def __init__(
        self,
        context: Any,
        report: Callable[[InsituError], None],
        *,
        copy_op: str | None = None,
        verify_each: bool = True,
        adapted: Collection[str] = (),
        adapt: Callable[[Pass, Step], Step] = lambda _, step: step,
    ):
        self.has_frees: bool | None = None
        """Whether the scripts so far placed frees. None until one bufferizes."""
        self._context, self._report, self._adapt = context, report, adapt
        self._copies = CopyChoice(copy_op)
        self._verify_each = verify_each
        self._library: IrModule | None = None
        self._watched = {*OWN_PASSES, *SPARSE_PIPELINES, *BREAKING_FREES, *adapted}
        self._watched |= {INTERPRETER, PRELOAD}

    def frees_with(self, placed: bool | None) -> bool | None:
        """Whether frees are placed, by the scripts so far or by other passes, which say `placed`.

        None if nothing has bufferized yet.
        """
        return placed if self.has_frees is None else bool(placed or self.has_frees)

    def preload(self, written: Pass, _: IrOperation) -> None:
        options = parse_options(written, {"transform_library_paths": ()})
        for path in options.get("transform_library_paths", ()):
            folder = Path(path)
            for file in sorted(folder.glob("*.mlir")) if folder.is_dir() else [path]:
                self.add(self._read(str(file)).operation)

    def _read(self, path: str) -> IrModule:
        """Reads a file as the input is read. Bytecode then carries it to our context."""
        unregistered, carried = self._context.allow_unregistered_dialects, BytesIO()
        ir = bindings_of(self._context)
        build = Build(package_of(self._context), ir)
        module = parse(read_input(path), allow_unregistered=unregistered, build=build)
        module.operation.write_bytecode(carried)
        with without_warnings(self._context):
            return ir.Module.parse(carried.getvalue(), self._context)

    def add(self, library: IrOperation) -> None:
        """Links in a library."""
        if self._library is None:
            self._library = script_module(self._context)
        link(self._library.operation, library)

    def interpret(self, written: Pass, placed: bool | None, root: IrOperation) -> None:
        """Runs the interpreter pass. `placed` says whether the passes before it placed frees."""
        if self._must_step_in(root):
            self.run(root, placed, **parse_options(written, _OPTIONS))
        else:
            load_dialects_of_passes(root)
            self._in_mlir(written, root)

    def refuse_hidden_scripts(self, written: Pass, root: IrOperation) -> None:
        """Refuses a pass that would run a script, or load one, where we cannot step in."""
        for name in named_in_options(written, [INTERPRETER, PRELOAD]):
            if name == PRELOAD or self._must_step_in(root):
                message = f"{name} cannot run inside the options of {written.name}"
                raise refusal(root, message, "make it a step of the pipeline itself")

    def _must_step_in(self, root: IrOperation) -> bool:
        """If not, MLIR can run the user's script as it is."""
        return self._library is not None or bool(scripts.steps_in(root, self._watched))

    def run(
        self,
        root: IrOperation,
        placed: bool | None = None,
        *,
        entry_point: str = ENTRY_POINT,
        debug_payload_root_tag: str = "",
        debug_bind_trailing_args: tuple[str, ...] = (),
        disable_expensive_checks: bool = False,
    ) -> None:
        """Runs a copy of the script, in which stand-ins take the place of our steps."""
        self._context.load_all_available_dialects()  # No pass may load one, nor may our steps.
        stage = script_module(self._context)
        script = self._staged_script(stage, root, entry_point)
        load_dialects_of_passes(script)
        if debug_payload_root_tag:
            root = scripts.tagged(root, _TAG, debug_payload_root_tag)
        with staged_payload(stage, root) as root:
            stand_ins = StandIns(script, partial(self._step, placed), self._report_unless_reported)
            token = stand_ins.token
            for op in scripts.steps_in(script, self._watched):
                stand_ins.replace(op)
            # The entry gets a new name, since the payload may hold the user's script too.
            original: IrOperation = scripts.sequence_named(script, entry_point)
            ir = bindings_of(root)
            entry = original.clone(ir.InsertionPoint(original)).operation
            ir.SymbolTable.set_symbol_name(entry, token)
            options = [
                f"entry-point={token}",
                f"debug-payload-root-tag={token}",
                f"disable-expensive-checks={int(disable_expensive_checks)}",
                *(f"debug-bind-trailing-args={{{each}}}" for each in debug_bind_trailing_args),
            ]
            with _tagged(root, token) as untag:
                stand_ins.call_first(entry, untag)
                try:
                    with self._context.attach_diagnostic_handler(stand_ins.handle):
                        self._in_mlir(Pass(INTERPRETER, " ".join(options)), stage.operation)
                finally:
                    if stand_ins.fatal is not None:
                        raise stand_ins.fatal

    def _report_unless_reported(self, error: InsituError) -> None:
        if not isinstance(error, PassFailed):
            self._report(error)

    def _staged_script(self, stage: IrModule, root: IrOperation, name: str) -> IrOperation:
        library = None if self._library is None else self._library.operation
        if (entry := scripts.sequence_named(root, name)) is not None:
            script = stage_script(stage, entry.parent, library)
        elif library is not None and (entry := scripts.sequence_named(library, name)) is not None:
            script = stage_script(stage, entry.parent, None)
        if entry is None or scripts.sequence_named(script, name) is None:
            message = f"could not find a nested named sequence with name: {name}"
            raise refusal(root, message, "define it, or name another as the entry point")
        return script

    def _step(
        self,
        placed: bool | None,
        op: scripts.ScriptOp,
        params: scripts.Params,
        targets: list[IrOperation],
    ) -> None:
        """Does the work of one of the script's ops, for which a stand-in has called back."""
        written = self._copies.chosen(scripts.pass_of(op, params))
        had_frees = self.frees_with(placed)
        for target in targets:
            if written.name in OWN_PASSES:
                _require_valid_target(op, target)
                step, has_frees = own_step(written, target.name, had_frees)
                step(target)
                self.has_frees = self.frees_with(has_frees)
            else:
                self._other_step(written, op, had_frees)(target)

    def _other_step(self, written: Pass, op: scripts.ScriptOp, has_frees: bool | None) -> Step:
        if written.name == scripts.ELIMINATES:
            return replace_empty_tensors  # It erases nothing, so every handle stays valid.
        if written.name == scripts.HOISTS and has_frees:
            raise refusal(
                op,
                f"'{op.name}' would break the frees that bufferization placed",
                'apply the pass "buffer-loop-hoisting" instead, or bufferize with deallocate=false',
            )
        if written.name in (scripts.HOISTS, scripts.CONVERTS):
            return self._adapt(written, lambda _: None)  # The stand-in runs it.
        if written.name == INTERPRETER:
            return partial(self.interpret, written, has_frees)
        if written.name == PRELOAD:
            return partial(self.preload, written)
        refuse_hidden_bufferization(written)
        step = self._adapt(written, partial(self._in_mlir, written))
        if has_frees and may_run(written, BREAKING_FREES):
            return partial(keeping_frees, written, step)
        return step

    def _in_mlir(self, written: Pass, op: IrOperation) -> None:
        self.refuse_hidden_scripts(written, op)
        manager = bindings_of(op, "passmanager").PassManager("any", self._context)
        manager.enable_verifier(self._verify_each)
        try:
            manager.add(str(written))
        except ValueError:
            way_out = Note("mlir-opt --help lists MLIR's passes and their options")
            raise InsituError(f"MLIR does not accept {written}", notes=[way_out]) from None
        run_manager(manager, written.name, op)


def _require_valid_target(op: scripts.ScriptOp, target: IrOperation) -> None:
    """As in MLIR, a pass takes any isolated op, and `one_shot_bufferize` only these two kinds."""
    is_whole = target.name == "builtin.module" or "function_type" in target.attributes
    if not (is_whole or (op.name == scripts.APPLIES_PASS and is_isolated(target))):
        notes = [Note("the target", place_of(target.location))]
        notes.append(Note("take the function around it, with transform.get_parent_op"))
        raise InsituError(f"expected module or function target, not '{target.name}'", notes=notes)


@contextmanager
def _tagged(root: IrOperation, tag: str) -> Iterator[Callable[[], None]]:
    """Tags the payload's root. The function that it gives undoes that, and may be called early."""
    attributes = root.attributes
    old = attributes[_TAG] if _TAG in attributes else None  # noqa: SIM401 (it has no `get`)
    attributes[_TAG] = bindings_of(root).StringAttr.get(tag, root.context)

    @cache  # Only the first call acts: by the second, the script may have erased the root.
    def untag() -> None:
        if old is None:
            del attributes[_TAG]
        else:
            attributes[_TAG] = old

    try:
        yield untag
    finally:
        untag()
