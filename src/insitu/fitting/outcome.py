"""What fitting has done and what that costs, as data and in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from insitu.explain.wording import counted, exact_size_text, printable
from insitu.program.nodes import Op
from insitu.support.errors import Diagnostic, Note, SourceLocation

MOST_LISTED = 12
CUT_SHORT = "the search reached its limit, so a lower size may yet be met"


class Kind(StrEnum):
    FUSION = "fusion"
    RECOMPUTATION = "recomputation"
    STRIPS = "strips"


class Change(NamedTuple):
    kind: Kind
    op: str  # the name of the last op that it takes in
    place: SourceLocation | None  # that op's location
    ops: int  # how many it takes in
    strips: int = 0
    dim: int = 0  # of that op's result

    @staticmethod
    def of(kind: Kind, ops: Sequence[Op], strips: int = 0, dim: int = 0) -> "Change":
        return Change(kind, ops[-1].name, ops[-1].place, len(ops), strips, dim)

    def __str__(self) -> str:
        ops = f"this {self.op}"
        ops += f" and {counted(self.ops - 1, 'op')} before it" if self.ops > 1 else ""
        if self.kind is Kind.STRIPS:
            return f"runs {ops} in {self.strips} strips of dimension {self.dim}"
        return f"fuses {ops}" if self.kind is Kind.FUSION else f"runs {ops} again, later on"

    def as_json(self) -> dict[str, Any]:
        place = self.place and str(self.place)
        strips = {"strips": self.strips, "dimension": self.dim} if self.strips else {}
        return {"kind": self.kind, "op": self.op, "location": place, "ops": self.ops, **strips}


@dataclass(frozen=True, slots=True)
class Fitted:
    """Peaks are in bytes, with the stack. Arithmetic is a count of scalar operations."""

    peak_before: int
    peak: int
    arithmetic_before: int
    arithmetic: int
    changes: Sequence[Change]
    unknown: str | None = None  # why some buffers are left out of both peaks
    is_cut_short: bool = False  # The search reached its limit of effort.

    @property
    def added_arithmetic(self) -> float:
        """As a share of what there was."""
        return (self.arithmetic - self.arithmetic_before) / max(self.arithmetic_before, 1)

    def __str__(self) -> str:
        return str(self.remark(None))

    def remark(self, place: SourceLocation | None) -> Diagnostic:
        before, after = map(exact_size_text, (self.peak_before, self.peak))
        message = f"the peak is {before}, and nothing is changed"
        if self.changes:
            cost = f"{self.added_arithmetic:.1%} more" if self.added_arithmetic > 0 else "no more"
            message = f"the peak falls from {before} to {after}, for {cost} arithmetic"
        return Diagnostic("remark", message, place, tuple(self._notes()))

    def _notes(self) -> Iterator[Note]:
        if self.unknown:
            yield Note(f"that leaves some memory out: {self.unknown}")
        if self.is_cut_short:
            yield Note(CUT_SHORT)
        # The strips of one op may be cut again, and each has that op's place.
        alike = list(Counter(self.changes).items())
        for change, count in alike[:MOST_LISTED]:
            place = change.place and change.place._replace(file=printable(change.place.file))
            times = f", {count} times" if count > 1 else ""
            yield Note(printable(str(change)) + times, place)
        if rest := [change.kind for change, count in alike[MOST_LISTED:] for _ in range(count)]:
            kinds = ", ".join(f"{kind}: {rest.count(kind)}" for kind in Kind if kind in rest)
            yield Note(f"and {counted(len(rest), 'more change')} ({kinds})")

    def as_json(self) -> dict[str, Any]:
        return {
            "peak_bytes_before": self.peak_before,
            "peak_bytes": self.peak,
            "peak_incomplete_because": self.unknown,
            "limit_reached": self.is_cut_short,
            "arithmetic_before": self.arithmetic_before,
            "arithmetic": self.arithmetic,
            "changes": [change.as_json() for change in self.changes],
        }
