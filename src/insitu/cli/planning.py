"""Reads a command's input, fits it if asked to, and plans it as the arguments say."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from insitu.api.plugins import load_plugins
from insitu.api.steps import make_plan
from insitu.cli.output import open_output
from insitu.cli.planning_arguments import options_from
from insitu.cli.process import report
from insitu.cli.stages import Stages
from insitu.fitting.entry import fit_root
from insitu.fitting.outcome import Fitted
from insitu.plan.result import Plan
from insitu.program.models import REGISTRY
from insitu.source import Source, keep_until_exit, load
from insitu.source.builds import load_build
from insitu.support.bindings import IrOperation
from insitu.support.errors import Note, SourceLocation, UsageError
from insitu.support.hooks import REGISTERED


@dataclass(frozen=True)
class Prepared(Source):
    """A source that is ready to be planned. Under `--fit`, its module is the fitted one."""

    original: IrOperation  # the module as it was read
    fitted: Fitted | None = None


def load_source(arguments: Namespace, stages: Stages) -> Prepared:
    options = options_from(arguments)  # A wrong one is reported before any input is awaited.
    source = _parse_source(arguments, stages)
    root = source.module.operation
    if arguments.fit is None:
        return Prepared(source.module, source.origin, root)
    stages("fit")
    original = root.clone(ip=False).operation
    fitted = fit_root(root, arguments.fit, options, source.origin)
    # The JSON has these facts too, and must be all that is on standard error.
    if getattr(arguments, "stats", None) != "json":
        stages.hide()
        report(fitted.remark(SourceLocation(source.name)))
    return Prepared(source.module, source.origin, original, fitted)


def _parse_source(arguments: Namespace, stages: Stages) -> Source:
    path = _piped_input() if arguments.file is None else arguments.file
    stages("parse")
    build = load_build(arguments.bindings)
    build.skip_op_classes()
    load_plugins(arguments.plugin)
    is_allowed = arguments.allow_unregistered_dialect or arguments.allow_unknown_ops
    # A plugin's models and hooks may be for ops and types of any dialect.
    has_plugins = REGISTRY.has_users_models or bool(REGISTERED)
    return load(path, allow_unregistered=is_allowed or has_plugins, build=build)


def _piped_input() -> str:
    stdin: Any = sys.stdin
    if not stdin or stdin.isatty() or not stdin.buffer.peek(1):
        way_out = Note("name a FILE or pipe a module in; --help has examples")
        raise UsageError("there is no input", notes=[way_out])
    return "-"


@contextmanager
def planned(arguments: Namespace) -> Iterator[tuple[Prepared, Plan, Stages]]:
    """The input and its plan. The command's own stages follow inside."""
    with Stages(timing=arguments.timing) as stages:
        source = load_source(arguments, stages)
        plan = make_plan(source.module.operation, options_from(arguments), stages)
        keep_until_exit(plan)
        yield source, plan, stages


def print_texts(texts: Iterable[str], stages: Stages, path: str | None = None) -> None:
    stages("print")
    stages.hide()
    with open_output(path) as out:
        out.writelines(text.encode() for text in texts)
