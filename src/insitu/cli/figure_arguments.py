"""The arguments that ask for figures, or limit them, and their effect on the exit status."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from insitu.cli.process import report
from insitu.cli.stages import Stages
from insitu.explain.wording import bytes_in
from insitu.source import Source

if TYPE_CHECKING:
    from insitu.explain.stats import Stats


def add_budget_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--max-copies", type=_count, metavar="N", help="exit with 1 if there are more copies")
    add(
        "--max-peak",
        type=_peak,
        action="append",
        default=[],
        metavar="[SPACE=]BYTES",
        help="exit with 1 if the peak, or that of one memory space, is higher or unknown; "
        "takes KiB, MiB and GiB too, and may be repeated",
    )
    add(
        "--arg-size",
        type=_argument_size,
        action="append",
        default=[],
        metavar="N=SIZES",
        help="count dynamic workspaces and arenas in bytes, in the figures and for --max-peak, "
        "with argument N of this shape or value, as in 0=1x128; may be repeated",
    )


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,20}", text):
        raise ArgumentTypeError(f"expected a whole number, got {text!r}")
    return int(text)


def _peak(text: str) -> tuple[str | None, int]:
    space, sign, size = text.rpartition("=")
    if (limit := bytes_in(size)) is None or (sign and not space.strip()):
        raise ArgumentTypeError(f"expected a size such as 4096, 1.5MiB or 1=64KiB, got {text!r}")
    return space.strip() or None, limit


def _argument_size(text: str) -> tuple[int, list[int]]:
    found = re.fullmatch(r"([0-9]{1,9})=([0-9]{1,18}(?:x[0-9]{1,18})*)", text)
    if found is None:
        raise ArgumentTypeError(f"expected an argument and its sizes, as in 0=1x128, got {text!r}")
    return int(found[1]), [int(size) for size in found[2].split("x")]


def has_budget(arguments: Namespace) -> bool:
    return arguments.max_copies is not None or bool(arguments.max_peak)


def is_over_budget(stats: "Stats", source: Source, stages: Stages, arguments: Namespace) -> bool:
    """Reports each limit that the plan exceeds, and tells whether any is an error."""
    from insitu.explain.budgets import overruns
    from insitu.explain.listing import Listing

    found = list(overruns(stats, Listing(source.origin), arguments.max_copies, arguments.max_peak))
    for diagnostic in found:
        stages.hide()
        report(diagnostic)
    return any(diagnostic.severity == "error" for diagnostic in found)
