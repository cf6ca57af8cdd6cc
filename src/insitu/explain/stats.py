"""The figures of a plan: static counts of what its rewrite will hold, and its memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from insitu.explain.bound import live_bytes_bounds
from insitu.explain.needs import ArgumentSizes, Needs, require_fit
from insitu.explain.spaces import Memory, peaks_by_space, spaces_in
from insitu.explain.wording import counted, exact_size_text, printable, shortened, size_text
from insitu.memory.provisions import is_public
from insitu.memory.storage import Slot, Source
from insitu.plan.copies import Copy, copies_in
from insitu.plan.edits import Edits
from insitu.plan.occupancy import Occupancy, Unknown, occupancies
from insitu.plan.result import Plan
from insitu.program.nodes import Function, Op, Ownership
from insitu.support.limits import ONLY_FOR_THE_PEAK

MAX_LISTED_FUNCTIONS = 20


@dataclass(frozen=True, slots=True)
class Figures:
    allocations: int
    copies: list[Copy]
    known_peak: int  # leaves out whatever is unknown
    unknown: Unknown | None
    bound: int | None
    stack: int  # in bytes, which the peak leaves out
    limits_reached: Sequence[str] = ()

    @property
    def peak(self) -> int | None:
        return None if self.unknown else self.known_peak

    @property
    def known_bytes_copied(self) -> int:
        return sum(copy.tensor.bytes or 0 for copy in self.copies)

    @property
    def bytes_copied(self) -> int | None:
        is_known = all(copy.tensor.bytes is not None for copy in self.copies)
        return self.known_bytes_copied if is_known else None

    def as_json(self) -> dict[str, Any]:
        return {
            "allocations": self.allocations,
            "copies": len(self.copies),
            "bytes_copied": self.bytes_copied,
            "peak_bytes": self.peak,
            "live_bytes_bound": self.bound,
            "stack_bytes": self.stack,
            "peak_unknown_because": self.unknown and self.unknown.value,
            "limits_reached": list(self.limits_reached),
        }

    def cells(self) -> list[str]:
        """One short text for each of `HEADINGS`."""
        sizes = (self.bytes_copied, self.peak, self.bound, self.stack)
        counts = [f"{self.allocations:,}", f"{len(self.copies):,}"]
        return counts + ["unknown" if size is None else size_text(size) for size in sizes]


HEADINGS = (
    "allocations",
    "copies",
    "bytes copied",
    "peak bytes",
    "live-bytes bound",
    "stack bytes",
)


@dataclass(frozen=True, slots=True)
class Stats:
    total: Figures  # counts are summed over the functions; of sizes it has the largest
    functions: dict[Function, Figures]  # those with a body, in the module's order
    memory: dict[Function, Occupancy]  # callees before their callers
    plan: Plan
    sizes: ArgumentSizes

    def needs(self, function: Function) -> Needs:
        return Needs(self.plan, function, self.sizes)

    def measured(self, memory: Memory) -> Memory:
        """The memory for the given argument sizes. Private functions count only at calls."""
        if not self.sizes:
            return memory
        entries = (f for f in memory if f.has_unseen_callers or not (f.is_private and f.is_called))
        return {f: self.needs(f).measured(memory[f]) for f in entries}

    def as_json(self) -> dict[str, Any]:
        listed = [
            {"name": function.path, **figures.as_json(), **self.needs(function).as_json()}
            for function, figures in self.functions.items()
        ]
        spaces = [
            {"space": name, "peak_bytes": peak.peak}
            for name, peak in peaks_by_space(self.plan).items()
        ]
        return {**self.total.as_json(), "spaces": spaces, "functions": listed}


def measure(plan: Plan, sizes: ArgumentSizes | None = None) -> Stats:
    """Needs a plan that has not been applied. `sizes` turn formulas into numbers."""
    require_fit(list(plan.functions), sizes or {})
    memory, bounds = occupancies(plan), live_bytes_bounds(plan)
    functions = {
        function: Figures(
            _count_allocations(planned.edits),
            copies_in(planned),
            memory[function].usage.peak,
            memory[function].unknown,
            bounds[function],
            plan.chains.stack_bytes[function],
            _limits_that_matter(planned.limits_reached, memory[function], bounds[function]),
        )
        for function, planned in plan.functions.items()
        # The ops outside any function are listed only if they hold tensors.
        if function.blocks and (function.name or function.values)
    }
    return Stats(_total(list(functions.values())), functions, memory, plan, sizes or {})


def _limits_that_matter(limits: Sequence[str], memory: Occupancy, bound: int | None) -> list[str]:
    """The search for a lower peak has lost nothing by its limits, if the peak is at the floor."""
    is_at_floor = not memory.unknown and memory.usage.peak == bound
    return [limit for limit in limits if not (is_at_floor and limit in ONLY_FOR_THE_PEAK)]


def _count_allocations(edits: Edits) -> int:
    """The allocations on the heap that the rewrite will build."""
    unpooled = (alloc for at, alloc in edits.allocs.items() if at not in edits.draws)
    unleased = (alloc for alloc in unpooled if alloc.at not in edits.leases)
    own = [alloc.tensor for alloc in unleased if not (alloc.reuses or alloc.storage)]
    own += [clone.tensor for at, clone in edits.clones.items() if at not in edits.draws]
    # An unranked buffer takes a second allocation, for the list of its sizes.
    unranked = sum(tensor.shape is None and not tensor.plain.is_opaque for tensor in own)
    slots = (slot for at, listed in edits.slots.items() if isinstance(at, Op) for slot in listed)
    for_loops = sum(not (slot.home or _is_given(slot, edits)) for slot in slots)
    sources = [storage.source for listed in edits.storages.values() for storage in listed]
    storages = sources.count(Source.HEAP) + sources.count(Source.RESULT)
    for_calls = sum(not (each.home or at in edits.draws) for at, each in edits.supplies.items())
    lends = (lend for listed in edits.lends.values() for lend in listed)
    for_calls += sum(not lend.home and lend.workspace.bytes != 0 for lend in lends)
    return len(own) + unranked + for_loops + storages + for_calls


def _is_given(slot: Slot, edits: Edits) -> bool:
    """Whether a loop's slot is always the buffer of an init, and so is never allocated."""
    return bool(slot.donor and edits.ownership(edits.moves[slot.donor].buffer) is Ownership.ALWAYS)


