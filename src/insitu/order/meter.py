"""A block as *steps* that touch *temporaries*: enough to tell its memory in any order of its ops.

It is an estimate, and far quicker than a plan. Whoever goes by it has the planner confirm the end.

Invariant: a temporary is live from the first step that touches it to the last.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass(slots=True, eq=False, repr=False)
class Temporary:
    """A buffer, with all its views and updates. One that is there in any case has no bytes."""

    bytes: int
    users: list["Step"] = field(default_factory=list)  # in the order of the text
    writers: set["Step"] = field(default_factory=set)  # those that update it in place


@dataclass(slots=True, eq=False, repr=False)
class Step:
    """One op. If it touches nothing it is *light*, as a view, a constant or an index is."""

    number: int  # its place in the block as that was read
    touches: Sequence[Temporary] = ()
    # For a temporary that it makes, those whose memory that can have if they end here.
    takes: dict[Temporary, Sequence[Temporary]] = field(default_factory=dict)
    inner: int = 0  # the bytes that only its regions or its callee need
    before: dict["Step", None] = field(default_factory=dict)  # must run earlier
    after: list["Step"] = field(default_factory=list)

    def touch(self, temporaries: Iterable[Temporary]) -> None:
        self.touches = tuple(dict.fromkeys(temporaries))
        for temporary in self.touches:
            temporary.users.append(self)

    def follow(self, steps: Iterable["Step"]) -> None:
        for step in steps:
            if step is not self and step not in self.before:
                self.before[step] = None
                step.after.append(self)


def number_of(step: Step) -> int:
    return step.number


class Meter:
    """Runs steps one by one, and counts the bytes that are live."""

    def __init__(self) -> None:
        self.level = 0
        self.held: dict[Temporary, int] = {}  # by each live temporary
        self._touches: dict[Temporary, int] = {}  # so far

    def users_left(self, temporary: Temporary) -> int:
        return len(temporary.users) - self._touches.get(temporary, 0)

    def run(self, step: Step) -> int:
        """Gives the level while it runs."""
        held, touches = self.held, self._touches
        ending = set()
        for temporary in step.touches:
            count = touches[temporary] = touches.get(temporary, 0) + 1
            if count == len(temporary.users):
                ending.add(temporary)
            if count == 1:
                held[temporary] = temporary.bytes
                self.level += temporary.bytes
        for made, inputs in step.takes.items() if ending else ():
            dying = [each for each in inputs if each in ending]
            if dying and touches[made] == 1:
                taken = min(dying, key=held.__getitem__)
                ending.remove(taken)
                # It takes over memory that is there in any case, or else that of a temporary.
                self.level -= (size := held.pop(taken)) or held[made]
                held[made] = held[made] if size else 0
        during = self.level + step.inner
        for temporary in ending:
            self.level -= held.pop(temporary)
        return during


class TrialMeter(Meter):
    """A meter that can take steps back."""

    def __init__(self) -> None:
        super().__init__()
        # Each step, with the level before it and what the temporaries that it touches held then.
        self._log: list[tuple[Step, int, list[int | None]]] = []

    def run(self, step: Step) -> int:
        self._log.append((step, self.level, [*map(self.held.get, step.touches)]))
        return super().run(step)

    def undo(self) -> Step:
        step, self.level, held = self._log.pop()
        for temporary, size in zip(step.touches, held, strict=True):
            self._touches[temporary] -= 1
            if size is None:
                self.held.pop(temporary, None)
            else:
                self.held[temporary] = size
        return step


def levels_of(order: Iterable[Step]) -> list[int]:
    return list(map(Meter().run, order))


def peak_of(order: Iterable[Step]) -> int:
    return max(levels_of(order), default=0)


def forced_level(order: Sequence[Step], at: int) -> int:
    """What stays live at this step in any order: it is made on the way there, and used beyond."""
    meter = Meter()
    for step in order[:at]:
        meter.run(step)
    earlier, later = _reached(order[at], "before"), _reached(order[at], "after")
    free = (
        size
        for each, size in meter.held.items()
        if earlier.isdisjoint(each.users) or later.isdisjoint(each.users)
    )
    avoidable = sum(free)
    # An input that another order lets end here could hold the result.
    shared = (each for inputs in order[at].takes.values() for each in inputs)
    avoidable += sum(
        each.bytes
        for each in shared
        if meter.users_left(each) > 1 and later.intersection(each.users) == {order[at]}
    )
    return meter.run(order[at]) - avoidable


def _reached(start: Step, direction: str) -> set[Step]:
    found, pending = {start}, [start]
    while pending:
        for step in getattr(pending.pop(), direction):
            if step not in found:
                found.add(step)
                pending.append(step)
    return found
