"""`insitu bufferize`: writes the module on memrefs, or nothing if it is refused."""

import json
import sys
from argparse import ArgumentParser, Namespace

from insitu.api.steps import carry_out
from insitu.cli.figure_arguments import add_budget_arguments, has_budget, is_over_budget
from insitu.cli.output import write_module
from insitu.cli.planning import planned
from insitu.cli.planning_arguments import add_planning_arguments
from insitu.support.errors import Note, UsageError

EXAMPLES = """\
examples:
  insitu bufferize model.mlir -o buffers.mlir
  insitu bufferize model.mlir --donate --arena --stats -o buffers.mlir
  insitu bufferize model.mlir --donate --arena --fit 2MiB -o buffers.mlir
  some-exporter | insitu bufferize - --verify
  my-opt --mlir-print-op-generic in.mlir | insitu bufferize --mlir-print-op-generic | my-opt
"""


def configure(parser: ArgumentParser) -> None:
    add_planning_arguments(parser)
    add = parser.add_argument
    add("-o", dest="output", metavar="OUT", help="where to write (default: standard output)")
    add(
        "--stats",
        action="store_const",
        const="text",
        help="print allocations, copies and memory on standard error",
    )
    add("--stats=json", dest="stats", action="store_const", const="json", help="the same, as JSON")
    add_budget_arguments(parser)
    add("--emit-bytecode", action="store_true", help="write MLIR bytecode")
    add("--mlir-print-debuginfo", action="store_true", help="print each op's location")
    add(
        "--mlir-print-op-generic",
        action="store_true",
        help="print ops in generic form, which other versions of MLIR can read",
    )


def run(arguments: Namespace) -> int:
    if arguments.arg_size and not (arguments.stats or arguments.max_peak):
        way_out = Note("add --stats or --max-peak, or leave it out: the output serves every size")
        raise UsageError("--arg-size changes only the figures", notes=[way_out])
    with planned(arguments) as (source, plan, stages):
        figures = None
        if arguments.stats or has_budget(arguments):
            from insitu.explain.stats import format_stats, measure

            stats = measure(plan, dict(arguments.arg_size))
            if is_over_budget(stats, source, stages, arguments):
                return 1
            if arguments.stats == "json":
                fitted = {"fit": source.fitted.as_json()} if source.fitted else {}
                figures = json.dumps(stats.as_json() | fitted)
            elif arguments.stats:
                figures = format_stats(stats)
        stages("rewrite")
        carry_out(plan)
        stages("print")
        if arguments.output is None:
            stages.hide()
        if arguments.emit_bytecode:  # It always holds the locations.
            write_module(source.module, arguments.output, bytecode=True)
        else:
            write_module(
                source.module,
                arguments.output,
                enable_debug_info=arguments.mlir_print_debuginfo,
                print_generic_op_form=arguments.mlir_print_op_generic,
            )
    if figures:
        print(figures, file=sys.stderr)
    return 0
