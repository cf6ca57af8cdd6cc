"""Reads LLVM's test files: where they are, and the commands of their RUN lines."""

import re
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path

from insitu.schedules.own_passes import OWN_PASSES
from insitu.schedules.scripts import INTERPRETER
from insitu.schedules.syntax import Nest, Pass

DEFAULT_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "upstream-tests"
_BUFFERIZING_STEP = re.compile(
    r"transform\.(bufferization\.|structured\.(bufferize_to_allocation|eliminate_empty_tensors)"
    rf'|apply_registered_pass\s+"({"|".join(OWN_PASSES)})")'
)


def bufferizing_passes(text: str) -> tuple[str, ...]:
    """The passes that do bufferization's work in this file."""
    return (*OWN_PASSES, INTERPRETER) if _BUFFERIZING_STEP.search(text) else OWN_PASSES


def commands(text: str) -> Iterator[str]:
    """The shell command of each RUN line, with continuations joined and DEFINEs expanded."""
    defined: dict[str, str] = {}
    pending = ""
    for keyword, line in re.findall(r"(?m)^\s*//\s*(RUN|DEFINE|REDEFINE):(.*)$", text):
        pending += " " + line.strip()
        if pending.endswith("\\"):
            pending = pending[:-1]
            continue
        if keyword == "RUN":
            for name, value in reversed(defined.items()):
                pending = pending.replace(name, value)
            yield pending.strip()
        else:
            name, _, value = pending.partition("=")
            defined[name.strip()] = value.strip()
        pending = ""


def stages(command: str) -> list[str]:
    return [stage.strip() for stage in command.split("|")]


def opt_arguments(stage: str, ours: Collection[str] = OWN_PASSES) -> list[str] | None:
    """The arguments of a stage that is mlir-opt with a bufferization pass, less redirections."""
    program, *arguments = shlex.split(re.sub(r"\d?>\s*\S+|<", " ", stage))
    return arguments if program == "mlir-opt" and any(n in stage for n in ours) else None


def is_ours(element: Pass | Nest, ours: Collection[str] = OWN_PASSES) -> bool:
    if isinstance(element, Pass):
        return element.name in ours
    return any(is_ours(inner, ours) for inner in element.elements)
