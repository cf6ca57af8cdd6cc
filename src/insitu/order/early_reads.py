"""Moves the reads of a buffer ahead of the write that would clobber it, and so saves a copy.

    %new = tensor.insert %x into %t[%i]
    %old = tensor.extract %t[%j]          // goes first, and %new can be in place

Invariant: a wish is granted whole or not at all, and one that is granted binds every later order.
"""

from collections.abc import Iterable, Sequence

from insitu.order.meter import Step, Temporary
from insitu.support.limits import SEARCH, give_up
from insitu.support.partition import grouped


def reads_first(given: Sequence[Step], wishes: Iterable[tuple[Step, Temporary]]) -> list[Step]:
    rank = {step: number for number, step in enumerate(given)}
    wished = grouped(wishes, lambda wish: wish[0])
    placed: dict[Step, None] = {}
    for step in given:
        for _, temporary in () if step in placed else wished.get(step, ()):
            if cone := _readers_without(step, temporary, placed):
                placed.update(dict.fromkeys(sorted(cone, key=rank.__getitem__)))
                step.follow(temporary.users)
        placed[step] = None
    return list(placed)


def may_read_first(write: Step, temporary: Temporary) -> bool:
    """A quick test, which only looks at what the last user follows directly."""
    last = temporary.users[-1] if temporary.users else write
    return last is not write and write not in last.before and bool(last.after)


def _readers_without(write: Step, temporary: Temporary, placed: dict[Step, None]) -> set[Step]:
    """The other users, and all that they wait for. Nothing if the write itself is among that."""
    if len(temporary.users) > SEARCH.early_read_steps:
        give_up("early_read_steps")
        return set()
    pending = [each for each in temporary.users if each is not write and each not in placed]
    found = set(pending)
    while pending and write not in found:
        if len(found) > SEARCH.early_read_steps:
            give_up("early_read_steps")
            return set()
        new = [each for each in pending.pop().before if each not in found and each not in placed]
        found.update(new)
        pending += new
    return set() if write in found else found
