"""Weighs a copy that is saved against memory that is taken earlier.

To build a part inside its destination, the whole destination must exist by then. For a skip
connection that means holding a large buffer across half a network.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from insitu.program.memory_regions import Root
from insitu.program.nodes import Op, Operand
from insitu.support.limits import SEARCH, give_up
from insitu.support.usage import Usage

# A saved copy is worth this much more peak memory.
SLACK_FRACTION = 0.05
SLACK_BYTES = 1 << 16


@dataclass(slots=True, eq=False)
class Early:
    """A destination's buffer, and the point from which it is needed so far."""

    bytes: int
    start: int


class Pressure:
    """An estimate of the live bytes over a function, from before anything is decided."""

    def __init__(
        self, ops: list[Op], operands: Iterable[Operand], last_use: dict[Root, int]
    ) -> None:
        """`ops` are those that write a destination."""
        import numpy as np

        # A buffer is live through its last op, and so ends one point later. But an elementwise op
        # is taken to overwrite the input that dies there, so those two never count together.
        in_step = {op.point for op in ops if op.destination and op.destination.indexing}
        self._ends = {
            root: op_point + (op_point not in in_step)
            for root, op_point in last_use.items()
            if root.allocation is not None and root.allocation.new_type.bytes
        }
        self._usage = Usage((root.point, end, _bytes(root)) for root, end in self._ends.items())
        self._levels = np.array(self._usage.levels, dtype=np.float64)
        # At an insertion, part and destination both count, which forwarding would save. Elsewhere
        # the level is reached in any case, so to rise that far costs nothing.
        insertions = {o.op.start for o in operands if o.inserted_at is not None}
        pairs = zip(self._usage.points, self._usage.levels, strict=True)
        self._unavoidable = max([0, *(level for point, level in pairs if point not in insertions)])

    def admit(self, part: Root, destination: Early, insertion: int, *, in_step: bool) -> bool:
        """Counts `part` as lying in `destination`, unless copying it at `insertion` takes less."""
        if part not in self._ends:
            return True
        position, levels, size = self._usage.position, self._levels, _bytes(part)
        lifetime = levels[position(part.point) : position(self._ends[part])]
        if lifetime.size > SEARCH.weighed_allocations:  # Weighing it would be quadratic.
            give_up("weighed_allocations")
            return True
        earlier = levels[position(part.point) : position(destination.start)]
        if earlier.size:
            # The level at the insertion if the part is copied there after all.
            copied = levels[position(insertion + 1) - 1] + (size if in_step else 0)
            limit = max(self._unavoidable, copied) * (1 + SLACK_FRACTION) + SLACK_BYTES
            if earlier.max() + destination.bytes - size > limit:
                return False
            earlier += destination.bytes
            destination.start = part.point
        lifetime -= size
        return True


def _bytes(root: Root) -> int:
    return (root.allocation and root.allocation.new_type.bytes) or 0
