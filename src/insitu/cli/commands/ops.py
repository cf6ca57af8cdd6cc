"""`insitu ops`: lists the ops that have a model, those of plugins included."""

from argparse import ArgumentParser, Namespace

from insitu.api.plugins import load_plugins
from insitu.cli.catalog import catalog
from insitu.cli.output import write_lines
from insitu.source.builds import BINDINGS_HELP, load_build

EXAMPLES = """\
examples:
  insitu ops
  insitu ops --plugin my_ops.py | grep mylib
"""


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--plugin", action="append", default=[], metavar="FILE.py", help="load op models from here")
    add("--bindings", metavar="PACKAGE", help=BINDINGS_HELP)
    add("--markdown", action="store_true", help="print a Markdown table")


def run(arguments: Namespace) -> None:
    load_build(arguments.bindings)
    load_plugins(arguments.plugin)
    rows = catalog()
    if arguments.markdown:
        write_lines(["| Op | What it does to tensors |", "|---|---|"])
        write_lines(f"| `{name}` | {text} |" for name, text in rows.items())
    else:
        width = max(map(len, rows))
        write_lines(f"{name:<{width}}  {text}" for name, text in rows.items())
