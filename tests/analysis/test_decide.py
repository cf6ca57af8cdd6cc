"""The conflict test alone: which operands leave their place, and the reason that is recorded."""

import pytest

from insitu.analysis.decide import decide
from insitu.analysis.liveness import Liveness
from insitu.analysis.placement import Start
from insitu.coalesce.rotation import phis_apart
from insitu.program.nodes import Cause, Reason
from tests.stages import Subject


def function(body):
    return f"func.func private @f(%t: !T, %h: !H, %x: i32, %i: index, %c: i1) {{ {body} return }}"


def reasons(s):
    problem = s.problem()
    return {o: why for o, why in decide(problem, phis_apart(problem)).new.items() if why}


OLD_VALUE = """
    %new = tensor.insert %x into %t[%i] : !T
    %old = tensor.extract %t[%i] : !T
    %kept = tensor.extract %new[%i] : !T
"""
HARMLESS = {
    "the read comes first": """
        %old = tensor.extract %t[%i] : !T
        %new = tensor.insert %x into %t[%i] : !T""",
    "different branches": """
        scf.if %c {
          %new = tensor.insert %x into %t[%i] : !T
        } else {
          %old = tensor.extract %t[%i] : !T
        }""",
    "disjoint windows": """
        %low = tensor.extract_slice %t[0] [2] [1] : !T to !H
        %high = tensor.extract_slice %t[2] [2] [1] : !T to !H
        %new = tensor.insert %x into %low[%i] : !H
        %old = tensor.extract %high[%i] : !H""",
    "a hole that is put back": """
        %tile = tensor.extract_slice %t[%i] [2] [1] : !T to !H
        %new = tensor.insert %x into %tile[%i] : !H
        %whole = tensor.insert_slice %new into %t[%i] [2] [1] : !H into !T
        %later = tensor.extract %new[%i] : !H""",
    "in step": "%new = linalg.add ins(%t, %t : !T, !T) outs(%t : !T) -> !T",
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_write_stays_in_place(name):
    assert reasons(Subject(function(HARMLESS[name]))) == {}


def test_a_conflict_names_the_value_the_write_and_the_read():
    s = Subject(function(OLD_VALUE))
    write, read = s["%t"].uses
    assert reasons(s) == {write: Reason(Cause.CONFLICT, s["%t"], write, read)}
    assert decide(s.problem(), {}).starts[write] is Start.COPY


def test_a_range_holds_the_writes_up_to_the_last_read():
    s = Subject(function(OLD_VALUE + "%last = tensor.insert %x into %new[%i] : !T"))
    liveness = Liveness(s.problem())
    (live,) = liveness.ranges_of(s["%t"])
    assert liveness.writes[live.first : live.end] == [s["%new", 0]]
    assert liveness.ranges_of(s["%new"]) == []


def test_a_value_from_outside_a_loop_is_live_on_every_trip():
    loop = """scf.for %j = %i to %i step %i {
        %old = tensor.extract %t[%j] : !T
        %new = tensor.insert %old into %t[%i] : !T
    }"""
    s = Subject(function(loop))
    assert [(o, why.cause) for o, why in reasons(s).items()] == [(s["%new", 0], Cause.CONFLICT)]


def test_an_argument_that_is_not_donated_is_read_only():
    s = Subject(function(HARMLESS["the read comes first"]).replace("private ", ""))
    assert reasons(s) == {s["%new", 0]: Reason(Cause.READ_ONLY, s["%t"], s["%new", 0])}


def test_parallel_iterations_may_not_write_what_they_share():
    loop = """scf.forall (%j) in (4) {
        %new = linalg.fill ins(%x : i32) outs(%t : !T) -> !T
        %seen = tensor.extract %new[%j] : !T
    }"""
    s = Subject(function(loop))
    assert reasons(s)[s["%new", 0]].cause is Cause.SHARED


@pytest.mark.parametrize(("order", "copied"), [("bottom-up", "%view"), ("top-down", "%new")])
def test_the_operand_that_is_decided_last_gets_the_copy(order, copied):
    body = """
        %view = tensor.extract_slice %t[0] [2] [1] : !T to !H
        %new = tensor.insert %x into %view[%i] : !H
        %old = tensor.extract %t[%i] : !T"""
    s = Subject(function(body), analysis_heuristic=order)
    assert list(reasons(s)) == [s[copied, 0]]
