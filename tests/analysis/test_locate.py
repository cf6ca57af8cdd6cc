"""Where each value would lie if every operand were in place."""

from insitu.analysis.locate import locate
from insitu.program.memory_regions import are_disjoint, contains
from tests.stages import Subject
from tests.support import Compiled

HALVES = """func.func @f(%t: !T, %x: i32, %i: index) {
    %low = tensor.extract_slice %t[0] [2] [1] : !T to !H
    %updated = tensor.insert %x into %t[%i] : !T
    %again = tensor.extract_slice %updated[0] [2] [1] : !T to !H
    %high = tensor.extract_slice %updated[2] [2] [1] : !T to !H
    return }"""
LOOP = """func.func @f(%t: !T, %u: !T, %x: i32, %n: index) -> !T {
    %r = scf.for %i = %n to %n step %n iter_args(%carried = %t) -> !T {
      %next = tensor.insert %x into DESTINATION[%i] : !T
      scf.yield %next : !T
    }
    return %r : !T }"""


def test_equal_windows_are_one_region():
    s = Subject(HALVES)
    regions = s.problem().regions
    assert regions[s["%low"]] is regions[s["%again"]]
    assert are_disjoint(regions[s["%low"]], regions[s["%high"]])
    assert contains(regions[s["%t"]], regions[s["%high"]])


def test_an_operand_that_is_sure_to_be_new_starts_a_root():
    s = Subject(HALVES)
    regions = locate(s.flow(), {s["%updated", 0]})
    assert regions[s["%again"]].root.allocation is s["%updated", 0]
    assert regions[s["%low"]].root.value is s["%t"]


def test_a_phi_that_is_only_updated_is_its_init():
    s = Subject(LOOP.replace("DESTINATION", "%carried"))
    regions = s.problem().regions
    assert regions[s["%r"]] is regions[s["%t"]]


def test_a_phi_that_gets_another_tensor_may_be_any():
    s = Subject(LOOP.replace("DESTINATION", "%u"))
    root = s.problem().regions[s["%r"]].root
    assert root.may_be_any and root.value is s["%r"]


def test_a_loop_that_gets_two_names_of_a_changing_tensor_keeps_neither_region():
    text = """func.func @main(%t: !T, %n: index) -> !T {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r:3 = scf.while (%i = %c0, %a = %t) : (index, !T) -> (index, !T, !T) {
        %goes_on = arith.cmpi slt, %i, %n : index
        scf.condition(%goes_on) %i, %a, %a : index, !T, !T
      } do {
      ^bb0(%j: index, %one: !T, %other: !T):
        %either = scf.for %k = %c0 to %j step %c1 iter_args(%b = %other) -> !T {
          scf.yield %one : !T }
        %sum = arith.addi %either, %one : !T
        %next = arith.addi %j, %c1 : index
        scf.yield %next, %sum : index, !T }
      return %r#1 : !T }"""
    assert Compiled(text)([1, 2, 3, 4], 2) == [4, 8, 12, 16]
