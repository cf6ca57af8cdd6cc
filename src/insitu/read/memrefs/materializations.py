"""Leads each `materialize_in_destination` into a tensor to the memory that the tensor names.

    %t = bufferization.to_tensor %m restrict writable
    %u = tensor.insert %x into %t[%i]
    bufferization.materialize_in_destination %s in %u    // must reach %m

A copy anywhere between %m and the materialization would lose the write, so every operand on the way
is *pinned*: it is in place, or the program is refused. The way may lead through views, updates,
loops and calls. Memory is named by a `to_tensor`, and by an argument of a public function.
"""

from collections.abc import Iterable, Iterator

from insitu.program.nodes import HIDDEN, Cause, Function, Op, Operand, Origin, Reason, Value
from insitu.support.errors import InsituError, Note
from insitu.support.graphs import closure


def pin_materializations(functions: list[Function], *, donate: bool) -> None:
    taken = [b.operand.targets[0] for f in functions for b in f.bridges if _is_to_tensor(b.operand)]
    ops = [op for function in functions for op in function.materializations]
    if not ops and not any(map(_is_writable, taken)):
        return
    ways = _Ways(functions, donate)
    public = filter(_is_called_from_outside, functions)
    arguments = [argument for function in public for argument in ways.arguments[function].values()]
    # Where its result is used, a materialization may only be meant to give that result a place.
    writable = [*filter(_is_writable, taken)]
    ways.pin(ops, [*writable, *ways.results_from(writable)])
    used = ways.used_values() if ops else set()
    ways.pin([op for op in ops if op.results[0] not in used], [*taken, *arguments])
    held = [operand.value for operand in ways.pinned if not operand.on_memref]
    seen = closure([*writable, *held], ways.later_values)
    for function in functions:
        function.seen = seen.intersection(function.values)
        operands = [o for op in function.ops for o in op.operands] if ways.pinned else []
        function.pinned = {o: ways.pinned[o] for o in operands if o in ways.pinned}
        function.deposits = ways.deposits.intersection(operands)


