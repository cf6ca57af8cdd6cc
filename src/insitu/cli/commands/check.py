"""`insitu check`: proves the plan with the checker, and with `--run` also tries it."""

from argparse import ArgumentParser, Namespace

from insitu.cli.calling import add_calling_arguments
from insitu.cli.planning import planned
from insitu.cli.planning_arguments import add_planning_arguments
from insitu.support.errors import Note, UsageError

EXAMPLES = """\
examples:
  insitu check model.mlir --donate --arena
  insitu check model.mlir --run --inputs in.npz
  insitu check kernel.mlir --run --plugin my_ops.py
"""


def configure(parser: ArgumentParser) -> None:
    add_planning_arguments(parser)
    parser.add_argument(
        "--run",
        action="store_true",
        help="also run the program beside one that copies every operand, and compare the two",
    )
    add_calling_arguments(parser, "each of them")


def run(arguments: Namespace) -> None:
    for name in ("entry", "inputs", "seed"):
        if getattr(arguments, name) is not None and not arguments.run:
            raise UsageError(f"--{name} has no use without --run", notes=[Note("add --run")])
    arguments.verify = True
    verdict = "every read finds its value, and every buffer is freed once"
    with planned(arguments) as (source, plan, stages):
        if arguments.run:
            from insitu.cli.comparing import compare_runs

            stages("run")
            stages.hide()
            names = compare_runs(source, plan, arguments.entry, arguments.inputs, arguments.seed)
            ran = f"@{names[0]} runs" if len(names) == 1 else f"{len(names)} functions run"
            verdict += f"; {ran} as with private copies"
    print(f"{source.name}: ok: {verdict}")
