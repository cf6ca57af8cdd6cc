"""`insitu run`: bufferizes a module, compiles it, calls one function and writes its results."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from functools import partial
from io import BytesIO
from typing import Any, TextIO

from insitu.cli.calling import add_calling_arguments, as_tuple, choose_entry, load_inputs
from insitu.cli.output import open_output, refusing_failed_writes, write_lines
from insitu.cli.planning import load_source
from insitu.cli.planning_arguments import add_planning_arguments, options_from
from insitu.cli.process import report
from insitu.cli.stages import Stages
from insitu.support.errors import InsituError, SourceLocation

EXAMPLES = """\
examples:
  insitu run program.mlir
  insitu run model.mlir --inputs in.npz -o out.npz
  insitu run model.mlir --entry forward --donate --arena --heap
  insitu run model.mlir --out-params --workspace --heap
"""


def configure(parser: ArgumentParser) -> None:
    add_planning_arguments(parser)
    add_calling_arguments(parser, "@main, or the only one")
    add = parser.add_argument
    add("-o", dest="output", metavar="OUT.npz", help="save the results as out0, out1, ...")
    add("--heap", action="store_true", help="check the heap, and report on standard error")


def run(arguments: Namespace) -> None:
    # These bring in NumPy and the JIT, which --help does not need.
    from insitu.api.compiling import compile_module
    from insitu.runtime.heap import CheckingHeap
    from insitu.runtime.inputs import seeded_inputs

    heap = CheckingHeap() if arguments.heap else None
    # Where the results go to standard output, what the program prints must not mix with them.
    on_print = partial(_write_printed, sys.stderr if arguments.output == "-" else sys.stdout)
    with Stages(timing=arguments.timing) as stages:
        source = load_source(arguments, stages)
        stages("compile")
        options = options_from(arguments)
        program = compile_module(source.module, options, heap=heap, on_print=on_print)
        stages.hide()
        # A companion, which only gives sizes, is never the default entry.
        names = {**program.functions, **(program.companions if arguments.entry else {})}
        function = program[choose_entry(names, arguments.entry, source.name)]
        if arguments.inputs is not None:
            inputs = load_inputs(arguments.inputs, function.name, len(function.arguments))
        else:
            seed = arguments.seed or 0
            if inputs := seeded_inputs(function, seed):
                report(f"note: no --inputs, so @{function.name} gets random ones (--seed {seed})")
        stages("run")
        results = as_tuple(function(*inputs))
    if heap is not None:
        totals = heap.report()
        counts = (f"{name.replace('_', ' ')}: {count}" for name, count in asdict(totals).items())
        print(*counts, sep="\n", file=sys.stderr)
        if not totals.is_clean:
            raise InsituError(f"@{function.name} misuses the heap", SourceLocation(source.name))
    dtypes = [result.dtype for result in function.results]
    _write_results(list(zip(results, dtypes, strict=True)), arguments.output)


def _write_printed(stream: TextIO, text: str) -> None:
    with refusing_failed_writes():
        print(text, end="", file=stream)


def _write_results(results: list[tuple[Any, Any]], path: str | None) -> None:
    import numpy as np

    arrays: dict[str, Any] = {f"out{n}": np.asarray(*result) for n, result in enumerate(results)}
    if path is None:
        write_lines(
            f"{name} = {np.array2string(array, prefix=f'{name} = ')}"
            for name, array in arrays.items()
        )
        return
    archive = BytesIO()  # A zip file is written with seeks, which a pipe or an append would lose.
    np.savez(archive, **arrays)
    with open_output(path) as output:
        output.write(archive.getbuffer())
