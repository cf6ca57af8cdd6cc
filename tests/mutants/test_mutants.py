"""The mutation run can tell a checker that works from one that does not."""

from functools import partial

import pytest

from insitu import check
from tests.mutants import verdicts
from tests.mutants.__main__ import subjects_by_mutant
from tests.mutants.conditions import Sources
from tests.mutants.subjects import Subject
from tests.mutants.verdicts import Caps, Verdict, judge

INSERTION = """
// EXPECT: 7
func.func @main() {
  %c1 = arith.constant 1 : index
  %part = arith.constant dense<[7, 8]> : tensor<2xi32>
  %whole = arith.constant dense<[1, 2, 3, 4]> : !T
  %r = tensor.insert_slice %part into %whole[1] [2] [1] : tensor<2xi32> into !T
  %e = tensor.extract %r[%c1] : !T
  vector.print %e : i32
  return
}"""


@pytest.fixture
def try_mutant():
    """With it, the planner copies no tensor that is inserted."""
    sources, subject = Sources(["plan/collect.py"]), Subject("insertion", "defaults", INSERTION)
    mutant = next(m for m in sources.mutants() if "negate `operand.is_inserted()" in str(m))
    assert subjects_by_mutant(sources, [mutant], [subject]) == {mutant: [subject]}
    yield partial(judge, partial(sources.mutated, mutant), [subject])
    subject.run()  # The planner is whole again.


def test_a_harmful_mutant_is_missed_only_without_the_checker(try_mutant, monkeypatch):
    assert try_mutant(Caps(1, 1)).verdict is Verdict.HARMFUL
    monkeypatch.setattr(check, "_check_function", lambda *_: None)
    assert try_mutant(Caps(1, 1)).verdict is Verdict.MISSED


def test_a_plan_that_runs_wrong_is_a_miss_only_if_that_very_plan_is_accepted(
    try_mutant, monkeypatch
):
    monkeypatch.setattr(verdicts, "complaint", lambda _: None)  # as if the first plan were right
    assert try_mutant(Caps(1, 1)).verdict is not Verdict.MISSED


def test_a_miss_behind_a_cap_is_owned_up_to(try_mutant, monkeypatch):
    monkeypatch.setattr(check, "_check_function", lambda *_: None)
    assert try_mutant(Caps(plans=1, runs=1)).is_complete
    assert not try_mutant(Caps(plans=0, runs=1)).is_complete
    assert not try_mutant(Caps(plans=1, runs=0)).is_complete
