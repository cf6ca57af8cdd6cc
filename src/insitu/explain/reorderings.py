"""Puts into words which ops were moved, and what that gained."""

from collections.abc import Iterator
from typing import Any

from insitu.explain.stats import title_of
from insitu.explain.wording import counted, size_text
from insitu.plan.dump import moved_lines
from insitu.plan.result import Gain, Plan
from insitu.program.nodes import Function


def reordered_functions(plan: Plan) -> Iterator[tuple[Function, str]]:
    for function, planned in plan.functions.items():
        if planned.gain:
            moved = moved_lines(planned.edits.reorders.values())
            yield function, f"moved {moved} in {title_of(function)}, which {_gained(planned.gain)}"


def _gained(gain: Gain) -> str:
    told = [f"saves {counted(gain.copies, 'copy', 'copies')}"] if gain.copies else []
    if gain.peaks:
        told.append("lowers the peak from {} to {}".format(*map(size_text, gain.peaks)))
    elif gain.is_peak_lower:
        told.append("takes less memory")
    return " and ".join(told) or "copies fewer bytes"


def moves_as_json(plan: Plan) -> list[dict[str, Any]]:
    return [
        {
            "function": function.path,
            "moved_ops": sum(len(each.order.moved) for each in planned.edits.reorders.values()),
            "copies_saved": gain.copies,
            "peak_bytes_before": gain.peaks and gain.peaks[0],
            "peak_bytes_after": gain.peaks and gain.peaks[1],
        }
        for function, planned in plan.functions.items()
        if (gain := planned.gain)
    ]
