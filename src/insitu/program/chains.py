"""Finds where a chain of aliases starts, in constant time on average however long it is."""

from collections.abc import Callable

from insitu.program.nodes import Operand, Value


class Heads(dict[Value, Value]):
    """Maps a value to its furthest source, going back for as long as `follows` allows."""

    def __init__(self, follows: Callable[[Value, Operand], bool]) -> None:
        self._follows = follows

    def __missing__(self, value: Value) -> Value:
        chain = []
        while value not in self and value.source and self._follows(value, value.source):
            chain.append(value)
            value = value.source.value
        head = self.setdefault(value, value)
        self.update(dict.fromkeys(chain, head))
        return head