class _Ways:
    """The ways that a tensor's memory takes through the module, if every operand is in place."""

    def __init__(self, functions: list[Function], donate: bool) -> None:
        self._donate = donate
        self.pinned: dict[Operand, Op] = {}
        self.deposits: set[Operand] = set()
        self.arguments = {
            f: {a.index: a for a in f.blocks[0].arguments} if f.blocks else {} for f in functions
        }
        self._functions = functions
        self._owners = {a: f for f, arguments in self.arguments.items() for a in arguments.values()}
        self._callees: dict[Op, list[Function]] = {}  # all that each call may run
        self._calls: dict[Function, list[Op]] = {}
        self._entered: dict[Operand, list[Value]] = {}  # the arguments that each operand becomes
        self._passed: dict[Value, list[Operand]] = {}  # the reverse
        self._returned: dict[Operand, Function] = {}
        self._return_operands: dict[tuple[Function, int], list[Operand]] = {}  # the reverse
        self._mirrors = {v.mirrors: v for f in functions for v in f.values if v.mirrors}
        self._results = {(c, r.index): r for f in functions for c in f.calls for r in c.results}
        for function in functions:
            self._add_calls(function)
        # The results of a call that may be an update or a view of each operand, and the reverse.
        self._derived: dict[Operand, dict[Value, None]] = {}
        self._derived_from: dict[Value, dict[Operand, None]] = {}
        self._derive_results()

    def _add_calls(self, function: Function) -> None:
        for operand in (operand for op in function.returns for operand in op.operands):
            self._returned[operand] = function
            self._return_operands.setdefault((function, operand.index), []).append(operand)
        for call in function.calls:
            callee = function.callee(call)
            targets = [callee] if callee else _indirect_callees(function, call)
            self._callees[call] = targets
            for target in targets:
                self._calls.setdefault(target, []).append(call)
            for operand in (operand for operand in call.operands if operand.index != HIDDEN):
                for target in targets:
                    argument = self.arguments[target].get(_argument_number(operand))
                    if argument is not None and argument.type is operand.value.type:
                        self._entered.setdefault(operand, []).append(argument)
                        self._passed.setdefault(argument, []).append(operand)

    def _derive_results(self) -> None:
        """Follows each argument of a callee to its returns, and so through the calls on the way."""
        # For each value, a bit for each argument of its function that it may be derived from.
        bits = {a: 1 << n for callee in self._calls for n, a in self.arguments[callee].items()}
        returned: dict[tuple[Function, int], int] = {}  # likewise for each result
        pending = list(bits)
        while pending:
            value = pending.pop()
            for use in value.uses if value in bits else ():
                for later in self._targets(use):
                    if bits[value] & ~bits.get(later, 0):
                        bits[later] = bits.get(later, 0) | bits[value]
                        pending.append(later)
                if (function := self._returned.get(use)) and use.index != HIDDEN:
                    known = returned.get((function, use.index), 0)
                    returned[function, use.index] = known | bits[value]
                    for number in _positions(bits[value] & ~known):
                        pending += self._derive(self.arguments[function][number], use.index)

    def _derive(self, argument: Value, index: int) -> Iterator[Value]:
        """Notes at each call that this result may come from the argument. Gives what is passed."""
        for operand in self._passed.get(argument, ()):
            if result := self._results.get((operand.op, index)):
                self._derived.setdefault(operand, {})[result] = None
                self._derived_from.setdefault(result, {})[operand] = None
                yield operand.value

    def _targets(self, use: Operand) -> list[Value]:
        """The values of the same function that lie in the operand's memory."""
        if use.op in self._callees:
            return list(self._derived.get(use, ()))
        if use.on_memref or (use.reason is not None and use.reason.cause is Cause.REQUESTED):
            return []
        targets = [target for target in use.targets if target.origin is not Origin.TENSOR]
        return [*targets, self._mirrors[use]] if use in self._mirrors else targets

    def _sources(self, value: Value) -> Iterable[Operand]:
        if value.origin is Origin.RETURNED:
            return self._derived_from.get(value, ())
        source = value.source or value.mirrors
        if source is not None:
            return [source] if source.on_memref or value in self._targets(source) else []
        return value.incoming if value.origin is Origin.PHI else ()

    def _received(self, use: Operand) -> list[Value]:
        """If the operand is returned, the results that it becomes in the callers."""
        calls = self._calls.get(self._returned[use], ()) if use in self._returned else ()
        return [result for call in calls if (result := self._results.get((call, use.index)))]

    def later_values(self, value: Value) -> Iterator[Value]:
        for use in value.uses:
            yield from self._targets(use)
            yield from self._entered.get(use, ())

    def results_from(self, tensors: list[Value]) -> list[Value]:
        """The results of calls that are one of these tensors, which their callees have taken."""

        def later(value: Value) -> Iterator[Value]:
            for use in value.uses:
                yield from self._targets(use)
                for result in self._received(use):
                    results.append(result)
                    yield result

        results: list[Value] = []
        closure(tensors, later)
        return results

    def pin(self, materializations: list[Op], roots: list[Value]) -> None:
        """Pins what lies between one of `roots` and the destination of one of the ops."""
        named, named_roots = closure(roots, self.later_values), set(roots)
        # The way is walked backwards. With each operand: may it go on in the callers, which it may
        # not once it has gone into a callee, and has it crossed no view so far?
        pending = [(op.operands[1], op, True, True) for op in reversed(materializations)]
        seen: set[tuple[Operand, bool, bool]] = set()
        while pending:
            operand, op, may_return, is_whole = pending.pop()
            value = operand.value
            if (operand, may_return, is_whole) in seen or not (value in named or operand.on_memref):
                continue
            seen.add((operand, may_return, is_whole))
            self.pinned.setdefault(operand, op)
            self.deposits.update([operand] if is_whole else [])
            if operand.on_memref:
                continue
            if value in named_roots or value in self._owners:
                self._require_writable(value, op)
            before = [*self._sources(value), *(self._passed.get(value, ()) if may_return else ())]
            pending += [(o, op, may_return, is_whole and value.view is None) for o in before]
            callees = self._callees.get(value.op, ()) if value.op and before else ()
            for callee in callees:
                returned = self._return_operands.get((callee, value.index), ())
                pending += [(o, op, False, False) for o in returned]

    def _require_writable(self, root: Value, op: Op) -> None:
        if root.origin is Origin.RETURNED:
            what = "a memref that a callee returns as a tensor"
            cure = "that result is a copy: return the memref, and take its tensor here"
        elif root.source is None:
            if self._owners[root].is_writable(root.index, donate=self._donate):
                return
            cure = "mark it {bufferization.writable = true}, or pass --donate"
            marks = self._owners[root].parameters[root.index].attributes
            cure = "change its bufferization.writable to true" if "writable" in marks else cure
            what = f"argument {root.index} of @{self._owners[root].name}"
        elif root.source.read_only or root.source.reason == Reason(Cause.REQUESTED):
            what, cure = "this tensor's memref", "mark its to_tensor as `restrict writable`"
        else:
            return
        raise InsituError(
            f"'{op.name}' must work in its destination's memory, but {what} may not be written",
            op.place,
            [Note("the destination comes from here", root.place), Note(cure)],
        )

    def used_values(self) -> set[Value]:
        """The tensors whose contents something looks at, or a public function returns."""
        before: dict[Value, list[Value]] = {}
        read: list[Value] = []
        for function in self._functions:
            for use in (use for op in function.ops for use in op.operands):
                later = self._passed_on(use)
                if later is None:
                    read.append(use.value)
                for value in later or ():
                    before.setdefault(value, []).append(use.value)
        return closure(read, lambda value: before.get(value, ()))

    def _passed_on(self, use: Operand) -> list[Value] | None:
        """The tensors that the operand's contents only become part of. None if it is read."""
        op, function = use.op, self._returned.get(use)
        if function is not None:
            return None if _is_called_from_outside(function) else self._received(use)
        if op in self._callees:
            return self._entered.get(use) if op.detail is not None else None
        if use.inserted_at is not None and op.destination is not None and not op.is_seen:
            mirrored = op.destination.value.mirrors  # A parallel_insert_slice has no result.
            return list(op.results or (mirrored.targets if mirrored else ()))
        if use in self._mirrors or (use.index == HIDDEN and op.edges and not op.block.successors):
            return self._targets(use)
        if use.reads and not use.passes:
            return None
        return [*use.targets] if use.reads or not use.writes else []


def _positions(bits: int) -> Iterator[int]:
    """Those of the bits that are set."""
    while bits:
        yield (highest := bits.bit_length() - 1)
        bits ^= 1 << highest


def _indirect_callees(caller: Function, call: Op) -> list[Function]:
    type_ = call.anchor.operands[0].type
    taken = (function for function in caller.scope.values() if function.address_taken)
    return [f for f in taken if f.type == type_]


def _argument_number(operand: Operand) -> int:
    """An indirect call's first operand is its callee."""
    return operand.index - (operand.op.detail is None)


def _is_to_tensor(bridge: Operand) -> bool:
    return bool(bridge.targets) and bool(bridge.op.arity)


def _is_writable(tensor: Value) -> bool:
    return tensor.op is not None and "writable" in tensor.op.anchor.attributes


def _is_called_from_outside(function: Function) -> bool:
    return function.converts_signature and not function.has_known_callers
