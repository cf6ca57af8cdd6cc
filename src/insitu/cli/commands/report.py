"""`insitu report`: writes one HTML page on a module's memory and copies."""

from argparse import ArgumentParser, Namespace

from insitu.cli.output import open_output
from insitu.cli.planning import add_planning_arguments, load_and_plan
from insitu.cli.stages import Stages
from insitu.explain.listing import Listing
from insitu.explain.report import render_report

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
    with Stages(timing=arguments.timing) as stages:
        source, plan = load_and_plan(arguments, stages)
        stages("report")
        page = render_report(plan, Listing(source.origin))
        stages("print")
        stages.hide()
        with open_output(arguments.output) as out:
            out.write(page.encode())
