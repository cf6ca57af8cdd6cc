"""Builds each result in its out param.

Invariant: at a return, an out param holds nothing but the family of its own result. So a result
that has to be copied there overwrites nothing that another still needs.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from insitu.memory.buffers import joined
from insitu.memory.families import Families
from insitu.memory.lodgers import Lodger, Lodgers
from insitu.memory.ownership import Owners
from insitu.memory.storage import Deliver, Delivery, Detour, Home, Homes, Span, Storage
from insitu.program.formulas import is_at_most
from insitu.program.nodes import Buffer, Operand, Ownership
from insitu.support.partition import grouped


class Outputs:
    """The out params of one function, and when each is taken."""

    def __init__(self, owners: Owners, lodgers: Lodgers, outs: Mapping[int, Storage]) -> None:
        self._owners, self._assigned = owners, owners.assignment
        self.lodgers, self._outs = lodgers, outs
        self._function = function = self._assigned.flow.function
        self._taken: dict[Storage, list[Span]] = {out: [] for out in outs.values()}
        self._detours: dict[Operand, Detour] = {}
        self._returns = [op.start for op in function.returns]
        self._delivered = [
            o for op in function.returns for o in op.edges[0].operands if o.index in outs
        ]

    def house_results(self, families: Families) -> list[Lodger]:
        """Gives each family that is returned its first slot in that result's out param."""
        assigned, housed = self._assigned, []
        members = {families.sharing.find(family[0]): family for family in families.all}
        sharing = joined(assigned.sharers())
        returned = (o for op in self._function.returns for o in op.edges[0].operands)
        passes = Counter((o.op, sharing.find(assigned.buffer_of(o))) for o in returned)
        by_family = grouped(self._delivered, lambda o: families.sharing.find(assigned.buffer_of(o)))
        # A buffer that is made on the return's own edge has nowhere else to go.
        for root, operands in sorted(
            by_family.items(), key=lambda pair: pair[1][0] not in assigned.new
        ):
            first, family = operands[0], members.get(root)
            is_shared = any(passes[o.op, sharing.find(assigned.buffer_of(o))] > 1 for o in operands)
            lodger = self.lodgers.of_family(family, is_result=True) if family else None
            if lodger is None or (is_shared and lodger.members[1:]) or lodger.frame.outer:
                why = Detour.TWICE if is_shared else Detour.UNPLANNED
                self._detours.update(dict.fromkeys(operands, why if family else Detour.GIVEN))
                continue
            own = [each for each in operands if each.index == first.index]
            out = self._outs[first.index]
            is_whole = all(self._is_all_of(each, out) for each in own)
            has_room = is_whole and (self._is_result(lodger, out) or self.fits(lodger, out))
            if has_room and self._take(out, lodger.spans[0], len({each.op for each in own})):
                lodger.homes.append(Home(out, 0))
                housed.append(lodger)
                why = Detour.TWICE  # for the other results of the family
            else:
                why = Detour.TAKEN if has_room else Detour.MISFIT if is_whole else Detour.WINDOW
            self._detours.update(dict.fromkeys(operands, why))
        return housed

    def _is_all_of(self, operand: Operand, out: Storage) -> bool:
        """Windows always have strided types, so the type of a new buffer means a whole one."""
        type_ = self._assigned.type_of(operand)
        is_plain = type_.strides is None and out.type.strides is None
        return is_plain or type_ == operand.value.type.fresh

    def _made(self, lodger: Lodger) -> Iterable[Buffer]:
        """Its members that are no phis."""
        return lodger.avoids or lodger.members

    def _can_view(self, lodger: Lodger, out: Storage) -> bool:
        """Whether the out param's memory can be given the type of each member."""
        plain = out.type._replace(shape=None)
        return all(
            (type_ == out.type and None not in (type_.shape or ()))
            or (out.type.strides is None and type_._replace(shape=None) == plain)
            for type_ in map(self.lodgers.type_of, self._made(lodger))
        )

    def fits(self, lodger: Lodger, out: Storage) -> bool:
        """Whether the out param can hold each member, whatever the arguments are."""
        if not self._can_view(lodger, out):
            return False
        is_same = all(self.lodgers.type_of(each) == out.type for each in self._made(lodger))
        return (is_same and out.type.is_static) or is_at_most(lodger.bytes, out.bytes)

    def _is_result(self, lodger: Lodger, out: Storage) -> bool:
        """Whether its one buffer is sure to be returned, and so has the result's size."""
        function, stops = self._function, self._function.stops
        is_sure = len(function.blocks) == 1 and bisect_left(stops, lodger.spans[0][0]) == len(stops)
        return is_sure and not lodger.members[1:] and self._can_view(lodger, out)

    def is_vacant(self, out: Storage, span: Span, returns: int = 0) -> bool:
        """For all of the span, in which no more than so many returns may fall."""
        (start, end), taken = span, self._taken[out]
        at = bisect_left(taken, span)
        if (at and taken[at - 1][1] > start) or (at < len(taken) and taken[at][0] < end):
            return False
        return bisect_left(self._returns, end) - bisect_left(self._returns, start) <= returns

    def _take(self, out: Storage, span: Span, returns: int = 0) -> bool:
        if is_free := self.is_vacant(out, span, returns):
            insort(self._taken[out], span)
        return is_free

    def deliver(self, homes: Homes, housed: Sequence[Lodger]) -> None:
        """Says of each result whether it still has to be copied to its out param."""
        lodger_of = {member: lodger for lodger in housed for member in lodger.members}
        for operand in self._delivered:
            out = self._outs[operand.index]
            lodger = lodger_of.get(self._assigned.buffer_of(operand))
            if lodger is None or lodger.homes[0].storage is not out:
                delivery, detour = Delivery.COPY, self._detours.get(operand)
            elif lodger.spans[1:] or self._may_borrow(lodger):
                delivery = Delivery.COPY_UNLESS_THERE
                detour = Detour.TURNS if lodger.spans[1:] else Detour.BORROWED
            else:
                delivery, detour = Delivery.THERE, None
            homes.deliveries.append(Deliver(operand, out, delivery, detour))

    def _may_borrow(self, lodger: Lodger) -> bool:
        return not all(self._owners.of(member) is Ownership.ALWAYS for member in lodger.members)
