"""Each pass of coalescing on its own: a Problem goes in, and another comes out."""

import pytest

from insitu.analysis.decide import decide
from insitu.coalesce.destinations import propose_destinations
from insitu.coalesce.handover import hand_over_buffers
from insitu.coalesce.lessons import Lessons
from insitu.coalesce.obstacles import Obstacle
from insitu.coalesce.rotation import phis_apart, separate_entries
from insitu.coalesce.shared_outputs import read_shared_outputs
from insitu.coalesce.sizes import fold_sizes
from insitu.coalesce.strided_views import propose_views
from insitu.coalesce.unshare import unshare
from insitu.program.nodes import Cause
from tests.stages import Subject

SUM = """%empty = tensor.empty() : !H
    %sum = linalg.add ins(%h, %h : !H, !H) outs(%empty : !H) -> !H"""
INSERT = "%r = tensor.insert_slice %sum into %t[2] [2] [1] : !H into !T"


def function(*body, result="%r : !T"):
    head = "func.func private @f(%t: !T, %h: !H, %x: i32, %i: index, %c: i1, %m: memref<index>)"
    return f"{head} -> ({result.split(':')[1]}) {{ {' '.join(body)} return {result} }}"


def test_a_size_that_is_known_needs_no_buffer():
    body = """%zero = arith.constant 0 : index
        %empty = tensor.empty(%i) : tensor<?xi32>
        %r = tensor.dim %empty, %zero : tensor<?xi32>"""
    s = Subject(function(body, result="%r : index"))
    flow, (query,) = s.flow(), s["%empty"].uses
    assert query not in fold_sizes(flow, s.options).value
    assert query in flow.value


@pytest.mark.parametrize(("offset", "source"), [("%j", "%out"), ("%i", "%t")])
def test_only_an_iterations_own_tile_is_read_from_the_shared_output(offset, source):
    body = f"""%r = scf.forall (%j) in (4) shared_outs(%out = %t) -> !T {{
        %old = tensor.extract_slice %t[{offset}] [1] [1] : !T to tensor<1xi32>
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %old into %out[%j] [1] [1] : tensor<1xi32> into !T
        }} }}"""
    s = Subject(function(body))
    value = read_shared_outputs(s.flow(), s.options).value[s["%old", 0]]
    assert value is (s["%t"] if source == "%t" else s.function.shared_outputs[0].phi)


def test_each_writer_of_a_splat_gets_a_buffer_of_its_own():
    body = """%filled = tensor.splat %x : !T
        %a = tensor.insert %x into %filled[%i] : !T
        %b = tensor.insert %x into %filled[%i] : !T"""
    s = Subject(function(body, result="%a, %b : !T, !T"))
    before = s.problem()
    after = unshare(before)
    assert after.is_fresh(s["%a", 0]) and after.is_fresh(s["%b", 0])
    assert not before.is_fresh(s["%a", 0])


def test_a_returned_memref_takes_its_tensors_buffer():
    body = "%r = bufferization.to_buffer %sum : !H to memref<2xi32>"
    s = Subject(function(SUM, body, result="%r : memref<2xi32>"))
    before, (taker,) = unshare(s.problem()), s["%sum"].uses
    assert taker in before.new and taker not in hand_over_buffers(before).new


@pytest.mark.parametrize(
    ("use", "is_view"),
    [("tensor.extract %b[%i, %i]", True), ("tensor.insert %x into %b[%i, %i]", False)],
)
def test_a_broadcast_that_is_only_read_may_be_a_view(use, is_view):
    body = f"""%empty = tensor.empty() : tensor<3x4xi32>
        %b = linalg.broadcast ins(%t : !T) outs(%empty : tensor<3x4xi32>) dimensions = [0]
        %used = {use} : tensor<3x4xi32>"""
    s = Subject(function(body, result="%x : i32"))
    assert (s["%b", 0] in propose_views(unshare(s.problem())).candidates) == is_view


