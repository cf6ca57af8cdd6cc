"""Finds the *trivial* phis: those to which the same thing arrives along every edge.

The thing is a memory region for `locate`, and a buffer once the operands are decided.

    %r = scf.for ... iter_args(%a = %t) {
      %b = tensor.insert %x into %a[%i]      // in place, so it is whatever %a is
      scf.yield %b                           // and so %a is always %t

A loop's phi cannot be asked until its body is done. So a first walk gives each such phi a thing of
its own, and finds the trivial ones. A second walk starts those from what they get on entry.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from insitu.program.nodes import Operand, Origin, Value
from insitu.support.partition import Partition

Thing = TypeVar("Thing", bound=Hashable)


@dataclass(slots=True)
class Phis(Generic[Thing]):
    passed: Callable[[Operand], Thing]
    can_keep: Callable[[Value, Thing], bool]
    _trivial: set[Value] = field(default_factory=set)

    def arrival(self, phi: Value) -> Thing | None:
        """What the phi holds, if that is known to be one thing along all its edges."""
        first = phi.incoming[0]
        thing, leader = self.passed(first), phi if is_loop_phi(phi) else first.targets[0]
        if is_loop_phi(leader):  # A loop's result goes the way of its block argument.
            is_one = leader in self._trivial
        else:
            is_one = all(self.passed(operand) is thing for operand in phi.incoming)
        return thing if is_one and self.can_keep(phi, thing) else None

    def find_trivial(self, values: Iterable[Value], held: Callable[[Value], Thing]) -> bool:
        """After the first walk. Tells whether a second one is needed."""
        phis = [value for value in values if value.origin is Origin.PHI]
        if not any(map(is_loop_phi, phis)):
            return False
        same: Partition[Thing] = Partition()
        # The second block of an scf.while cannot see the first one's phis, but may see their inits.
        undecided = {held(phi) for phi in phis if is_loop_phi(phi)}
        for phi in sorted(phis, key=lambda phi: max(phi.incoming[-1].op.start, phi.point)):
            leader = phi.incoming[0].targets[0]
            if leader is not phi and is_loop_phi(leader) and leader not in self._trivial:
                continue
            own = same.find(held(phi))
            arriving = {same.find(self.passed(operand)) for operand in phi.incoming} - {own}
            if len(arriving) != 1:
                continue
            if self.can_keep(phi, thing := arriving.pop()):
                same.join(thing, own)
                self._trivial.add(phi)
            elif thing in undecided and phi.op is None and not phi.incoming[1:]:
                same.join(thing, own)
                # If that phi is not trivial after all, two arguments that get it will differ.
                undecided.remove(thing)
        return any(map(is_loop_phi, self._trivial))


def is_loop_phi(value: Value) -> bool:
    return value.origin is Origin.PHI and value.incoming[-1].op.start > value.point


def is_in_scope(point: int, phi: Value) -> bool:
    """Whether what is defined at `point` is still visible where `phi` is."""
    owner = phi.op
    if owner is None:
        owner = phi.block.parent
        if owner is None or phi.incoming[0].op.block.successors:
            return True
    return point <= owner.start
