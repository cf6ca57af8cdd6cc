"""Lists the runs that a test file asks for, and says how the two sides differ on one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from conformance.outcomes import FunctionFacts, Outcome
from conformance.suite import bufferizing_passes, commands, is_ours, opt_arguments, stages
from insitu.cli.opt.flags import SPLIT_MARKER, parse_flags
from insitu.schedules.syntax import Nest, Pass
from insitu.source import Input, parse
from insitu.support.errors import InsituError


class Mode(StrEnum):
    ANALYSIS = "analysis runs"
    FUZZER = "analysis runs in a shuffled order"  # The shuffles differ, so only failures count.
    REWRITE = "rewrites"


class Kind(StrEnum):
    REFUSED = "refused by insitu"
    CRASHED = "insitu crashed"
    INVALID = "output does not verify"
    ANNOTATIONS = "other annotations"
    OUT_OF_PLACE = "more operands out of place"
    SIGNATURE = "other signatures"
    COSTLIER = "more copies or allocations"
    DEALLOCATION = "the deallocation pipeline fails on ours only"


class Difference(NamedTuple):
    kind: Kind
    function: str
    detail: str = ""


@dataclass(frozen=True)
class Run:
    chunk: Input
    pipeline: Nest

    @property
    def mode(self) -> Mode:
        if "test-analysis-only" not in str(self.pipeline):
            return Mode.REWRITE
        return Mode.FUZZER if "=fuzzer" in str(self.pipeline) else Mode.ANALYSIS


def runs_of(path: Path, name: str) -> Iterator[Run]:
    """Each chunk that the bindings parse, under each distinct pipeline of the RUN lines."""
    data = path.read_bytes()
    pipelines = dict.fromkeys(_pipelines(data.decode()))
    if pipelines:
        for chunk in filter(_parses, Input(name, data).split(SPLIT_MARKER.encode())):
            yield from (Run(chunk, pipeline) for pipeline in pipelines)


def differences(mode: Mode, ours: Outcome, upstream: Outcome) -> list[Difference]:
    """How insitu failed, or else how its output differs. Upstream's must then be accepted too."""
    names = list(upstream.functions | ours.functions)
    first = next((name for name in names if name.startswith("@")), "(module)")
    if ours.status != "accepted":
        lines = ours.text.strip().splitlines()
        detail = {"refused": lines[0], "crashed": lines[-1], "invalid": " ".join(lines[1:2])}
        return [Difference(Kind[ours.status.upper()], first, detail[ours.status])]
    if mode is Mode.FUZZER:
        return []
    found = []
    # A copy may move between caller and callee, so only the chunk's total can be costlier.
    excess = _total(ours) - _total(upstream)
    for name in names:
        mine, theirs = (side.functions.get(name, FunctionFacts()) for side in (ours, upstream))
        more = [cost for cost in mine.costs - theirs.costs if cost in excess]
        detail = ", ".join(f"{mine.costs[cost]} {cost} for {theirs.costs[cost]}" for cost in more)
        if mode is Mode.ANALYSIS:
            if mine.annotations != theirs.annotations:
                found.append(Difference(Kind.ANNOTATIONS, name))
            if "operands out of place" in more:
                found.append(Difference(Kind.OUT_OF_PLACE, name, detail))
        else:
            if mine.signature != theirs.signature:
                found.append(Difference(Kind.SIGNATURE, name))
            if more:
                found.append(Difference(Kind.COSTLIER, name, detail))
    if upstream.deallocates and not ours.deallocates:
        found.append(Difference(Kind.DEALLOCATION, first))
    return found


def _total(outcome: Outcome) -> Counter[str]:
    return sum((facts.costs for facts in outcome.functions.values()), Counter())


def _pipelines(text: str) -> Iterator[Nest]:
    """The passes of each RUN line, up to the last one that insitu replaces."""
    ours = bufferizing_passes(text)
    for command in commands(text):
        arguments = opt_arguments(stages(command)[0], ours)
        elements = list(parse_flags(arguments).pipeline.elements) if arguments else []
        while elements and not is_ours(elements[-1], ours):
            elements.pop()
        if elements:
            yield Nest("builtin.module", tuple(map(_normalized, elements)))


def _normalized(element: Pass | Nest) -> Pass | Nest:
    if isinstance(element, Nest):
        return element
    return Pass(element.name, " ".join(sorted(element.options.split())))


def _parses(chunk: Input) -> bool:
    try:
        return len(parse(chunk, allow_unregistered=True).body.operations) > 0
    except InsituError:
        return False
