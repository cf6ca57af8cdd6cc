"""`insitu plan`: prints the edits that the rewrite would make, and makes none."""

from argparse import Namespace

from insitu.cli.planning import planned, print_texts
from insitu.cli.planning_arguments import add_planning_arguments
from insitu.explain.listing import Listing
from insitu.explain.wording import printable
from insitu.plan.dump import dump_plan

EXAMPLES = """\
examples:
  insitu plan model.mlir --donate --arena
"""


configure = add_planning_arguments


def run(arguments: Namespace) -> None:
    with planned(arguments) as (source, plan, stages):
        lines = dump_plan(plan, Listing(source.origin).spelled_name)
        print_texts((f"{printable(line)}\n" for line in lines), stages)
