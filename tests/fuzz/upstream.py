"""Upstream's passes, which turn a random program into shapes that the generator does not write.

They run in `mlir-opt-22`, and schedules in a forked process, since either may abort.
"""

import os
import re
import subprocess
import traceback
from dataclasses import replace

from mlir import ir
from mlir.dialects import linalg

from tests.check.corruptions import in_child
from tests.support import parse

from .schedules import scheduled
from .transforms import ANY, named_sequence, ops_under

_STEPS = {
    "tiled": "tile_using_for %op{n} tile_sizes [2]",
    "tiled-to-forall": "tile_using_forall %op{n} tile_sizes [2]",
    "tiled-and-fused": "fuse %op{n} tile_sizes [2]",
}
_FLAGS = {
    "elementwise-fused": "--linalg-fuse-elementwise-ops",
    "scf-to-cf": "--convert-scf-to-cf",
}
PASSES = (*_STEPS, *_FLAGS)
_PATIENCE = 20  # seconds
_TILEABLE = re.compile(
    r"linalg\.(generic|fill|copy|add|sub|mul|max|map|matmul|matvec|transpose|broadcast)"
)


class PassFailed(Exception):
    """The pass is not installed, refused the program, aborted, or made invalid IR."""


def after_pass(sample, name):
    if name in _FLAGS:
        return replace(sample, text=_mlir_opt(sample.text, _FLAGS[name]))
    module = parse(sample.text)
    steps = [
        f"%op{n} = transform.structured.match attributes {{tile_{n}}} in %root : ({ANY}) -> {ANY}\n"
        f"%tiled{n}:2 = transform.structured.{_STEPS[name].format(n=n)} : ({ANY}) -> ({ANY}, {ANY})\n"
        # Consumers first, so that they take their producers with them.
        for n in reversed(range(_mark_tileable(module)))
    ]
    schedule = named_sequence("__transform_main", "".join(steps))
    functions = str(module).strip().removesuffix("}")
    text = _mlir_opt(f"{functions}{schedule}}}", "--transform-interpreter")
    # Fusion may repeat a materialization in a loop, where it names memory that is still needed.
    is_repeated = text.count("materialize_in") > sample.text.count("materialize_in")
    return replace(sample, text=_unmarked(text), may_conflict=sample.may_conflict or is_repeated)


def after_schedule(sample, name, seed):
    """The scheduled sample, and how often each step of the schedule changed it."""

    def work():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        try:
            return scheduled(sample.text, name, seed)
        except Exception:  # A fault of the schedule itself, which is not upstream's.
            return traceback.format_exc()

    answer = in_child(work, _PATIENCE)
    if answer is None:
        raise PassFailed("it aborts or does not end")
    if isinstance(answer, str):
        raise RuntimeError(answer)
    text, applied = answer
    # Padding may copy its result back with a materialization, into a tensor that is still needed.
    return replace(sample, text=text, may_conflict="materialize_in" in text), applied


def _is_tileable(op):
    """An op on tensors whose first loop is parallel. Tiling gets a reversed operand's sizes wrong."""
    if not (_TILEABLE.fullmatch(op.name) and op.results and op.results[0].type.rank):
        return False
    maps = [each.value for each in linalg.get_indexing_maps(op)]
    return str(maps[-1].results[0]) == "d0" and not any("-d" in str(each) for each in maps)


def _mark_tileable(module):
    """Numbers those ops, and returns their count."""
    ops = list(filter(_is_tileable, ops_under(module)))
    for number, op in enumerate(ops):
        op.attributes[f"tile_{number}"] = ir.UnitAttr.get(module.context)
    return len(ops)


def _unmarked(text):
    """Without the schedule, and without the marks, which would keep an op from being elided."""
    module = parse(text)
    module.body.operations[-1].erase()
    for op in ops_under(module):
        for name in [name for name in op.attributes if name.startswith("tile_")]:
            del op.attributes[name]
    return str(module)


def _mlir_opt(text, flag):
    command = ["mlir-opt-22", "--mlir-disable-threading", flag]
    try:
        done = subprocess.run(
            command, input=text, capture_output=True, text=True, timeout=_PATIENCE
        )
    except FileNotFoundError:
        raise PassFailed(f"{command[0]} is not installed") from None
    except subprocess.TimeoutExpired:
        raise PassFailed("it does not end") from None
    if done.returncode:
        raise PassFailed(done.stderr.partition("\n")[0])
    try:
        parse(done.stdout)
    except ir.MLIRError:
        # Such as a constant of dynamic shape, which the verifier lets through.
        raise PassFailed("its output does not parse") from None
    return done.stdout
