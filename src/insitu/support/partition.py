"""Splits things into classes: by union-find, or by a key."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)
Member = TypeVar("Member")


class Partition(Generic[Item]):
    def __init__(self) -> None:
        self._parents: dict[Item, Item] = {}

    def find(self, item: Item) -> Item:
        parents = self._parents
        while (parent := parents.get(item)) is not None:
            parents[item] = item = parents.get(parent, parent)
        return item

    def join(self, leader: Item, item: Item) -> None:
        """Puts the set of `item` into that of `leader`, which keeps its representative."""
        leader, item = self.find(leader), self.find(item)
        if leader != item:
            self._parents[item] = leader


def grouped(members: Iterable[Member], key: Callable[[Member], Item]) -> dict[Item, list[Member]]:
    """Both the keys and the members of each keep their order."""
    groups: dict[Item, list[Member]] = {}
    for member in members:
        groups.setdefault(key(member), []).append(member)
    return groups
