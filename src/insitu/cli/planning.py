"""The arguments that every command on a module takes, and the plan that they ask for."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, get_args

from insitu.api.plugins import load_plugins
from insitu.api.steps import make_plan
from insitu.cli.output import open_output
from insitu.cli.process import report
from insitu.cli.stages import Stages
from insitu.fitting.entry import Size, fit_root, size_in
from insitu.fitting.outcome import Fitted
from insitu.plan.result import Plan
from insitu.program.models import REGISTRY
from insitu.source import Source, keep_until_exit, load
from insitu.source.builds import BINDINGS_HELP, load_build
from insitu.support.bindings import IrOperation
from insitu.support.copy_ops import CopyOp
from insitu.support.errors import Note, SourceLocation, UsageError
from insitu.support.hooks import REGISTERED
from insitu.support.options import BoundaryChoice, Heuristic, Options


def add_planning_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        nargs="?",
        metavar="FILE",
        help="MLIR text or bytecode (default: standard input)",
    )
    add("--donate", action="store_true", help="let functions overwrite and return their arguments")
    add("--arena", action="store_true", help="put a function's temporaries in one allocation")
    add("--out-params", action="store_true", help="pass in a buffer for each public tensor result")
    workspace = parser.add_mutually_exclusive_group()
    workspace.add_argument(
        "--workspace", action="store_true", help="pass in one buffer that holds every temporary"
    )
    workspace.add_argument(
        "--workspace=global",
        dest="workspace",
        action="store_const",
        const="global",
        help="keep that buffer in a memref.global instead",
    )
    add(
        "--print-assertions",
        action="store_true",
        help="with --out-params and --workspace, let a failed assertion call puts and abort, "
        "instead of trapping",
    )
    add(
        "--fit",
        type=_size,
        metavar="SIZE",
        help="first fuse, recompute and run in strips until the peak is at most SIZE, such as "
        "2MiB; 'min' gives the lowest peak for at most 10%% more arithmetic",
    )
    views = parser.add_mutually_exclusive_group()
    views.add_argument(
        "--all-strided-views",
        action="store_true",
        help="make a transpose or broadcast a view even where strides may slow its readers",
    )
    views.add_argument(
        "--no-strided-views",
        dest="strided_views",
        action="store_false",
        help="run each transpose and broadcast, and never make it a view",
    )
    add(
        "--no-fold-constants",
        dest="fold_constants",
        action="store_false",
        help="keep each constant as it is, and never transpose or pack it at compile time",
    )
    add(
        "--no-reorder",
        dest="reorder",
        action="store_false",
        help="keep the order of the ops, even where another takes less memory or fewer copies",
    )
    add(
        "--stack-limit",
        type=int,
        default=Options.stack_limit,
        metavar="BYTES",
        help="the most stack that buffers in loops may take (default: %(default)s; 0 for none)",
    )
    add(
        "--copy-op",
        choices=get_args(CopyOp),
        default=Options.copy_op,
        metavar="OP",
        help="the op that copies a buffer: %(choices)s (default: %(default)s)",
    )
    add(
        "--function-boundary-type-conversion",
        choices=get_args(BoundaryChoice),
        default=Options.function_boundary_type_conversion,
        metavar="LAYOUT",
        help="the layouts in signatures: %(choices)s. identity-layout-map, which bare pointers "
        "need, holds for private functions too",
    )
    add("--verify", action="store_true", help="prove the plan with the checker before using it")
    add(
        "--analysis-heuristic",
        choices=get_args(Heuristic),
        default="bottom-up",
        metavar="ORDER",
        help="the order of decisions: %(choices)s",
    )
    add("--analysis-fuzzer-seed", type=int, default=0, metavar="N", help="seeds the fuzzer order")
    add("--allow-unknown-ops", action="store_true", help="leave ops with no model on tensors")
    add("--allow-unregistered-dialect", action="store_true", help="accept ops of unknown dialects")
    add("--plugin", action="append", default=[], metavar="FILE.py", help="load op models from here")
    add("--bindings", metavar="PACKAGE", help=BINDINGS_HELP)
    add("--timing", action="store_true", help="print the seconds of each stage on standard error")


def _size(text: str) -> Size:
    if (size := size_in(text)) is None:
        raise ArgumentTypeError(f"expected a size such as 4096 or 2MiB, or 'min', got {text!r}")
    return size


def options_from(arguments: Namespace) -> Options:
    names = (field.name for field in fields(Options))
    return Options(**{name: getattr(arguments, name) for name in names if name in arguments})


@dataclass(frozen=True)
class Prepared(Source):
    """Under `--fit`, its module is the fitted one."""

    original: IrOperation = None
    fitted: Fitted | None = None


def load_source(arguments: Namespace, stages: Stages) -> Prepared:
    source = _parse_source(arguments, stages)
    root = source.module.operation
    if arguments.fit is None:
        return Prepared(source.module, source.origin, root)
    stages("fit")
    original = root.clone(ip=False).operation
    fitted = fit_root(root, arguments.fit, options_from(arguments), source.origin)
    if getattr(arguments, "stats", None) != "json":  # That holds it, and must stand alone.
        stages.hide()
        report(fitted.remark(SourceLocation(source.name)))
    return Prepared(source.module, source.origin, original, fitted)


def _parse_source(arguments: Namespace, stages: Stages) -> Source:
    path = _piped_input() if arguments.file is None else arguments.file
    stages("parse")
    build = load_build(arguments.bindings)
    load_plugins(arguments.plugin)
    is_open = arguments.allow_unregistered_dialect or arguments.allow_unknown_ops
    is_open = is_open or bool(REGISTERED)  # Their types and encodings may be of any dialect.
    return load(path, allow_unregistered=is_open or REGISTRY.has_users_models, build=build)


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
