"""The `insitu` command. Only the module of the chosen subcommand is imported."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from itertools import takewhile
from os.path import exists
from typing import NoReturn

from insitu.cli.process import run_command, version_text
from insitu.source.builds import BINDINGS_HELP
from insitu.support.errors import Note, UsageError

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
    """Raises a `UsageError` where argparse would print one and exit."""

    def __init__(self, prog: str, description: str | None = None, epilog: str | None = None):
        raw = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, None, description, epilog, formatter_class=raw, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, notes=[Note(f"see {self.prog} --help")])

    def parse_command(self, arguments: Sequence[str]) -> argparse.Namespace:
        self._require_known_variants(arguments)
        return self.parse_args(arguments)

    def _require_known_variants(self, arguments: Sequence[str]) -> None:
        """Refuses `--stats=xml` and `--stats json`, with the spellings that work.

        `--stats=json` is an option of its own, so that `--stats FILE` leaves FILE alone.
        """
        known = self._option_string_actions
        words = list(takewhile(lambda word: word != "--", arguments))
        for word, following in zip(words, [*words[1:], ""], strict=False):
            flag, sign, value = word.partition("=")
            variants = [each for each in known if each.startswith(f"{flag}=")]
            if variants and sign and word not in known:
                way_out = Note(f"write {' or '.join([flag, *variants])}")
                raise UsageError(f"{value!r} is not a value of {flag}", notes=[way_out])
            if f"{word}={following}" in variants and not exists(following):
                way_out = Note(f"write {word}={following}")
                raise UsageError(f"{word} takes its value only after '='", notes=[way_out])


def run(arguments: Sequence[str]) -> int | None:
    arguments = _command_first(arguments)
    if arguments and arguments[0] in COMMANDS:
        name, *rest = arguments
        command = import_module(f"insitu.cli.commands.{name}")
        parser = Parser(f"insitu {name}", COMMANDS[name], command.EXAMPLES)
        command.configure(parser)
        status: int | None = command.run(parser.parse_command(rest))
        return status
    listing = "".join(f"  {name:<11}{summary}\n" for name, summary in COMMANDS.items())
    epilog = f"commands:\n{listing}\n{EXAMPLES}"
    parser = Parser("insitu", "In-place bufferization of MLIR.", epilog)
    parser.add_argument("command", nargs="?", choices=COMMANDS, metavar="COMMAND")
    parser.add_argument("--version", action="store_true", help="name this version and its MLIR")
    parser.add_argument("--bindings", metavar="PACKAGE", help=BINDINGS_HELP)
    chosen = parser.parse_args(arguments)
    if not chosen.version:
        parser.error(f"name a command: {', '.join(COMMANDS)}")
    print(version_text("insitu", chosen.bindings))
    return 0


def _command_first(arguments: Sequence[str]) -> Sequence[str]:
    """`--bindings` may also stand before the command, as it does in an alias."""
    if arguments and arguments[0].partition("=")[0] == "--bindings":
        at = 1 if "=" in arguments[0] else 2  # where the command stands
        option, command, rest = arguments[:at], arguments[at : at + 1], arguments[at + 1 :]
        return [*command, *option, *rest]
    return arguments


def main() -> NoReturn:
    run_command(run)
