"""Union-find."""

from collections.abc import Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)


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
