"""The random programs reach each kind of move, and compute the same afterwards."""

from collections import Counter

from tests.fuzz.harness import assert_right
from tests.fuzz.trials import Trial
from tests.order.programs import planned


def kinds_of_move(plan):
    for each in plan.functions.values():
        if each.gain:
            yield from ["a copy"] * bool(each.gain.copies) + ["the peak"] * each.gain.is_peak_lower
            yield from ["in a region" for block in each.edits.reorders if block.parent][:1]


def test_random_programs_have_ops_to_move():
    reached = Counter()
    for trial in map(Trial, range(80)):
        sample = trial.sample()
        if not sample.may_conflict:
            kinds = set(kinds_of_move(planned(sample.text, **{**trial.options, "verify": False})))
            reached.update(kinds)
            if kinds:
                assert_right(sample, **trial.options)
    assert reached.keys() == {"a copy", "the peak", "in a region"}