def _total(parts: list[Figures]) -> Figures:
    bounds = [part.bound for part in parts]
    return Figures(
        sum(part.allocations for part in parts),
        [copy for part in parts for copy in part.copies],
        max((part.known_peak for part in parts), default=0),
        next((part.unknown for part in parts if part.unknown), None),
        None if None in bounds else max(filter(None, bounds), default=0),
        max((part.stack for part in parts), default=0),
        sorted({limit for part in parts for limit in part.limits_reached}),
    )


def title_of(function: Function) -> str:
    return shortened(f"@{function.path}") if function.name else "the module's own ops"


def format_stats(stats: Stats) -> str:
    lines = summary_lines(stats)
    if limits := ", ".join(stats.total.limits_reached):
        lines += ["", f"reached search limits, which may cost copies or memory: {limits}"]
    if len(stats.functions) > 1:
        lines += ["", *_function_table(stats)]
    return "\n".join(lines)


def summary_lines(stats: Stats) -> list[str]:
    return [*_total_lines(stats.total), *_space_lines(stats.plan), *_needs_lines(stats)]


def _space_lines(plan: Plan) -> Iterator[str]:
    if len(spaces_in(plan)) > 1:
        yield ""
        for name, peak in peaks_by_space(plan).items():
            size = f"unknown: {peak.unknown.value}" if peak.unknown else exact_size_text(peak.known)
            yield printable(f"peak in space {name}: {size}")


def _needs_lines(stats: Stats) -> Iterator[str]:
    if not stats.plan.options.plans_memory:
        return
    needs = ((f, list(stats.needs(f).lines())) for f in stats.functions if is_public(f))
    listed = [(function, lines) for function, lines in needs if lines]
    for function, lines in listed[:MAX_LISTED_FUNCTIONS]:
        yield from ("", printable(title_of(function)), *(f"  {line}" for line in lines))
    if (more := len(listed) - MAX_LISTED_FUNCTIONS) > 0:
        yield f"and {counted(more, 'more public function')}: --stats=json lists them all"


def _total_lines(total: Figures) -> list[str]:
    copied, peak = exact_size_text(total.known_bytes_copied), exact_size_text(total.known_peak)
    if unsized := sum(copy.tensor.bytes is None for copy in total.copies):
        copied = f"unknown: {copied}, and {counted(unsized, 'copy', 'copies')} of dynamic size"
    if total.unknown:
        peak = f"unknown: {total.unknown.value}; the rest peaks at {peak}"
    bound = "unknown" if total.bound is None else exact_size_text(total.bound)
    texts = (
        total.allocations,
        len(total.copies),
        copied,
        peak,
        bound,
        exact_size_text(total.stack),
    )
    return [f"{heading + ':':<18}{text}" for heading, text in zip(HEADINGS, texts, strict=True)]


def by_weight(stats: Stats) -> list[Function]:
    """The functions, those with the highest peak and the most copies first."""

    def weight(function: Function) -> tuple[bool, int, int]:
        figures = stats.functions[function]
        return figures.unknown is not None, figures.known_peak, len(figures.copies)

    return sorted(stats.functions, key=weight, reverse=True)


def _function_table(stats: Stats) -> list[str]:
    functions = by_weight(stats)
    rows = [["function", *HEADINGS]] + [
        [printable(title_of(function)), *stats.functions[function].cells()]
        for function in functions[:MAX_LISTED_FUNCTIONS]
    ]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows]
    if (more := len(functions) - MAX_LISTED_FUNCTIONS) > 0:
        lines.append(f"and {counted(more, 'more function')}: --stats=json lists them all")
    return lines
