"""Points an operand that would allocate, a *site*, at a place that exists by then, its *target*.

Where no value of the program is that place, this adds ops to the graph: views of a destination, and
destinations that are made ahead of their turn.
"""

from insitu.analysis.contents import leave_place
from insitu.coalesce.pressure import Early
from insitu.program.chains import Heads
from insitu.program.indices import computable_from
from insitu.program.models import ADDED, REGISTRY
from insitu.program.nodes import (
    HIDDEN,
    Block,
    Contents,
    Function,
    Op,
    Operand,
    Priority,
    Value,
)
from insitu.program.types import TensorType
from insitu.program.views import Memref, Reshape, Slice, View
from insitu.support.limits import SEARCH, give_up
from insitu.support.options import Options


class Targets:
    def __init__(self, function: Function, options: Options) -> None:
        self.changed = False
        self.early: dict[Value, Early] = {}  # the new buffer that each added value lies in
        self._function = function
        self._options = options
        # The start of each chain of in-place updates.
        self._heads = Heads(lambda value, by: not value.view and by.priority < Priority.OFFERED)
        self._earliest: dict[Value, int] = {}  # how early each added value could be made
        self._added: list[Op] = []

    def retarget(self, site: Operand, target: Value, follows: Operand | None) -> None:
        leave_place(site, None, self._options)  # settles its contents, which stay as they are
        self._point(site, target)
        site.in_place, site.priority, site.follows = True, Priority.OFFERED, follows
        site.writes |= site.contents is Contents.RECOMPUTE
        site.needed = False

    def place_before(self, destination: Operand, start: int) -> Value | None:
        """A value in the same place as `destination` that exists, or can exist, before `start`."""
        block = destination.op.block
        views: list[Value] = []
        while True:
            if is_site(destination) or _is_retargeted(destination):
                base = self._hoist(destination, start, block)
                break
            base = destination.value
            if not self._exists_before(base, start):
                base = self._heads[base]
            if destination.priority is Priority.NEVER or self._exists_before(base, start):
                base = None if destination.priority is Priority.NEVER else base
                break
            if base.source is None or base in self._earliest:
                return None
            if len(views) == SEARCH.destination_views:
                give_up("destination_views")
                return None
            if base.view is not None:
                is_barred = base.source.priority is Priority.NEVER or base.source.read_only
                if is_barred or not _can_repeat(base, start):
                    return None
                views.append(base)
            destination = base.source
        for view in reversed(views if base else ()):
            assert base is not None and view.view is not None
            again = view.view if isinstance(view.view, Slice | Memref) else Reshape()
            base = self.add_view(base, again, view.type, block)
        return base

    def add_view(self, source: Value, view: View | None, type_: TensorType, block: Block) -> Value:
        anchor = block.ops[-1]  # until `settle` finds its place
        point = anchor.start
        model = REGISTRY.by_name[ADDED]
        op = Op(None, ADDED, model, block, point, point, point, [], [], anchor.anchor)
        op.detail = len(self._added) + 1
        result = Value(None, type_, op, block, 0, point, [], view=view, undefined=True)
        operand = Operand(op, HIDDEN, source, reads=False, targets=(result,))
        operand.priority, result.source = Priority.PREFERRED, operand
        op.operands.append(operand)
        op.results.append(result)
        source.uses.append(operand)
        known_from = view.known_from if isinstance(view, Slice | Memref) else 0
        self._earliest[result] = max(self._earliest.get(source, source.point), known_from)
        if source in self.early:
            self.early[result] = self.early[source]
        self._added.append(op)
        return result

    def insert(self) -> None:
        """Puts the ops that were added into the function."""
        for op in self._added:
            op.block.ops.append(op)
        self._function.ops += self._added
        self._function.values += [op.results[0] for op in self._added]
        self.settle()

    def settle(self) -> None:
        """Moves each added op to just before the first op that still uses it, or drops it."""
        if not self._added:
            return
        for op in reversed(self._added):
            (result,) = op.results
            users = [use.op for use in result.live_uses()]
            op.elided = not users
            if users:
                first = min(users, key=lambda user: user.start)
                op.anchor = first.anchor
                op.start = op.point = op.end = first.start - (first.ir is not None)
                # Its range begins before its own point, which other added ops share.
                result.point = op.point - 1
            else:  # An op that is left out may still point here, where no buffer will be.
                for use in (use for use in result.uses if use.value is result):
                    use.in_place = False
        unused = {op for op in self._added if op.elided}
        for ops in (self._function.ops, *{op.block: op.block.ops for op in self._added}.values()):
            ops[:] = sorted((op for op in ops if op not in unused), key=self._order)
        values = (value for value in self._function.values if value.op not in unused)
        self._function.values = sorted(values, key=self._value_order)
        self._added = [op for op in self._added if op not in unused]

    def _exists_before(self, value: Value, start: int) -> bool:
        return self._earliest.get(value, value.point) < start

    def _hoist(self, site: Operand, start: int, block: Block) -> Value | None:
        """Moves the making of a site's buffer into an op of its own, which can come early."""
        named = site.named
        if site.op.ir is None:
            (made,) = site.op.results
            return made if self._exists_before(made, start) else None
        if site.op.block is not block or not (named.type.is_static or named.sizes or named.extents):
            return None
        if site.original is None:
            leave_place(site, None, self._options)
        refill = named.fill if site.contents is Contents.RECOMPUTE else None
        earliest = max(
            0 if named.type.is_static else named.point,
            computable_from(*named.extents or ()),
            refill.known_from if refill else 0,
            self._earliest.get(site.value, site.value.point) if site.original else 0,
        )
        if earliest >= start:
            return None
        if site.original is None or refill:
            made = self.add_view(site.value, None, named.type, block)
            maker = made.source
            assert maker is not None
            maker.priority, maker.follows, maker.original = (
                site.priority,
                site.follows,
                site.original,
            )
            maker.contents, maker.writes = site.contents, refill is not None
            maker.needed = refill is not None and site.original is None
            made.undefined, made.is_read = refill is None, True
            self._earliest[made] = earliest
            if site.original is None:
                self.early[made] = Early(named.type.bytes or 0, site.op.start)
            self._point(site, made)
            site.priority, site.follows, site.contents = Priority.PREFERRED, None, Contents.NONE
            site.in_place, site.needed = True, refill is not None
        return site.value

    def _point(self, site: Operand, value: Value) -> None:
        site.original, site.value = site.named, value
        value.uses.append(site)
        self.changed = True

    def _order(self, op: Op) -> tuple[int, int]:
        return op.start, op.detail if op.ir is None else 0

    def _value_order(self, value: Value) -> tuple[int, int]:
        return value.point, value.op.detail if value.op and value.op.ir is None else 0


def is_site(operand: Operand) -> bool:
    """Whether the operand gets a new buffer that could as well be any other."""
    return (
        operand.priority is Priority.NEVER and operand.reason is None and not operand.unbufferized
    )


def _is_retargeted(operand: Operand) -> bool:
    return operand.priority is Priority.OFFERED and operand.original is not None


def _can_repeat(value: Value, start: int) -> bool:
    """Whether the view that gives `value` can be taken again before `start`."""
    if isinstance(value.view, Slice | Memref):
        return value.view.known_from < start
    assert value.source is not None
    return (
        isinstance(value.view, Reshape)
        and value.type.is_static
        and value.source.value.type.is_static
    )
