"""`insitu explain`: lists each copy with its reason, and holds the plan to a budget."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from insitu.cli.planning import add_planning_arguments, planned, print_texts
from insitu.cli.process import report, wants_colour
from insitu.explain.budgets import overruns
from insitu.explain.explanations import explain_copies
from insitu.explain.listing import Listing
from insitu.explain.remarks import Remarks, as_json
from insitu.explain.stats import measure
from insitu.explain.wording import UNITS

EXAMPLES = """\
examples:
  insitu explain model.mlir
  insitu explain model.mlir --donate --json
  insitu explain model.mlir --donate --max-copies 0 --max-peak 12MiB
"""


def configure(parser: ArgumentParser) -> None:
    add_planning_arguments(parser)
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON object, for tools")
    add("--max-copies", type=_count, metavar="N", help="exit with 1 if there are more copies")
    add(
        "--max-peak",
        type=_size,
        metavar="BYTES",
        help="exit with 1 if the peak is higher or unknown; takes KiB, MiB and GiB too",
    )


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,20}", text):
        raise ArgumentTypeError(f"expected a whole number, got {text!r}")
    return int(text)


def _size(text: str) -> int:
    units = ("B", *UNITS)
    found = re.fullmatch(rf"([0-9]{{1,20}})(?:\.([0-9]{{1,20}}))? ?({'|'.join(units)})?", text)
    if found is None:
        raise ArgumentTypeError(f"expected a size such as 4096 or 1.5MiB, got {text!r}")
    whole, fraction, unit = found[1], found[2] or "", found[3] or "B"
    return (int(whole + fraction) << 10 * units.index(unit)) // int("1" + "0" * len(fraction))


def run(arguments: Namespace) -> int:
    with planned(arguments) as (source, plan, stages):
        stages("explain")
        stats, listing = measure(plan), Listing(source.origin)
        explanations = explain_copies(plan, stats, listing)
        if arguments.json:
            print_texts([as_json(explanations, stats, listing)], stages)
        else:
            remarks = Remarks(listing, colour=wants_colour(sys.stdout))
            print_texts(remarks.paragraphs(explanations, stats), stages)
    errors = list(overruns(stats, source.name, arguments.max_copies, arguments.max_peak))
    for error in errors:
        report(error)
    return 1 if errors else 0
