"""The one walk up a chain of values, such as from a view to the tensor that it shows.

Each user says which links it follows, with a `Step`: a function from a value to the one before it,
or to None where the chain ends.
"""

from collections.abc import Callable, Iterator

from insitu.program.nodes import Value

Step = Callable[[Value], Value | None]


def chain(value: Value | None, step: Step) -> Iterator[Value]:
    """`value`, and each before it in turn."""
    while value is not None:
        yield value
        value = step(value)


class Heads(dict[Value, Value]):
    """Maps a value to the last of its chain. Each link is walked once, whoever asks."""

    def __init__(self, step: Step) -> None:
        self._step = step

    def __missing__(self, value: Value) -> Value:
        walked = [value]
        while (link := self._step(walked[-1])) is not None and link not in self:
            walked.append(link)
        head = walked[-1] if link is None else self[link]
        for each in walked:
            self[each] = head
        return head
