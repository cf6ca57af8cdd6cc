"""What each tensor takes of the peak in any plan, and which tensors may share those bytes.

Tensors are *kin* if some plan could put them in one buffer, if only one after the other. They are
one *body* if they could have the same bytes at once, as a view and its source do, or a part and
its concat.

Invariant: tensors of different bodies that are needed at once take the sum of their sizes. Whatever
lets planning share more memory has to be allowed for here.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from math import inf

from insitu.analysis.contents import Contents
from insitu.memory.frames import Frames
from insitu.program.nodes import Constraint, Function, Op, Operand, Origin, Value
from insitu.program.views import Slice
from insitu.support.options import Options
from insitu.support.partition import Partition


def _overwritable(op: Op) -> Iterator[Operand]:
    """Where it could leave a result: in a destination, or in an input that is in step with one."""
    written = [use for use in op.operands if use.writes]
    yield from written
    if steps := {_step_of(use) for use in written if use.indexing is not None}:
        yield from (use for use in op.operands if not use.writes and _step_of(use) in steps)


def _step_of(use: Operand) -> Hashable:
    return use.indexing, use.value.type.plain.element


class LeastSizes(dict[Value, int]):
    """The bytes of each tensor that no plan can avoid while it is needed.

    `called` has the least size of each call's results, and 0 for one that may not be new.
    """

    def __init__(
        self,
        function: Function,
        contents: Contents,
        called: Mapping[Value, int],
        frames: Frames,
        options: Options,
    ) -> None:
        self._function, self._contents, self._called = function, contents, called
        self._options, self._uses = options, [use for op in function.ops for use in op.operands]
        self.overwritable = {use for op in function.ops for use in _overwritable(op)}
        donate = options.donate
        self._writable = {n for n in function.parameters if function.is_writable(n, donate=donate)}
        self._kin, self._bodies = Partition[Value](), Partition[Value]()
        for first, second, is_one_body in self._links():
            if self._has_room_for_others(first):
                self._kin.join(first, second)
                if is_one_body:
                    self._bodies.join(first, second)
        self._join_patched()
        self._outside = self._kin_of(self._outside_the_peak())
        self._hot = self._kin_of(each for each in function.values if frames.is_hot(each.block))
        self._donated, self._largest_host = self._donations()
        self._room = sum(map(_room_in, self._donated))
        for value in function.values:
            size = 0 if self.is_outside(value) else self._own_size(value)
            self[value] = 0 if self.may_be_on_stack(value, size) else size

    def __missing__(self, value: Value) -> int:
        return 0

    def kin(self, value: Value) -> Value:
        return self._kin.find(value)

    def body(self, value: Value) -> Value:
        return self._bodies.find(value)

    def is_outside(self, value: Value) -> bool:
        return self.kin(value) in self._outside

    def may_be_in_argument(self, value: Value) -> bool:
        return self[value] <= self._largest_host.get(self.kin(value), -1)

    def may_be_on_stack(self, value: Value, size: int) -> bool:
        return size <= self._options.stack_limit and self.kin(value) in self._hot

    def beyond_arguments(self, held: Iterable[tuple[int, bool]]) -> int:
        """Adds up sizes. Of those marked True, only what the donated arguments cannot hold."""
        sums = [0, 0]
        for size, may_be_in_argument in held:
            sums[may_be_in_argument] += size
        return sums[False] + int(max(sums[True] - self._room, 0))

    def has_dynamic_buffer(self) -> bool:
        """Whether a tensor of unknown size is written, and has no other's buffer to lie in."""
        values = self._function.values
        hosts = (v for v in values if v.origin is Origin.ARGUMENT or v.type.bytes is not None)
        housed = self._kin_of(hosts) | self._outside
        return any(self._is_written(v) and self.kin(v) not in housed for v in values)

    def _kin_of(self, values: Iterable[Value]) -> set[Value]:
        return set(map(self.kin, values))

    def _links(self) -> Iterator[tuple[Value, Value, bool]]:
        """Pairs of kin, and whether they are one body."""
        blank: set[Value] = set()
        for value in self._function.values:
            source = value.source
            if source and not (source.writes and source.value in blank):
                yield source.value, value, not source.writes
            if self._options.recompute_fills and self._is_blank(value, blank):
                blank.add(value)
            rearranged = value.op.operands[0] if value.op and value.op.permutes else None
            for each in filter(None, (*value.incoming, value.mirrors, rearranged)):
                yield each.value, value, True
        for use in self._uses:
            op = use.op
            if op.destination and (use.inserted_at or use.is_inserted()):
                yield use.value, op.results[0] if op.results else op.destination.value, True
        for op in (op for op in self._function.ops if op.results):
            inputs = (use for use in op.operands if use in self.overwritable and not use.writes)
            if hosts := [use.value for use in inputs if self._has_room_for_others(use.value)]:
                # Any of them may take any result, and this links them all.
                yield from ((host, op.results[0], False) for host in hosts)
                yield from ((hosts[0], result, False) for result in op.results[1:])
        for call in (call for call in self._function.calls if call.results):
            may_alias = not all(map(self._called.get, call.results))
            yield from ((result, call.results[0], True) for result in call.results)
            yield from ((use.value, call.results[0], may_alias) for use in call.operands)

    def _has_room_for_others(self, value: Value) -> bool:
        """Not so what is read-only, nor the stand-in that all new tensors of a type start from."""
        if value.origin is Origin.ARGUMENT:
            return value.index in self._writable or value.index not in self._function.parameters
        is_stand_in = value.ir is None and value.origin is Origin.OPERAND
        return not (is_stand_in or value.origin is Origin.CONSTANT)

    def _is_blank(self, value: Value, blank: set[Value]) -> bool:
        """An empty or filled tensor ties its writers to no buffer, unless tiles are cut from it."""
        source, contents = value.source, self._contents
        if not (source and source.op.model.traits.pure and value.type.is_static) or value.view:
            return False
        is_new = source.constraint is Constraint.FRESH or source.value in blank
        is_cut = any(use.narrowed_to for use in value.uses)
        return is_new and not is_cut and (value in contents.undefined or value in contents.splats)

    def _join_patched(self) -> None:
        """Where part of a tensor is overwritten, any of its kin may lie in that part beforehand."""
        values = self._function.values
        sliced = {self.body(value) for value in values if isinstance(value.view, Slice)}
        writes = (use for use in self._uses if use.writes)
        in_part = (use for use in writes if use.window or self.body(use.value) in sliced)
        patched = self._kin_of(value for use in in_part for value in use.targets or [use.value])
        for value in values:
            if (kin := self.kin(value)) in patched:
                self._bodies.join(kin, value)

    def _outside_the_peak(self) -> Iterator[Value]:
        """Tensors whose kin may be in the input's own memory, or have more elements than bytes."""
        yield from (use.value for use in self._uses if use.on_memref or use.unbufferized)
        yield from self._function.exposed
        for value in self._function.values:
            is_foreign = value.origin in (Origin.MEMREF, Origin.TENSOR)
            if is_foreign or (value.view and value.view.may_overlap):
                yield value

    def _donations(self) -> tuple[set[Value], dict[Value, float]]:
        """The arguments that could hold other tensors, and the largest that each kin could have."""
        function = self._function
        arguments = (a for a in function.blocks[0].arguments if a.origin is Origin.ARGUMENT)
        given = list(filter(self._has_room_for_others, arguments))
        results = [use.value for op in function.returns for use in op.operands]
        sizes = {each.type.bytes for each in given} & {each.type.bytes for each in results}
        used = self._kin_of([*results, *filter(self._is_written, function.values)])
        donated = {a for a in given if a.type.bytes in sizes or self.kin(a) in used}
        hosts = sorted([*donated, *(r for r in results if r.type.bytes in sizes)], key=_room_in)
        return donated, {self.kin(host): _room_in(host) for host in hosts}

    def _is_written(self, value: Value) -> bool:
        """Whether an op that is sure to run gives it contents that cannot be filled in again."""
        op, source = value.op, value.source
        if op is None or value in self._contents.splats or op.model.traits.pure or op.permutes:
            return False
        return value in self._called or bool(source and source.writes)

    def _own_size(self, value: Value) -> int:
        size, op = value.type.bytes or 0, value.op
        if op and op.model.traits.rearranges and not self[op.operands[0].value]:
            return 0  # It may be folded.
        if value in self._donated or self._is_written(value):
            return self._called.get(value, size)
        if value in self._contents.splats or value in self._contents.undefined:
            return 0
        if value.origin is Origin.PHI:  # The peak counts every path.
            return min(size, max((self[each.value] for each in value.incoming), default=0))
        shown = op.operands[0] if op and op.permutes else value.source
        return min(size, self[shown.value]) if shown and not shown.writes else 0


def _room_in(value: Value) -> float:
    return inf if value.type.bytes is None else value.type.bytes
