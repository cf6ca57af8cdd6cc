"""The course of one `insitu-opt` run: read, run the passes on each chunk, report, write.

A chunk that fails does not stop the others. The output file is replaced only if all succeed.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cache
from typing import Any, BinaryIO, NoReturn

from insitu.cli.opt.flags import Settings, parse_flags
from insitu.cli.opt.help import HELP
from insitu.cli.opt.idle_options import idle_options
from insitu.cli.opt.listings import dialects_line, pass_lines
from insitu.cli.opt.pipeline import build_pipeline, spell_out
from insitu.cli.opt.reproducers import crash_reproducer, with_stored_pipeline, write_reproducer
from insitu.cli.output import copy_rest, open_output, render, verify, write_lines
from insitu.cli.process import report, run_command, version_text
from insitu.cli.stages import Stages
from insitu.schedules.interpreter import PassFailed
from insitu.source import Input, keep_until_exit, parse, read_input
from insitu.source.builds import load_build
from insitu.source.diagnostics import InvalidIr, from_mlir
from insitu.support.bindings import IrModule
from insitu.support.errors import Diagnostic, InsituError


class _DiscardOutput(Exception):
    """Leaves the block of `open_output` in the way that keeps the old file."""


def main() -> NoReturn:
    run_command(run)


def run(arguments: Sequence[str]) -> int:
    settings = parse_flags(arguments)
    if settings.help or settings.version:
        write_lines([HELP if settings.help else version_text("insitu-opt", settings.bindings)])
        return 0
    if settings.show_dialects or settings.list_passes:
        build = load_build(settings.bindings)
        write_lines([dialects_line(build)] if settings.show_dialects else pass_lines(build))
        return 0
    _prepare(settings)
    whole = read_input(settings.input)
    chunks = whole.split(settings.split_marker.encode()) if settings.split_marker else [whole]
    with suppress(_DiscardOutput), ExitStack() as stack:

        @cache
        def output() -> BinaryIO:  # Opened late, so that Ctrl-C has nothing to clean up till then.
            return stack.enter_context(open_output(settings.output))

        succeeded = True
        for index, chunk in enumerate(chunks):
            if index:
                output().write(f"{settings.output_split_marker}\n".encode())
            module, diagnostics = _transform(chunk, settings)
            succeeded &= _report_outcome(chunk, module, diagnostics, settings)
            if module is not None:
                with _render(module, settings) as text:
                    copy_rest(text, output())
                output().write(b"" if settings.bytecode else b"\n")
        if not succeeded:
            raise _DiscardOutput
        output()  # An expected failure prints nothing, but still makes the file.
        return 0
    return 1


def _prepare(settings: Settings) -> None:
    build = load_build(settings.bindings)
    build.skip_op_classes()
    # A wrong pass or option is reported before any input is awaited.
    build_pipeline(settings, build.new_context(load_on_create_dialects=[]))
    for flag in settings.ignored:
        report(Diagnostic("warning", f"--{flag} has no effect in insitu-opt", None))
    for message in idle_options(settings.pipeline):
        report(Diagnostic("warning", message, None))
    if settings.dump_pipeline and not settings.run_reproducer:
        print(settings.pipeline, file=sys.stderr)
    from insitu.api.plugins import load_plugins

    load_plugins(settings.plugins)


def _transform(chunk: Input, settings: Settings) -> tuple[IrModule | None, list[Diagnostic]]:
    """The module after the passes, unless something failed, and all that was reported."""
    diagnostics: list[Diagnostic] = []
    warned: set[Diagnostic] = set()

    def collect(diagnostic: Any) -> bool:
        if (reported := from_mlir(diagnostic)) not in warned:
            diagnostics.append(reported)
        if reported.severity == "warning":  # The verifier repeats these after every pass.
            warned.add(reported)
        return True

    try:
        with Stages() as stages:
            if settings.dumped:
                stages.hide()
            stages("parse")
            build = load_build(settings.bindings)
            module = parse(chunk, allow_unregistered=settings.allow_unregistered, build=build)
            if not settings.split_marker:
                keep_until_exit(module)
            stages("passes")
            if settings.run_reproducer:
                settings = with_stored_pipeline(settings, chunk, module.context)
                if settings.dump_pipeline:
                    print(settings.pipeline, file=sys.stderr)
            _run_passes(module, settings, collect)
    except PassFailed as error:
        if not any(diagnostic.severity == "error" for diagnostic in diagnostics):
            diagnostics.append(Diagnostic("error", error.message, None))
        diagnostics += (Diagnostic("note", note.message, None) for note in error.notes)
    except InsituError as error:
        diagnostics.append(Diagnostic("error", error.message, error.place, error.notes))
        if isinstance(error, InvalidIr):
            diagnostics += error.diagnostics[1:]
    else:
        return module, diagnostics
    return None, diagnostics


def _run_passes(module: IrModule, settings: Settings, on_diagnostic: Callable[[Any], bool]) -> None:
    root, context = module.operation, module.context
    with ExitStack() as stack:
        with context.attach_diagnostic_handler(on_diagnostic):
            run_pipeline = build_pipeline(settings, context)
            if path := settings.crash_reproducer:
                pipeline = spell_out(settings, context)
                stack.enter_context(crash_reproducer(path, root, pipeline, settings))
            run_pipeline(root)
        verify(root)
    if path := settings.generate_reproducer:  # As in mlir-opt, it holds the IR after the passes.
        write_reproducer(path, root, spell_out(settings, context), settings)


def _report_outcome(
    chunk: Input, module: IrModule | None, diagnostics: list[Diagnostic], settings: Settings
) -> bool:
    """Reports what the user must see, and says whether the chunk succeeded."""
    succeeded = module is not None
    if settings.verify_diagnostics:
        from insitu.cli.opt.expectations import mismatches

        only_expected = settings.verify_diagnostics == "only-expected"
        diagnostics = list(mismatches(chunk, diagnostics, only_expected=only_expected))
        succeeded = not diagnostics
    for diagnostic in diagnostics:
        report(diagnostic)
    return succeeded


def _render(module: IrModule, settings: Settings) -> AbstractContextManager[BinaryIO]:
    if settings.bytecode:
        return render(module.operation, bytecode=True, desired_version=settings.bytecode_version)
    return render(module.operation, **settings.printing)
