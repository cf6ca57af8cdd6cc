"""Finds the range of a size or an integer from the rules of all that it follows from.

In a loop they follow from each other. A phi then starts as what comes from outside, and widens
until every rule holds.

Invariant: each subject is solved once, and changes only a few times meanwhile.
"""

from collections import deque

from insitu.memory.size_rules import MemrefDim, Rule, Rules, Subject
from insitu.program.formula_nodes import MIN_INDEX, low_of
from insitu.program.integers import maximum
from insitu.program.lengths import Dim
from insitu.program.ranges import ANY, Range, grown
from insitu.support.graphs import components
from insitu.support.limits import SEARCH, give_up

Group = dict[Subject, Rule]  # subjects that follow from each other, or just one


class Solver:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._ranges: dict[Subject, Range] = {}

    def range_of(self, subject: Subject) -> Range:
        ranges, rules = self._ranges, Group()

        def open_sources(each: Subject) -> list[Subject]:
            rule = rules[each] = self._rules.of(each)
            sources = [*rule.sources, rule.trips] if rule.trips else rule.sources
            return [source for source in sources if source not in ranges]

        for members in () if subject in ranges else components([subject], open_sources):
            group = {each: rules.pop(each) for each in reversed(members)}
            self._settle(group | _growing(group))
        return ranges[subject]

    def _settle(self, group: Group) -> None:
        ranges, changes = self._ranges, dict.fromkeys(group, 0)
        users: dict[Subject, dict[Subject, None]] = {each: {} for each in group}
        for each, rule in group.items():
            for source in filter(users.__contains__, rule.sources):
                users[source][each] = None
        pending, queued = deque(group), set(group)
        while pending:
            queued.remove(each := pending.popleft())
            rule = group[each]
            known = [ranges[source] for source in rule.sources if source in ranges]
            if len(known) < len(rule.sources) and not (known and rule.is_phi):
                continue
            found = _widened(rule.compute(*known), changes[each])
            if isinstance(each, Dim | MemrefDim) and found.exact is None:
                found = Range(maximum(found.low, 0), found.high)
            if found != ranges.get(each):
                ranges[each] = found
                changes[each] += 1
                pending += [user for user in users[each] if user not in queued]
                queued.update(users[each])
        if any(each not in ranges for each in group):  # Nothing enters this loop.
            ranges.update(dict.fromkeys(group, ANY))


def _widened(found: Range, changes: int) -> Range:
    """The lower end is given up first, since only the upper one is needed in the end."""
    if changes > SEARCH.size_rounds:
        give_up("size_rounds")
        return ANY
    if changes > SEARCH.size_rounds // 2:
        return Range(0 if low_of(found.low) >= 0 else MIN_INDEX, found.high)
    return found


def _growing(group: Group) -> Group:
    """Rules for the phis to which each trip adds the same, such as the length of a cache."""
    found, walked = Group(), set[Subject]()
    for phi, rule in group.items():
        if rule.trips is None:
            continue
        (first, each), steps = rule.sources, list[Subject]()
        while each != phi and each in group and group[each].is_sum and each not in walked:
            walked.add(each)
            parts = sorted(group[each].sources, key=group.__contains__)
            each = parts.pop()
            steps += parts
        if each == phi and steps:
            found[phi] = Rule([first, rule.trips, *steps], grown)
    return found
