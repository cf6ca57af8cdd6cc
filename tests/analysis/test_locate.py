"""Where each value would lie if every operand were in place."""

from insitu.analysis.locate import locate
from insitu.program.memory_regions import are_disjoint, contains
from tests.stages import Subject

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
