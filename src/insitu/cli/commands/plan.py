"""insitu plan"""

from argparse import ArgumentParser, Namespace

from insitu.cli.output import open_output
from insitu.cli.planning import add_planning_arguments, load_and_plan
from insitu.cli.stages import Stages
from insitu.explain.listing import Listing
from insitu.explain.wording import printable
from insitu.plan.dump import dump_plan

EXAMPLES = """\
examples:
  insitu plan model.mlir --donate --arena
"""


def configure(parser: ArgumentParser) -> None:
    add_planning_arguments(parser)


def run(arguments: Namespace) -> None:
    with Stages(timing=arguments.timing) as stages:
        source, plan = load_and_plan(arguments, stages)
        stages("print")
        stages.hide()
        lines = dump_plan(plan, Listing(source.origin).spelled_name)
        with open_output(None) as out:
            out.writelines(f"{printable(line)}\n".encode() for line in lines)
