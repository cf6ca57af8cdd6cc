"""A call's effects come from its callee's summary, and leave the Program as it was read."""

from insitu.program.nodes import Ownership
from tests.stages import Subject

CALLS = """
func.func private @update(%t: !T, %x: i32, %i: index) -> !T {
  %r = tensor.insert %x into %t[%i] : !T
  return %r : !T
}
func.func private @either(%a: !T, %b: !T, %c: i1) -> !T {
  %r = arith.select %c, %a, %b : !T
  return %r : !T
}
func.func private @f(%t: !T, %u: !T, %x: i32, %i: index, %c: i1) -> !T {
  %updated = call @update(%t, %x, %i) : (!T, i32, index) -> !T
  %chosen = call @either(%updated, %u, %c) : (!T, !T, i1) -> !T
  return %chosen : !T
}"""


def test_a_result_that_is_an_argument_lies_in_that_operand():
    s = Subject(CALLS)
    flow, operand = s.flow(), s["%updated", 0]
    assert flow.source[s["%updated"]] is operand and operand in flow.writes
    assert s["%updated"].source is None and not operand.writes


def test_a_result_that_may_be_either_argument_is_borrowed_from_both():
    s = Subject(CALLS)
    flow = s.flow()
    assert flow.incoming[s["%chosen"]] == s["%chosen"].op.operands
    assert flow.handed[s["%chosen"]].ownership is Ownership.NEVER


def test_a_summary_sees_through_the_calls_in_its_body():
    summary = Subject(CALLS).placed().summary
    assert (summary.access(0), summary.access(1)) == ("read-write", "read")
    assert (summary.results[0].equivalent, summary.results[0].aliases) == (None, {0, 1})
