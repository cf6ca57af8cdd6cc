"""Orders for directed graphs: callees before callers, and blocks with each loop in one piece."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import Enum, auto
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


class Mark(Enum):
    LOOP_BEGINS = auto()
    LOOP_ENDS = auto()


def closure(start: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """`start`, and all that `step` leads to from there."""
    reached = set(start)
    pending = list(reached)
    while pending:
        for node in step(pending.pop()):
            if node not in reached:
                reached.add(node)
                pending.append(node)
    return reached


def predecessors(
    nodes: Iterable[Node], successors: Callable[[Node], Iterable[Node]]
) -> dict[Node, list[Node]]:
    """The edges turned round. A node that none leads to has no entry."""
    before: dict[Node, list[Node]] = {}
    for node in nodes:
        for successor in successors(node):
            before.setdefault(successor, []).append(node)
    return before


def first_to_reach(
    starts: Iterable[Node], step: Callable[[Node], Iterable[Node]]
) -> dict[Node, Node]:
    """For each node that `step` leads to, the first of `starts` from which it does."""
    found: dict[Node, Node] = {}
    for start in starts:
        pending = [start]
        while pending:
            if (node := pending.pop()) not in found:
                found[node] = start
                pending += step(node)
    return found


def components(
    roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]
) -> Iterator[list[Node]]:
    """Strongly connected components, each after all that it reaches (Tarjan, without recursion).

    A component lists its nodes in the order in which the search found them.
    """
    done = -1
    number: dict[Node, int] = {}
    open_nodes: list[Node] = []
    for root in roots:
        if root in number:
            continue
        number[root] = 0
        open_nodes.append(root)
        path, lows = [(0, iter(successors(root)))], [0]
        while path:
            position, pending = path[-1]
            for node in pending:
                seen = number.get(node)
                if seen is None:
                    number[node] = len(open_nodes)
                    path.append((len(open_nodes), iter(successors(node))))
                    lows.append(len(open_nodes))
                    open_nodes.append(node)
                    break
                if done < seen < lows[-1]:
                    lows[-1] = seen
            else:
                path.pop()
                low = lows.pop()
                if low < position:
                    lows[-1] = min(lows[-1], low)
                    continue
                component = open_nodes[position:]
                del open_nodes[position:]
                number.update(dict.fromkeys(component, done))
                yield component


def nested_order(successors: list[list[int]]) -> Iterator[int | Mark]:
    """The nodes that node 0 reaches, with every cycle between a pair of marks.

    Only an edge to the first node of a loop around it goes backwards, so a node follows its
    dominators, whether or not the graph is reducible.
    """

    def ordered(head: int, members: set[int] | None) -> list[list[int] | Mark]:
        def inside(node: int) -> list[int]:
            onward = (successor for successor in reversed(successors[node]) if successor != head)
            return [successor for successor in onward if members is None or successor in members]

        return list(components(inside(head), inside))

    yield 0
    pending = ordered(0, None)
    while pending:
        component = pending.pop()
        if isinstance(component, Mark):
            yield component
            continue
        head = component[0]
        if len(component) > 1 or head in successors[head]:
            yield Mark.LOOP_BEGINS
            pending.append(Mark.LOOP_ENDS)
            pending += ordered(head, set(component))
        yield head
