"""One pass over a block: its steps in a preferred order, but with a *detour* wherever one pays.

    %grad = linalg.matmul ...       // live from here
    ...                             // the rest of the backward pass
    %new = linalg.sub %w, %grad     // a detour runs this at once, which ends %grad

A detour runs all that still uses a temporary, and then all that uses what those steps have made.

Invariant: each step comes after all that it must follow, so any order that this gives is legal.
"""

from collections.abc import Sequence
from heapq import heappop, heappush
from math import inf

from insitu.order.meter import Step, Temporary, TrialMeter
from insitu.support.limits import SEARCH, give_up


def order_within(preferred: Sequence[Step], ceiling: int) -> dict[Step, int]:
    """Gives the steps in their new order, each with its level.

    A step that would rise above the ceiling waits for as long as any other can run.
    """
    return _Pass(preferred, ceiling).run()


class _Waiting:
    """By how much each waiting step would raise the level, in a tree of minima over the ranks."""

    def __init__(self, count: int) -> None:
        self._leaves = 1 << count.bit_length()
        self._tree = [inf] * (2 * self._leaves)

    @property
    def least(self) -> float:
        return self._tree[1]

    def put(self, rank: int, rise: float) -> None:
        tree, node = self._tree, self._leaves + rank
        while node and tree[node] != rise:
            tree[node] = rise
            rise, node = min(rise, tree[node ^ 1]), node // 2

    def first_within(self, room: float) -> int | None:
        tree, node = self._tree, 1
        if tree[node] > room:
            return None
        while node < self._leaves:
            node = 2 * node + (tree[2 * node] > room)
        return node - self._leaves


class _Pass:
    def __init__(self, preferred: Sequence[Step], ceiling: int) -> None:
        self._preferred, self._ceiling = preferred, ceiling
        self._rank = {step: rank for rank, step in enumerate(preferred)}
        self._meter = TrialMeter()
        self._done: dict[Step, int] = {}  # in order, each with its level
        self._missing = {step: len(step.before) for step in preferred}
        self._ready = [rank for rank, step in enumerate(preferred) if not step.before]
        self._waiting = _Waiting(len(preferred))
        self._depth: dict[Step, int] = {}  # the most steps in a row that it has to follow
        for step in preferred:
            self._depth[step] = 1 + max(map(self._depth.__getitem__, step.before), default=0)
        self._deepest = 0  # of all that have run, if only on trial
        self._allowance = SEARCH.detour_work * len(preferred)

    def run(self) -> dict[Step, int]:
        while step := self._run_next():
            ran = [step]
            self._release(step)
            while ran:
                for temporary in ran.pop().touches:
                    ran += self._detour(temporary)
        return self._done

    def _run_next(self) -> Step | None:
        ready, waiting, level = self._ready, self._waiting, self._meter.level
        while ready or waiting.least < inf:
            rank = waiting.first_within(self._ceiling - level)
            is_forced = rank is None and not ready
            rank = waiting.first_within(waiting.least) if is_forced else rank
            if rank is None or (ready and ready[0] < rank):
                rank = heappop(ready)
            else:
                waiting.put(rank, inf)
            step = self._preferred[rank]
            if step in self._done:
                continue
            during = self._meter.run(step)
            if is_forced or during <= max(self._ceiling, level):
                self._ceiling = max(self._ceiling, during)
                self._note(step, during)
                return step
            self._meter.undo()
            waiting.put(rank, during - level)
        return None

    def _note(self, step: Step, level: int) -> None:
        """The meter has run the step."""
        self._done[step] = level
        self._deepest = max(self._deepest, self._depth[step])

    def _release(self, step: Step) -> None:
        for later in step.after:
            self._missing[later] -= 1
            if not self._missing[later]:
                heappush(self._ready, self._rank[later])

    def _detour(self, temporary: Temporary) -> list[Step]:
        """Runs the steps, and gives them, if they leave less live than before."""
        tried: list[Step] = []
        meter, pending = self._meter, [temporary]
        lowest, length = meter.level, 0
        while pending:
            ended = pending.pop()
            cone = self._cone(ended, SEARCH.detour_steps - len(tried))
            if not cone or (not tried and self._comes_next(cone)) or not self._fits(cone):
                continue
            tried += cone
            made = (each for step in cone for each in step.touches if each.users[0] is step)
            pending += sorted(made, key=lambda each: each.bytes)
            if meter.level < lowest:
                lowest, length = meter.level, len(tried)
        self._take_back(len(tried) - length)
        for step in tried[:length]:
            self._release(step)
        return tried[:length]

    def _cone(self, temporary: Temporary, most: int) -> list[Step]:
        """The users that are left, with all that they still wait for. Nothing if they are many."""
        if not self._meter.held.get(temporary) or temporary.users[-1] is self._preferred[-1]:
            return []
        if self._allowance < 0:
            give_up("detour_work")
            return []
        # It has at least one step of each depth that no step has come to yet.
        is_deep = self._depth[temporary.users[-1]] - self._deepest > most
        if is_deep or len(temporary.users) > SEARCH.detour_steps:
            give_up("detour_steps")
            return []
        pending = [step for step in temporary.users if step not in self._done]
        found = set(pending)
        while pending and len(found) <= most:
            before = pending.pop().before
            self._allowance -= 1 + len(before)
            new = [step for step in before if step not in found and step not in self._done]
            found.update(new)
            pending += new
        if len(found) > most:
            give_up("detour_steps")
            return []
        return sorted(found, key=self._rank.__getitem__)

    def _comes_next(self, cone: list[Step]) -> bool:
        first, last = self._rank[cone[0]], self._rank[cone[-1]]
        return last - first < len(cone) and (not self._ready or first <= self._ready[0])

    def _fits(self, cone: list[Step]) -> bool:
        """Runs the steps, unless one of them rises above the ceiling."""
        for count, step in enumerate(cone, 1):
            self._note(step, self._meter.run(step))
            if self._done[step] > self._ceiling:
                self._take_back(count)
                return False
        return True

    def _take_back(self, count: int) -> None:
        for _ in range(count):
            del self._done[self._meter.undo()]
