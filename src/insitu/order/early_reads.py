"""Moves the reads of a buffer ahead of the write that would clobber it, and so saves a copy.

    %new = tensor.insert %x into %t[%i]
    %old = tensor.extract %t[%j]          // goes first, and %new can be in place

Invariant: a wish that is granted becomes a constraint, so it binds every later order.
"""

from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from insitu.order.meter import Step, Temporary, number_of
from insitu.support.limits import SEARCH, give_up
from insitu.support.partition import grouped

SMALL_BLOCK = 256  # ops; any block may search as long as one of this size


class Wish(NamedTuple):
    """That some steps run before a write."""

    key: Hashable  # of the clash that it settles, if any
    write: Step
    needed: Sequence[Step]
    temporary: Temporary | None = None  # Its other readers go first too.
    is_whole: bool = False  # It is no use unless all of them can.


def reads_first(
    given: Sequence[Step], wishes: Iterable[Wish]
) -> tuple[list[Step], list[tuple[Wish, int]]]:
    """The new order, and the wishes that it grants, each with the number of its last read."""
    wished, granted = grouped(wishes, lambda wish: wish.write), []
    placed: dict[Step, None] = {}
    search = _Search(placed, SEARCH.early_read_work * max(len(given), SMALL_BLOCK))
    pending = [*reversed(given)]
    while pending:
        step = pending[-1]
        for wish in wished.pop(step, ()):
            if reads := search.reads_for(wish):
                step.follow(reads)
                granted.append((wish, max(map(number_of, reads))))
        if waited_for := [] if step in placed else [s for s in step.before if s not in placed]:
            pending += sorted(waited_for, key=number_of, reverse=True)
        else:
            placed[pending.pop()] = None
    return list(placed), granted


class _Search:
    def __init__(self, placed: dict[Step, None], allowance: int) -> None:
        self._placed, self._allowance = placed, allowance

    def reads_for(self, wish: Wish) -> list[Step]:
        """Those that can go before the write. Nothing if that would leave the copy."""
        waits = {wish.write: True}  # whether each step that is known waits for the write
        if any(self._waits(step, waits) for step in wish.needed):
            return []
        reads = list(wish.needed)
        for step, is_update in self._later_users(wish):
            if not (is_update or self._waits(step, waits)):
                reads.append(step)
            elif wish.is_whole:
                return []
            elif is_update or self._allowance < 0:
                break
        return [] if self._allowance < 0 else reads

    def _later_users(self, wish: Wish) -> Iterator[tuple[Step, bool]]:
        if wish.temporary is not None:
            users, writers = wish.temporary.users, wish.temporary.writers
            for index in range(bisect_right(users, wish.write.number, key=number_of), len(users)):
                yield users[index], users[index] in writers

    def _waits(self, start: Step, waits: dict[Step, bool]) -> bool:
        """Searches depth first, and notes the answer for each step on the way."""
        path = [(start, iter([start]))]
        while path:
            self._allowance -= 1
            if self._allowance < 0:
                give_up("early_read_work")
                return True
            step = next(path[-1][1], None)
            if step is None:
                waits.setdefault(path.pop()[0], False)
            elif waits.get(step):
                waits.update((each, True) for each, _ in path)
                return True
            elif step not in waits and step not in self._placed:
                path.append((step, iter(step.before)))
        return False
