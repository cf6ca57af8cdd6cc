"""The arguments that every command on a module takes, and the `Options` that they come to."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import fields
from typing import get_args

from insitu.fitting.entry import Size, size_in
from insitu.source.builds import BINDINGS_HELP
from insitu.support.copy_ops import CopyOp
from insitu.support.errors import as_usage_errors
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
        default=Options.analysis_heuristic,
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
    with as_usage_errors():
        return Options(**{name: getattr(arguments, name) for name in names if name in arguments})
