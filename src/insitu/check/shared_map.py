"""A map from small integers that is cheap to copy, and to compare with one of its copies.

A function may have 10,000 buffers live across 10,000 branches. Each branch copies the state and
each join compares two, so both must cost only as much as has changed.

Invariant: a node that two maps share is never written to, and no node but the root is empty.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")

LEAF_BITS = 6
BRANCH_BITS = 12
_EMPTY: dict[int, Any] = {}


class SharedMap(Generic[Item]):
    """A tree of three levels. Copies share each node until one of them changes it."""

    __slots__ = ("_own_leaves", "_root")

    def __init__(self) -> None:
        self._root: dict[int, dict[int, dict[int, Item]]] = _EMPTY
        self._own_leaves: dict[int, dict[int, Item]] = {}

    def __bool__(self) -> bool:
        return bool(self._root)

    def copy(self) -> SharedMap[Item]:
        copy: SharedMap[Item] = SharedMap()
        copy._root, self._own_leaves = self._root, {}
        return copy

    def get(self, key: int) -> Item | None:
        return self._root.get(key >> BRANCH_BITS, _EMPTY).get(key >> LEAF_BITS, _EMPTY).get(key)

    def put(self, key: int, item: Item | None) -> None:
        """An item that is false, such as None or an empty set, removes the key."""
        if item:
            self._leaf(key)[key] = item
        elif self.get(key) is not None:
            leaf = self._leaf(key)
            del leaf[key]
            if not leaf:
                branch = self._root[key >> BRANCH_BITS]
                del branch[key >> LEAF_BITS], self._own_leaves[key >> LEAF_BITS]
                if not branch:
                    del self._root[key >> BRANCH_BITS]

    def items(self) -> Iterator[tuple[int, Item]]:
        for branch in self._root.values():
            for leaf in branch.values():
                yield from leaf.items()

    def beyond(self, other: SharedMap[Item]) -> list[tuple[int, Item]]:
        """The entries that `other` lacks, or holds another object for."""
        return [
            (key, item)
            for branch, other_branch in _differing(self._root, other._root)
            for leaf, other_leaf in _differing(branch, other_branch)
            for key, item in leaf.items()
            if other_leaf.get(key) is not item
        ]

    def _leaf(self, key: int) -> dict[int, Item]:
        leaf = self._own_leaves.get(key >> LEAF_BITS)
        if leaf is None:
            if not self._own_leaves:
                self._root = dict(self._root)
            high, middle = key >> BRANCH_BITS, key >> LEAF_BITS
            branch = self._root[high] = dict(self._root.get(high, _EMPTY))
            leaf = branch[middle] = self._own_leaves[middle] = dict(branch.get(middle, _EMPTY))
        return leaf


def _differing(node: dict[int, Any], other: dict[int, Any]) -> list[tuple[Any, Any]]:
    """The children of `node` that `other` does not share, each with its counterpart there."""
    pairs = ((child, other.get(key, _EMPTY)) for key, child in node.items())
    return [(child, counterpart) for child, counterpart in pairs if child is not counterpart]
