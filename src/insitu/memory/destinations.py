"""Offers each new buffer a better place: where its contents are going, or a dying input.

An offer points the operand that would allocate, its *site*, at a *host* instead. The conflict test
accepts or refuses it after all other decisions, and a refused site allocates as before.

    %sum = linalg.add ... outs(%empty)             // the site
    %r = tensor.insert_slice %sum into %t[4] [4] [1]    // its host: that window of %t
"""

from bisect import bisect_left
from functools import cached_property

from insitu.analysis.contents import leave_place
from insitu.graph.indices import computable_from
from insitu.graph.locations import Root
from insitu.graph.models import ADDED, REGISTRY
from insitu.graph.nodes import (
    HIDDEN,
    Block,
    Contents,
    Function,
    Op,
    Operand,
    Origin,
    Priority,
    Value,
)
from insitu.graph.types import TensorType
from insitu.graph.views import Cast, Memref, Reshape, Slice, View
from insitu.memory.pressure import SLACK_BYTES, Early, Pressure
from insitu.options import Options

MAX_VIEWS = 4  # between a destination and a value that exists early enough


class Destinations:
    def __init__(self, function: Function, options: Options) -> None:
        self._function = function
        self._options = options
        self._last_use: dict[Root, int] = {}
        self._wanted: set[Root] = set()  # roots whose contents are copied somewhere
        self._escaping: set[Root] = set()  # roots that reach a slot, or a callee's result
        self._seen: set[Root] = set()  # memory that the caller or the input's own ops look at
        self._heads: dict[Value, Value] = {}  # the first value in the same place as each
        self._earliest: dict[Value, int] = {}  # how early each added value could be made
        self._early: dict[Value, Early] = {}  # the new buffer that each added value lies in
        self._added: list[Op] = []
        self.changed = False

    def offer(self) -> None:
        ops = self._function.ops
        candidates = [op for op in ops if op.destination is not None]
        if not candidates:
            return
        for op in ops:
            for operand in op.operands:
                root = operand.location.root
                self._last_use[root] = max(self._last_use.get(root, 0), op.tick)
                if operand.lands is not None and operand.needed:
                    self._wanted.add(root)
                if operand.targets and operand.targets[0].location.root is not root:
                    self._escaping.add(root)
        for op in candidates:
            if op.is_seen and op.destination is not None:
                self._seen.add(op.destination.location.root)
        for op in reversed(candidates):
            destination = op.destination
            assert destination is not None
            if destination.indexing is not None:
                self._offer_elementwise(op, destination)
            elif self._options.forward_destinations:
                parts = [source for source in op.operands if source.lands and source.needed]
                for source in sorted(parts, key=lambda source: -source.location.root.tick):
                    self._forward(source, destination, source.lands)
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
                op.start = op.tick = op.end = first.start - (first.ir is not None)
                # Its range begins before its own tick, which other added ops share.
                result.tick = op.tick - 1
        unused = {op for op in self._added if op.elided}
        for ops in (self._function.ops, *{op.block: op.block.ops for op in self._added}.values()):
            ops[:] = sorted((op for op in ops if op not in unused), key=self._order)
        values = (value for value in self._function.values if value.op not in unused)
        self._function.values = sorted(values, key=self._value_order)
        self._added = [op for op in self._added if op not in unused]

    @cached_property
    def _pressure(self) -> Pressure:
        return Pressure(self._function, self._last_use)

    def _order(self, op: Op) -> tuple[int, int]:
        return op.start, op.detail if op.ir is None else 0

    def _value_order(self, value: Value) -> tuple[int, int]:
        return value.tick, value.op.detail if value.op and value.op.ir is None else 0

    def _offer_elementwise(self, op: Op, destination: Operand) -> None:
        """Lets the op overwrite an input that dies there."""
        if destination.needed or not self._options.overwrite_inputs:
            return
        type_ = destination.named.type
        dying = [
            source
            for source in op.operands
            if source.indexing == destination.indexing
            and not source.writes
            and source.value.type is type_
            and self._dies_at(source, op)
        ]
        # A donated argument or a slot is best, since that buffer is there in any case.
        dying.sort(
            key=lambda source: (
                source.location.root in self._wanted,
                source.location.root.value is None,
                -source.location.root.tick,
            )
        )
        if not dying:
            return
        if _is_site(destination):
            self._host(destination, dying[0].value, None)
        elif self._options.forward_destinations:
            for source in dying:
                if source.location.root not in self._wanted and self._forward(source, destination):
                    return

    def _dies_at(self, source: Operand, op: Op) -> bool:
        """Whether the input fills a writable buffer of this block that nothing uses afterwards."""
        root = source.location.root
        if source.location.whole.frame is not None or self._last_use[root] > op.tick:
            return False
        if root in self._seen and root.site is None:
            return False
        if root.value is None:
            return root.tick > op.block.start
        is_own = root.value.origin is Origin.SLOT
        if root.value.origin is Origin.ARGUMENT:
            is_own = self._function.parameters[root.value.index].is_spare
        return is_own and root.value.block is op.block

    def _forward(self, source: Operand, destination: Operand, lands: View | None = None) -> bool:
        """Offers the place where `source` is going to the op that allocates its buffer."""
        location, block = source.location, source.op.block
        site = location.root.site
        if site is None or not _is_site(site) or site.op.block is not block or site.op.ir is None:
            return False
        if location.whole.frame is not None or destination.location.root is location.root:
            return False
        made, wanted = site.new_type, source.value.type
        if 0 in (wanted.shape or ()):
            return False  # MLIR refuses some empty windows, and there is nothing to gain.
        reshaped = location.frame is not None or made is not wanted
        if site.narrowed_to or (reshaped and not (made.is_static and wanted.is_static)):
            return False
        is_window = isinstance(lands, Slice)
        shape = lands.type.shape if isinstance(lands, Memref) else destination.named.type.shape
        if not is_window and shape != wanted.shape:
            return False  # Its users expect to know just as much of the shape.
        start = site.op.start
        if isinstance(lands, Slice | Memref) and lands.known_from >= start:
            return False
        is_seen = destination.location.root in self._seen
        if not source.op.may_forward or (is_seen and not self._goes_unnoticed(source, start)):
            return False
        host = self._place_before(destination, start)
        if host is None:
            return False
        early = self._early.get(host)
        if early and not self._can_afford(source, early):
            return False
        if lands is not None and not isinstance(lands, Cast):
            host = self._add_view(host, lands, wanted, block)
        if reshaped:
            host = self._add_view(host, Reshape(), made, block)
        self._host(site, host, destination)
        if is_seen:
            self._seen.add(location.root)
        return True

    def _can_afford(self, source: Operand, early: Early) -> bool:
        part, landing = source.location.root, source.op.start
        if early.bytes <= SLACK_BYTES:
            return True
        return self._pressure.admit(part, early, landing, in_step=source.lands is None)

    def _goes_unnoticed(self, source: Operand, start: int) -> bool:
        """Whether nothing can see `source` arrive early, or change it once it has landed."""
        root, op = source.location.root, source.op
        if self._last_use[root] > op.tick or root in self._escaping:
            return False
        return not self._has_memref_op(start, op.start)

    def _has_memref_op(self, start: int, end: int) -> bool:
        ticks = self._function.memref_ticks
        if bisect_left(ticks, start) < bisect_left(ticks, end):
            return True
        calls = self._function.calls
        after = bisect_left(calls, start, key=lambda call: call.start)
        return after < len(calls) and calls[after].start < end

    def _place_before(self, destination: Operand, start: int) -> Value | None:
        """A value in the same place as `destination` that exists, or can exist, before `start`."""
        block = destination.op.block
        views: list[Value] = []
        while True:
            if _is_site(destination) or _is_hosted(destination):
                base = self._hoist(destination, start, block)
                break
            base = destination.value
            if not self._exists_before(base, start):
                base = self._head(base)
            if destination.priority is Priority.NEVER or self._exists_before(base, start):
                base = None if destination.priority is Priority.NEVER else base
                break
            if base.source is None or len(views) == MAX_VIEWS or base in self._earliest:
                return None
            if base.view is not None:
                if not _can_repeat(base, start) or base.source.priority is Priority.NEVER:
                    return None
                views.append(base)
            destination = base.source
        for view in reversed(views if base else ()):
            assert base is not None and view.view is not None
            again = view.view if isinstance(view.view, Slice | Memref) else Reshape()
            base = self._add_view(base, again, view.type, block)
        return base

    def _exists_before(self, value: Value, start: int) -> bool:
        return self._earliest.get(value, value.tick) < start

    def _head(self, value: Value) -> Value:
        """The start of the chain of in-place updates that ends in `value`."""
        chain = []
        while value not in self._heads:
            source = value.source
            if source is None or value.view or source.priority >= Priority.OFFERED:
                self._heads[value] = value
            else:
                chain.append(value)
                value = source.value
        head = self._heads[value]
        self._heads.update(dict.fromkeys(chain, head))
        return head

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
            0 if named.type.is_static else named.tick,
            computable_from(*named.extents or ()),
            refill.known_from if refill else 0,
            self._earliest.get(site.value, site.value.tick) if site.original else 0,
        )
        if earliest >= start:
            return None
        if site.original is None or refill:
            made = self._add_view(site.value, None, named.type, block)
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
                self._early[made] = Early(named.type.bytes or 0, site.op.start)
            self._point(site, made)
            site.priority, site.follows, site.contents = Priority.PREFERRED, None, Contents.NONE
            site.in_place, site.needed = True, refill is not None
        return site.value

    def _add_view(self, source: Value, view: View | None, type_: TensorType, block: Block) -> Value:
        anchor = block.ops[-1]  # until `settle` finds its place
        tick = anchor.start
        model = REGISTRY.by_name[ADDED]
        op = Op(None, ADDED, model, block, tick, tick, tick, [], [], anchor.anchor)
        op.detail = len(self._added) + 1
        result = Value(None, type_, op, block, 0, tick, [], view=view, undefined=True)
        operand = Operand(op, HIDDEN, source, reads=False, targets=(result,))
        operand.priority, result.source = Priority.PREFERRED, operand
        op.operands.append(operand)
        op.results.append(result)
        source.uses.append(operand)
        known_from = view.known_from if isinstance(view, Slice | Memref) else 0
        self._earliest[result] = max(self._earliest.get(source, source.tick), known_from)
        if source in self._early:
            self._early[result] = self._early[source]
        self._added.append(op)
        return result

    def _host(self, site: Operand, host: Value, follows: Operand | None) -> None:
        leave_place(site, None, self._options)  # settles its contents, which stay as they are
        self._point(site, host)
        site.in_place, site.priority, site.follows = True, Priority.OFFERED, follows
        site.writes |= site.contents is Contents.RECOMPUTE
        site.needed = False

    def _point(self, site: Operand, value: Value) -> None:
        site.original, site.value = site.named, value
        value.uses.append(site)
        self.changed = True


def _is_site(operand: Operand) -> bool:
    """Whether the operand gets a new buffer that could as well be any other."""
    return operand.priority is Priority.NEVER and operand.reason is None and not operand.nominal


def _is_hosted(operand: Operand) -> bool:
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
