"""Builds results in the donated arguments that would stay idle, where that costs nothing.

Invariant: the plan that it keeps is dearer in nothing than the one before. A function is placed
again only if `matching` has found an argument for some result.
"""

from collections.abc import Collection, Iterator, Mapping

from insitu.analysis.problem import Problem
from insitu.calls.signatures import Signature
from insitu.coalesce.lessons import Gift
from insitu.plan.idle_arguments import Idle, Why
from insitu.plan.matching import Matching, idle_arguments
from insitu.plan.rivals import Placed, Rivals
from insitu.program.nodes import Operand, Value
from insitu.support.limits import SEARCH, give_up

Gifts = Mapping[Operand, Gift]


def donate(rivals: Rivals, posed: Problem, signature: Signature) -> dict[Value, Idle]:
    """Improves `rivals.best`, and tells why each argument that it leaves idle is so."""
    if not idle_arguments(posed.flow.function, signature, rivals.best.placed.summary):
        return {}
    donor = _Donor(rivals, posed, signature)
    barred: dict[Value, Idle] = {}
    matching = donor.give_all(barred, evicts=False)
    if any(each.why is Why.IN_USE for each in matching.idle.values()):
        # Planning itself may have put a temporary there, which could make way.
        before = rivals.best
        donor.give_all(dict(barred), evicts=True)
        matching = matching if rivals.best is before else donor.give_all(barred, evicts=False)
    untried = {each.argument: Idle(Why.LIMIT, each.result) for each in matching.gifts.values()}
    return {**matching.idle, **untried}


class _Donor:
    def __init__(self, rivals: Rivals, posed: Problem, signature: Signature) -> None:
        self._rivals, self._posed, self._signature = rivals, posed, signature
        self._attempts_left = min(
            SEARCH.donation_attempts, 1 + SEARCH.donation_work // len(posed.flow.ops)
        )

    def give_all(self, barred: dict[Value, Idle], *, evicts: bool) -> Matching:
        """Bars the arguments that it tries in vain. Gives the matching of what is then left.

        It tries all gifts at once. If they cost more, it halves them until it has one to blame.
        """
        suspects = 0  # how many of the largest gifts are known to cost more together
        while (matching := self._match(barred, evicts=evicts)).gifts:
            if not self._attempts_left:
                give_up("donation_attempts")
                break
            self._attempts_left -= 1
            results = {each.argument: each.result for each in matching.gifts.values()}
            tried = sorted(results, key=lambda each: -(each.type.bytes or 0))
            tried = tried[: (suspects + 1) // 2 or None]
            before = self._rivals.best
            barred.update(refused := self._give(_only(matching.gifts, set(tried)), evicts=evicts))
            if refused or self._rivals.best is not before:
                suspects = 0 if refused else max(suspects - len(tried), 0)
            elif tried[1:]:
                suspects = len(tried)
            else:
                barred[tried[0]], suspects = Idle(Why.COSTS, results[tried[0]]), 0
        return matching

    def _match(self, barred: dict[Value, Idle], *, evicts: bool) -> Matching:
        return Matching(self._rivals.best, self._posed, self._signature, barred, evicts=evicts)

    def _give(self, gifts: Gifts, *, evicts: bool) -> dict[Value, Idle]:
        """Takes these gifts if all arrive and cost nothing. Tells which did not arrive."""
        best = self._rivals.best
        lessons = best.placed.lessons
        reserved = lessons.reserved.union(each.argument for each in gifts.values() if evicts)
        lessons = lessons._replace(gifts={**lessons.gifts, **gifts}, reserved=reserved)
        rival = self._rivals.taught(lessons)
        refused = dict(_refusals(gifts, rival.placed))
        if not refused and _count_held(rival.placed) > _count_held(best.placed):
            # Asked first: the rival that is finished last need not be finished again if it wins.
            cost = best.cost
            if rival.is_accepted and not rival.cost.exceeds(cost):
                self._rivals.best = rival
        return refused


def _only(gifts: Gifts, arguments: Collection[Value]) -> Gifts:
    return {operand: gift for operand, gift in gifts.items() if gift.argument in arguments}


def _count_held(placed: Placed) -> int:
    return sum(result.equivalent is not None for result in placed.summary.results.values())


def _refusals(gifts: Gifts, rival: Placed) -> Iterator[tuple[Value, Idle]]:
    reasons = {
        gift.argument: why for o, gift in gifts.items() if (why := rival.assignment.new.get(o))
    }
    for operand, (argument, result, _) in gifts.items():
        if rival.summary.results[result].equivalent != argument.index:
            read = reasons[argument].read if argument in reasons else None
            yield argument, Idle(Why.IN_USE if read else Why.REFUSED, result, operand.op, read)
