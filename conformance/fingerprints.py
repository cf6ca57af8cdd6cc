"""Prints a hash of insitu's output for each program, to show that a change alters no output.

    python -m conformance.fingerprints DIR... > before.txt    # and again on the other checkout

It uses only the public API, so `PYTHONPATH` can point it at any version.
"""

import argparse
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from mlir import ir

import insitu

OPTIMISATIONS = (
    *("recompute_fills", "overwrite_inputs", "disjoint_windows", "forward_destinations"),
    *("strided_views", "fold_constants", "reorder", "reuse_buffers"),
)
UPSTREAM = {
    **dict.fromkeys((*OPTIMISATIONS, "deallocate"), False),
    "stack_limit": 0,
    "donate": True,
    "function_boundary_type_conversion": "infer-layout-map",
}
SETTINGS = {
    "defaults": {},
    "donate-arena": {"donate": True, "arena": True, "analysis_heuristic": "top-down"},
    "drop-in": {**UPSTREAM, "allow_unknown_ops": True},
}


def programs(directories: list[Path]) -> Iterator[tuple[str, str]]:
    for directory in directories:
        for path in sorted(directory.rglob("*.mlir")):
            for number, chunk in enumerate(re.split(r"(?m)^// -----.*$", path.read_text())):
                yield f"{directory.name}/{path.relative_to(directory)}#{number}", chunk


def outcome(text: str, options: dict[str, object], context: ir.Context) -> str:
    try:
        module = ir.Module.parse(text, context)
    except ir.MLIRError:
        return "does not parse"
    try:
        insitu.bufferize(module, **options)
        printed = module.operation.get_asm(assume_verified=True)
    except insitu.InsituError as error:
        printed = str(error)
    return hashlib.sha256(printed.encode()).hexdigest()[:16]


def main() -> None:
    parser = argparse.ArgumentParser("python -m conformance.fingerprints", description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, metavar="DIR")
    context = ir.Context()
    context.allow_unregistered_dialects = True
    context.enable_multithreading(False)
    for name, text in programs(parser.parse_args().directories):
        for label, options in SETTINGS.items():
            print(name, label, outcome(text, options, context))


if __name__ == "__main__":
    main()
