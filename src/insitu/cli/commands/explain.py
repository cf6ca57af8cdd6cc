"""`insitu explain`: lists each copy with its reason, and holds the plan to a budget."""

import sys
from argparse import ArgumentParser, Namespace

from insitu.cli.figure_arguments import add_budget_arguments, is_over_budget
from insitu.cli.planning import planned, print_texts
from insitu.cli.planning_arguments import add_planning_arguments
from insitu.cli.process import wants_colour
from insitu.explain.explanations import explain_copies
from insitu.explain.listing import Listing
from insitu.explain.remarks import Remarks, as_json
from insitu.explain.stats import measure

EXAMPLES = """\
examples:
  insitu explain model.mlir
  insitu explain model.mlir --donate --json
  insitu explain model.mlir --donate --max-copies 0 --max-peak 12MiB
  insitu explain model.mlir --out-params --workspace --max-peak 1=64KiB
"""


def configure(parser: ArgumentParser) -> None:
    add_planning_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object, for tools")
    add_budget_arguments(parser)


def run(arguments: Namespace) -> int:
    with planned(arguments) as (source, plan, stages):
        stages("explain")
        stats, listing = measure(plan, dict(arguments.arg_size)), Listing(source.origin)
        explanations = explain_copies(plan, stats, listing)
        if arguments.json:
            print_texts([as_json(explanations, stats, listing)], stages)
        else:
            remarks = Remarks(listing, colour=wants_colour(sys.stdout))
            print_texts(remarks.paragraphs(explanations, stats), stages)
    return int(is_over_budget(stats, source, stages, arguments))
