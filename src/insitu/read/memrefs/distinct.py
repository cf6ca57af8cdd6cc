"""Shows that two memrefs of one class are different memory at the moment of a call.

A class says only that its members may meet at some time. These two never do at once:

    scf.for ... iter_args(%old = %a, %new = %b) {
      call @step(%old, %new)
      scf.yield %new, %old
"""

from insitu.program.index_ops import constant_of
from insitu.program.models import traits_of
from insitu.program.side_effects import Role
from insitu.program.strides import constant_slice
from insitu.program.traits import Shows
from insitu.program.types import element_bytes, element_count, extents
from insitu.read.memrefs.address_graph import Node
from insitu.read.memrefs.memref_flow import MemrefFlow, Way
from insitu.read.memrefs.memref_summaries import Fate
from insitu.support.bindings import IrValue, bindings_of
from insitu.support.editing import producer_of
from insitu.support.limits import SEARCH, give_up

# Any of these may lead from a window to the rest of its allocation.
BEYOND_WINDOW = Fate.WIDENED | Fate.INDIRECT | Fate.ESCAPES | Fate.LENT


class Distinct:
    def __init__(self, flow: MemrefFlow) -> None:
        self._flow = flow
        made = (made.node for made in flow.made if made.site.effects.role is Role.ALLOCATE)
        self._new = {*made, *flow.on_stack}
        # Not the elements of an argument, where this function may have stored anything.
        self._arguments = {n for port, n in flow.ports if not (port.is_result or port.is_elements)}
        self._arriving: dict[Node, dict[Way, Node]] = {}  # what each edge passes to it
        for edge, passings in flow.passings.items():
            for node, receivers in passings:
                for receiver in receivers:
                    self._arriving.setdefault(receiver, {})[edge] = node
        for node in flow.escaped.onward:  # An op that is not known may pass these anything.
            self._arriving.pop(node, None)

    def are_distinct(self, one: Node, other: Node) -> bool:
        """By induction over the edges: each pair that is met again is taken to be distinct."""
        pending = [(one, other)]
        seen = set(pending)
        for first, second in pending:
            if len(pending) > SEARCH.distinct_pairs:
                give_up("distinct_pairs")
                return False
            stay_within = not (first.fate | second.fate) & BEYOND_WINDOW
            if stay_within and _are_separate_windows(first.value, second.value):
                continue
            earlier = self._pairs_behind(first.base, second.base)
            if earlier is None:
                return False
            pending += [pair for pair in earlier if pair not in seen]
            seen.update(earlier)
        return True

    def _pairs_behind(self, first: Node, second: Node) -> list[tuple[Node, Node]] | None:
        """The pairs that must be distinct for these two to be. None if nothing would show it."""
        if first is second:
            return None
        one, other = self._arriving.get(first), self._arriving.get(second)
        if one is not None and other is not None:
            are_siblings = first.block is second.block and one.keys() == other.keys()
            return [(one[edge], other[edge]) for edge in one] if are_siblings else None
        if first in self._arguments and second in self._arguments:
            told = self._flow.passed_together
            return None if told.find(first) is told.find(second) else []
        named = [node for node in (first, second) if node in self._new or node in self._arguments]
        globals_ = [name for node in (first, second) if (name := _global_name(node.value))]
        is_known = len(named) + len(set(globals_)) == 2
        return [] if is_known and not (globals_ and self._arguments.intersection(named)) else None


def _global_name(memref: IrValue | None) -> str | None:
    op = None if memref is None else producer_of(memref)
    is_global = op is not None and traits_of(op.name).side_effects.role is Role.GLOBAL
    return op.attributes["name"].value if op and is_global else None


def _are_separate_windows(one: IrValue | None, other: IrValue | None) -> bool:
    """Whether both are taken from one contiguous memref, at fixed places that do not meet."""
    if one is None or other is None:
        return False
    (source, first), (same, second) = _window(one), _window(other)
    if not first or not second or source != same:
        return False
    fixed = ((a, b) for a, b in zip(first, second, strict=True) if a is not None and b is not None)
    return any(a.stop <= b.start or b.stop <= a.start for a, b in fixed)


def _window(memref: IrValue) -> tuple[IrValue | None, list[range | None]]:
    """The memref that it is cut from, and its extent there in each dimension, if that is fixed."""
    op, ir = producer_of(memref), bindings_of(memref)
    if op is None or (shows := traits_of(op.name).shows) not in (Shows.SLICE, Shows.BYTES):
        return None, []
    source = op.operands[0]
    if shows is Shows.BYTES:
        start, item = constant_of(op.operands[1], ir), element_bytes(memref.type.element_type)
        count = element_count(extents(memref.type.shape))
        return source, [_extent(start, item and count and item * count, 1)]
    layout = source.type.layout
    if isinstance(layout, ir.StridedLayoutAttr) or not layout.value.is_permutation:
        return None, []  # Its own elements might overlap.
    return source, [_extent(*span) for span in zip(*constant_slice(op, ir), strict=True)]


def _extent(offset: int | None, size: int | None, stride: int | None) -> range | None:
    if offset is None or size is None or stride is None or stride <= 0:
        return None
    return range(offset, offset + (size - 1) * stride + 1)
