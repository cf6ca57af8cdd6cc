"""`insitu report`: writes one HTML page on a module's memory and copies."""

from argparse import ArgumentParser, Namespace

from insitu.cli.planning import planned, print_texts
from insitu.cli.planning_arguments import add_planning_arguments
from insitu.explain.listing import Listing
from insitu.explain.report.page import render_report

EXAMPLES = """\
examples:
  insitu report model.mlir -o report.html
  insitu report model.mlir --donate --arena -o report.html
"""


def configure(parser: ArgumentParser) -> None:
    add_planning_arguments(parser)
    add = parser.add_argument
    add("-o", dest="output", metavar="OUT", help="where to write (default: standard output)")


def run(arguments: Namespace) -> None:
    with planned(arguments) as (source, plan, stages):
        stages("report")
        print_texts([render_report(plan, Listing(source.origin))], stages, arguments.output)
