"""The `insitu` command. Only the module of the chosen subcommand is imported."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from insitu.cli.process import UsageError, run_command, version_text
from insitu.support.errors import Note

COMMANDS = {
    "bufferize": "turn a module on tensors into one on memrefs, with every buffer freed",
    "check": "prove that the plan for a module keeps every value and frees every buffer",
    "run": "bufferize a module, compile it and call one of its functions",
    "explain": "list each copy, with its reason and what would remove it",
    "plan": "print the edits that the rewrite would make, op by op",
    "report": "write an HTML page on a module's memory and copies",
    "ops": "list the ops that have a model",
}
EXAMPLES = """\
examples:
  insitu bufferize model.mlir -o buffers.mlir
  insitu explain model.mlir --donate
  insitu run model.mlir --inputs in.npz -o out.npz
  insitu bufferize --help
"""


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None = None, epilog: str | None = None):
        raw = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, None, description, epilog, formatter_class=raw, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, notes=[Note(f"see {self.prog} --help")])


def run(arguments: Sequence[str]) -> int | None:
    if arguments and arguments[0] in COMMANDS:
        name, *rest = arguments
        command = import_module(f"insitu.cli.commands.{name}")
        parser = Parser(f"insitu {name}", COMMANDS[name], command.EXAMPLES)
        command.configure(parser)
        status: int | None = command.run(parser.parse_args(rest))
        return status
    listing = "".join(f"  {name:<11}{summary}\n" for name, summary in COMMANDS.items())
    epilog = f"commands:\n{listing}\n{EXAMPLES}"
    parser = Parser("insitu", "In-place bufferization of MLIR.", epilog)
    parser.add_argument("command", nargs="?", choices=COMMANDS, metavar="COMMAND")
    parser.add_argument("--version", action="store_true", help="name this version and its MLIR")
    if not parser.parse_args(arguments[:1]).version:
        parser.error(f"name a command: {', '.join(COMMANDS)}")
    print(version_text("insitu"))
    return 0


def main() -> NoReturn:
    run_command(run)