def test_a_part_is_pointed_at_the_window_that_it_goes_to():
    s = Subject(function(SUM, INSERT))
    problem, obstacles, _ = propose_destinations(unshare(s.problem()), (), Lessons())
    candidate = problem.candidates[s["%sum", 2]]
    assert candidate.follows is s["%r", 1] and not obstacles
    assert problem.flow.value[problem.flow.source[candidate.target]] is s["%t"]
    assert problem.is_settled(s["%r", 0])


def test_a_refused_candidate_costs_no_other_operand_its_place():
    s = Subject(function(SUM, "%old = tensor.extract %t[%i] : !T", INSERT))
    problem, *_ = propose_destinations(unshare(s.problem()), (), Lessons())
    new = decide(problem, {}).new
    assert new[s["%sum", 2]].cause is Cause.CONFLICT and s["%r", 1] not in new


def test_an_elementwise_op_is_pointed_at_an_input_that_dies():
    s = Subject(function(SUM, result="%sum : !H"))
    before = unshare(s.problem())
    assert propose_destinations(before, (), Lessons())[0] is before
    assert (
        propose_destinations(before, [s["%h"]], Lessons())[0].candidates[s["%sum", 2]].target
        is s["%h"]
    )


OBSTACLES = {
    Obstacle.EXISTS: [INSERT.replace("%sum", "%h")],
    Obstacle.LATE_WINDOW: [
        SUM,
        "%at = memref.load %m[] : memref<index>",
        INSERT.replace("%t[2]", "%t[%at]"),
    ],
    Obstacle.LATE_DESTINATION: [
        SUM,
        "%late = arith.select %c, %t, %t : !T",
        INSERT.replace("%t", "%late"),
    ],
    Obstacle.SIDE_EFFECT: [SUM, 'cf.assert %c, "no"', INSERT.replace("%t[2]", "%t[%i]")],
    Obstacle.OTHER_BLOCK: [
        SUM,
        f"%r = scf.execute_region -> !T {{ {INSERT.replace('%r', '%s')} scf.yield %s : !T }}",
    ],
    Obstacle.PART: [
        "%large = arith.addi %t, %t : !T",
        "%sum = tensor.extract_slice %large[0] [2] [1] : !T to !H",
        INSERT,
    ],
    Obstacle.REFUSED: [SUM, "%old = tensor.extract %t[%i] : !T", INSERT],
    Obstacle.SOURCE_COPIED: [
        "%sum = tensor.insert %x into %h[%i] : !H",
        "%old = tensor.extract %h[%i] : !H",
        "%at = memref.load %m[] : memref<index>",
        INSERT.replace("%t[2]", "%t[%at]"),
    ],
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_the_plan_records_why_a_part_is_copied(obstacle):
    (copy,) = Subject(function(*OBSTACLES[obstacle])).edits.insertions.values()
    assert copy.obstacle is obstacle


def test_the_first_obstacle_is_given_though_the_destination_is_copied_too():
    text = function(*OBSTACLES[Obstacle.LATE_WINDOW]).replace("private ", "")
    edits = Subject(text).edits
    assert [copy.obstacle for copy in edits.insertions.values()] == [Obstacle.LATE_WINDOW]
    assert len(edits.copies) == 1


@pytest.mark.parametrize("second", ["%u", "%t"])
def test_phis_that_swap_are_apart_once_they_start_apart(second):
    s = Subject(f"""func.func private @f(%t: !T, %u: !T, %n: index) -> !T {{
        %r:2 = scf.for %i = %n to %n step %n iter_args(%a = %t, %b = {second}) -> (!T, !T) {{
          %next = linalg.add ins(%b, %b : !T, !T) outs(%a : !T) -> !T
          scf.yield %b, %next : !T, !T
        }}
        return %r#1 : !T }}""")
    problem = separate_entries(s.problem())
    assert list(problem.new) == ([] if second == "%u" else [s["%r#0", 1]])
    first, other = (problem.regions[s["%next", n].value].root for n in (0, 2))
    assert phis_apart(problem)[first] is phis_apart(problem)[other]
