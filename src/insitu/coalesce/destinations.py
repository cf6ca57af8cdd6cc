"""Offers each new buffer a better place: where its contents are going, or a dying input.

An offer points the operand that would allocate, its *site*, at a *target* instead. The conflict
test accepts or refuses it after all other decisions, and a refused site allocates as before.

    %sum = linalg.add ... outs(%empty)             // the site
    %r = tensor.insert_slice %sum into %t[4] [4] [1]    // its target: that window of %t
"""

from functools import cached_property

from insitu.coalesce.early_writes import EarlyWrites
from insitu.coalesce.pressure import SLACK_BYTES, Early, Pressure
from insitu.coalesce.targets import Targets, is_site
from insitu.program.memory_regions import Root
from insitu.program.nodes import (
    Function,
    Op,
    Operand,
    Origin,
)
from insitu.program.views import Cast, Memref, Reshape, Slice, View
from insitu.support.options import Options


class Destinations:
    def __init__(self, function: Function, targets: Targets, options: Options) -> None:
        self._targets = targets
        self._function = function
        self._options = options
        self._last_use: dict[Root, int] = {}
        self._wanted: set[Root] = set()  # roots whose contents are copied somewhere
        self._early_writes = EarlyWrites(function)

    def offer(self) -> None:
        ops = self._function.ops
        candidates = [op for op in ops if op.destination is not None]
        if not candidates:
            return
        for op in ops:
            for operand in op.operands:
                root = operand.location.root
                self._last_use[root] = max(self._last_use.get(root, 0), op.point)
                if operand.lands is not None and operand.needed:
                    self._wanted.add(root)
        for op in reversed(candidates):
            destination = op.destination
            assert destination is not None
            if destination.indexing is not None:
                self._offer_elementwise(op, destination)
            elif self._options.forward_destinations:
                parts = [source for source in op.operands if source.lands and source.needed]
                for source in sorted(parts, key=lambda source: -source.location.root.point):
                    self._forward(source, destination, source.lands)
        self._targets.insert()

    @cached_property
    def _pressure(self) -> Pressure:
        return Pressure(self._function, self._last_use)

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
            and self._early_writes.may_overwrite(destination, source)
        ]
        # A donated argument or a phi is best, since that buffer is there in any case.
        dying.sort(
            key=lambda source: (
                source.location.root in self._wanted,
                source.location.root.value is None,
                -source.location.root.point,
            )
        )
        if not dying:
            return
        if is_site(destination):
            self._targets.retarget(destination, dying[0].value, None)
            self._early_writes.note_overwrite(destination, dying[0])
        elif self._options.forward_destinations:
            for source in dying:
                if source.location.root not in self._wanted and self._forward(source, destination):
                    return

    def _dies_at(self, source: Operand, op: Op) -> bool:
        """Whether the input fills a writable buffer of this block that nothing uses afterwards."""
        root = source.location.root
        if source.location.whole.frame is not None or self._last_use[root] > op.point:
            return False
        if root.value is None:
            return root.point > op.block.start
        is_own = root.value.origin is Origin.PHI
        if root.value.origin is Origin.ARGUMENT:
            is_own = self._function.parameters[root.value.index].is_spare
        return is_own and root.value.block is op.block

    def _forward(self, source: Operand, destination: Operand, lands: View | None = None) -> bool:
        """Offers the place where `source` is going to the op that allocates its buffer."""
        location, block = source.location, source.op.block
        site = location.root.site
        if site is None or not is_site(site) or site.op.block is not block or site.op.ir is None:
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
        if not self._early_writes.is_harmless(source, destination, start):
            return False
        target = self._targets.place_before(destination, start)
        if target is None:
            return False
        early = self._targets.early.get(target)
        if early and not self._can_afford(source, early):
            return False
        if lands is not None and not isinstance(lands, Cast):
            target = self._targets.add_view(target, lands, wanted, block)
        if reshaped:
            target = self._targets.add_view(target, Reshape(), made, block)
        self._targets.retarget(site, target, destination)
        self._early_writes.note_forward(source, destination, start)
        return True

    def _can_afford(self, source: Operand, early: Early) -> bool:
        part, landing = source.location.root, source.op.start
        if early.bytes <= SLACK_BYTES:
            return True
        return self._pressure.admit(part, early, landing, in_step=source.lands is None)
