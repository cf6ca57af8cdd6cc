"""One wrong plan for each kind that a mutated planner makes, and that only one rule rejects."""

from dataclasses import replace

import pytest

from insitu import InsituError
from insitu.analysis.dataflow import Dataflow
from insitu.check.slots import check_pools
from insitu.coalesce import handover
from insitu.coalesce.early_writes import EarlyWrites
from insitu.coalesce.targets import Targets
from insitu.memory import layouts
from insitu.plan import edits, planner
from insitu.program.nodes import Constraint, Origin
from insitu.program.views import Expand, Memref, Reshape
from insitu.support.options import Options
from tests.check.corruptions import changed, complaint, corrupt, edited
from tests.check.test_checker import UPDATE, complaint_about, first_of
from tests.mutants.subjects import Subject
from tests.mutants.verdicts import trouble_in
from tests.whole_programs.test_faults import CASES


def main(expected, body):
    """%m holds 1 and 2, and is printed at the end."""
    return f"""// EXPECT: {expected}
    !V = tensor<2xi32> !M = memref<2xi32>
    func.func @main() {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %one = arith.constant 1 : i32
      %two = arith.constant 2 : i32
      %nine = arith.constant 9 : i32
      %m = memref.alloca() : !M
      memref.store %one, %m[%c0] : !M
      memref.store %two, %m[%c1] : !M
      {body}
      %first = memref.load %m[%c0] : !M
      %second = memref.load %m[%c1] : !M
      vector.print %first : i32
      vector.print %second : i32
      return
    }}"""


UPDATED_AFTER_INSERTION = main(
    "9 2 1",
    """%a = tensor.from_elements %two, %one : !V
    bufferization.materialize_in_destination %a in writable %m : (!V, !M) -> ()
    %b = tensor.insert %nine into %a[%c0] : !V
    %e = tensor.extract %b[%c0] : !V
    vector.print %e : i32""",
)
BUILT_EARLY_BY_A_LOOP = main(
    "10 11",
    """%empty = tensor.empty() : !V
    %a = scf.for %i = %c0 to %c2 step %c1 iter_args(%so_far = %empty) -> !V {
      %more = tensor.insert %nine into %so_far[%i] : !V
      scf.yield %more : !V }
    %t = bufferization.to_tensor %m restrict writable : !M to !V
    %sum = linalg.add ins(%a, %t : !V, !V) outs(%t : !V) -> !V
    %r = bufferization.materialize_in_destination %sum in %t : (!V, !V) -> !V""",
)
MATERIALIZED = main(
    "9 9",
    """%a = tensor.splat %nine : !V
    bufferization.materialize_in_destination %a in writable %m : (!V, !M) -> ()""",
)
FREED_BY_THE_INPUT = main(
    "2 1 2",
    """%a = tensor.from_elements %two, %one : !V
    %own = bufferization.to_buffer %a read_only : !V to !M
    memref.dealloc %own : !M
    %e = tensor.extract %a[%c0] : !V
    vector.print %e : i32""",
)
OTHER_ELEMENT_EACH_TRIP = main(
    "2 2",
    """%t = bufferization.to_tensor %m restrict writable : !M to !V
    %twos = tensor.splat %two : tensor<1xi32>
    scf.for %i = %c0 to %c2 step %c1 {
      %before = affine.apply affine_map<(i) -> (i - 1)>(%i)
      %own = tensor.extract_slice %t[%i] [1] [1] : !V to tensor<1xi32>
      %r = bufferization.materialize_in_destination %twos in %own : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
      %is_second = arith.cmpi eq, %i, %c1 : index
      scf.if %is_second {
        %other = tensor.extract_slice %t[%before] [1] [1] : !V to tensor<1xi32>
        %nines = linalg.fill ins(%nine : i32) outs(%other : tensor<1xi32>) -> tensor<1xi32>
        %e = tensor.extract %nines[%c0] : tensor<1xi32> } }""",
)


def making_fresh(is_meant):
    """These operands need no contents, the planner believes, and may be built anywhere."""

    def stage(problem):
        return problem.with_new(dict.fromkeys(filter(is_meant, problem.flow.value)))

    return planner, "keep_memref_contents", stage


NO_STORES = making_fresh(lambda _: False)
NO_OVERLAP = (layouts, "unfit_uses", lambda *_: [])
BROKEN = {
    "a tensor is updated in the memref that it was built in": (
        UPDATED_AFTER_INSERTION,
        (EarlyWrites, "_last_change", {}),
        "in the memory that it was inserted in",
    ),
    "a loop builds its result in a memref that is yet to be read": (
        BUILT_EARLY_BY_A_LOOP,
        (EarlyWrites, "_is_accessed", lambda *_: False),
        "old contents are still needed",
    ),
    "a view of what was materialized is returned": (
        CASES["update-of-view-after-callee-materializes"],
        NO_STORES,
        "passes on what was stored",
    ),
    "what was materialized in a tensor is updated": (
        CASES["update-after-materialize-tensor"],
        NO_STORES,
        "overwrites what was stored",
    ),
    "what an earlier trip has materialized is overwritten": (
        OTHER_ELEMENT_EACH_TRIP,
        NO_STORES,
        "overwrites what was stored",
    ),
    "a destination is pointed at a buffer that is made early": (
        CASES["materialize-in-own-slice-of-forall"],
        making_fresh(lambda operand: operand.op.is_seen and operand.writes),
        "does not reach the memory",
    ),
    "a memref destination gets a new buffer": (
        MATERIALIZED,
        making_fresh(lambda operand: operand.op.is_seen and operand.on_memref),
        "must work in place",
    ),
    "a memref takes over a buffer that a tensor still needs": (
        FREED_BY_THE_INPUT,
        (handover, "_sole_allocation", lambda use, _: use.value.source),
        "needs a buffer of its own",
    ),
    "strides overlap at run time": (
        CASES["overlap-by-strides-at-run-time"],
        NO_OVERLAP,
        "may overlap",
    ),
    "an unranked memref hides a stride of 0": (
        CASES["zero-stride-behind-unranked-memref"],
        NO_OVERLAP,
        "may overlap",
    ),
    "a caller passes a stride of 0": (
        CASES["zero-stride-memref-passed-to-private-callee"],
        NO_OVERLAP,
        "may overlap",
    ),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_plan_that_runs_wrong_is_rejected(name, monkeypatch):
    text, fault, message = BROKEN[name]
    subject = Subject(name, "defaults", text)
    assert not complaint(subject.plan())
    assert not trouble_in(subject.run)
    monkeypatch.setattr(*fault)
    assert trouble_in(subject.run)
    assert message in complaint(subject.plan()).message


def retyped(planned, is_meant, change):
    wrong = {value: change(planned.types[value]) for value in planned.values if is_meant(value)}
    assert wrong
    return replace(planned, types={**planned.types, **wrong})


def test_a_fill_of_a_memref_may_not_be_left_out():
    def without_the_fill(planned):
        return edited(planned, more=[edits.Omit(planned.ops[0])])

    text = CASES["overlap-by-strides-at-run-time"]
    assert "'linalg.fill' is left out" in complaint_about(text, without_the_fill)


def test_a_tensor_has_the_layout_of_the_memref_that_it_is_taken_from():
    def as_if_dense(planned):
        def is_taken(value):
            return isinstance(value.view, Memref)

        return retyped(planned, is_taken, lambda type_: type_.contiguous(type_.shape))

    text = CASES["overlap-by-strides-at-run-time"]
    assert "wrong strides" in complaint_about(text, as_if_dense)


CONSTANT = """func.func @main(%i: index) -> i32 {
  %t = arith.constant dense<[1, 2]> : tensor<2xi32>
  %e = tensor.extract %t[%i] : tensor<2xi32>
  return %e : i32
}"""


@pytest.mark.parametrize(
    "change", [lambda type_: type_.any_layout(type_.shape), lambda type_: type_.contiguous((3,))]
)
def test_a_constant_has_its_own_shape_and_layout(change):
    def with_another_type(planned):
        return retyped(planned, lambda value: value.origin is Origin.CONSTANT, change)

    assert "another shape or layout" in complaint_about(CONSTANT, with_another_type)


def test_an_update_has_the_type_of_the_memref_that_it_works_in():
    def with_any_layout(planned):
        return retyped(planned, lambda value: value.source, lambda t: t.any_layout(t.shape))

    assert "another type than the one" in complaint_about(UPDATE, with_any_layout)


def test_a_snapshot_of_a_memref_is_of_the_window_that_its_op_takes():
    def of_the_whole(planned):
        (alloc,) = planned.edits.allocs.values()
        assert alloc.at.constraint is Constraint.OWN
        return changed(planned, alloc, part=None)

    text = main("", "%t = bufferization.to_tensor %m : !M to !V %e = tensor.extract %t[%c0] : !V")
    assert "other sizes" in complaint_about(text, of_the_whole)


TILE = """func.func @main(%m: memref<2x2xi32{layout}>, %x: i32) {{
  %a = tensor.from_elements %x, %x, %x, %x : tensor<2x2xi32>
  bufferization.materialize_in_destination %a in writable %m : (tensor<2x2xi32>, memref<2x2xi32{layout}>) -> ()
  return
}}"""


def test_a_view_that_planning_adds_must_be_an_edit():
    def without_the_view(planned):
        return edited(planned, planned.edits.views.values())

    assert "region" in complaint_about(TILE.format(layout=""), without_the_view)


@pytest.mark.parametrize(
    ("layout", "view", "shape", "message"),
    [
        (", strided<[?, 1]>", Expand([[0], [1]]), (2, 2), "whose strides are not known"),
        ("", Reshape(), (2, 3), "wrong strides"),
    ],
)
def test_an_added_view_is_one_that_can_be_taken(layout, view, shape, message, monkeypatch):
    def with_a_step_between(self, source, window, type_, block, original=Targets.add_view):
        between = original(self, source, window, type_, block)
        if shape != type_.shape:
            other = replace(type_, shape=shape, plain=type_.plain.contiguous(shape))
            between = original(self, between, view, other, block)
        return original(self, between, view, type_, block)

    monkeypatch.setattr(Targets, "add_view", with_a_step_between)
    _, plan = corrupt(TILE.format(layout=layout), Options())
    assert message in complaint(plan).message


TWO_SUMS = """func.func @main(%t: tensor<4xi32>, %flags: tensor<4xi1>) -> tensor<4xi32> {
  %a = arith.addi %t, %t : tensor<4xi32>
  %b = arith.addi %a, %a : tensor<4xi32>
  return %b : tensor<4xi32>
}"""


def test_an_operand_is_given_only_a_tensor_of_its_own_type():
    def over_the_flags(planned):
        (use,) = planned.edits.uses.values()
        return changed(planned, use, value=planned.values[1])

    assert "another shape or element type" in complaint_about(TWO_SUMS, over_the_flags)


def test_an_arena_that_is_not_freed_must_leave_with_a_result():
    def with_the_result_outside(planned):
        (result,) = (move.buffer for move in planned.edits.moves.values())
        old, new = planned.edits.arena, replace(planned.edits.arena, result=result)
        inside = [alloc for alloc in planned.edits.allocs.values() if alloc.storage is old]
        return edited(planned, [old, *inside], [new, *(a._replace(storage=new) for a in inside)])

    options = {"arena": True, "overwrite_inputs": False}
    assert "leaks" in complaint_about(TWO_SUMS, with_the_result_outside, **options)


def test_the_checker_does_not_follow_views_by_the_planners_code(monkeypatch):
    _, plan = corrupt(BUILT_EARLY_BY_A_LOOP, Options())
    monkeypatch.delattr(Dataflow, "links")
    monkeypatch.delattr(Dataflow, "named")
    assert complaint(plan) is None


def test_a_stride_is_asserted_only_for_a_write_that_the_program_demands():
    def with_an_assertion(planned):
        return edited(planned, (), [edits.AssertApart(planned.ops[0])])

    text = """func.func @f(%t: tensor<4xi32>, %stride: index) -> i32 {
        %window = tensor.extract_slice %t[0] [2] [%stride] : tensor<4xi32> to tensor<2xi32>
        %r = tensor.extract %window[%stride] : tensor<2xi32>
        return %r : i32 }"""
    assert "asserts its strides" in complaint_about(text, with_an_assertion)


def test_an_operand_is_given_only_a_tensor_that_exists():
    def with_nothing(planned):
        (init,) = planned.edits.overwrites
        return edited(planned, (), [edits.Use(init, None, is_candidate=False)])

    text = """func.func @f(%t: tensor<4xi32>, %x: i32) -> tensor<4xi32> {
      %r = affine.for %i = 0 to 4 iter_args(%a = %t) -> tensor<4xi32> {
        %b = tensor.insert %x into %a[%i] : tensor<4xi32>
        affine.yield %b : tensor<4xi32> }
      return %r : tensor<4xi32> }"""
    assert "another shape or element type" in complaint_about(text, with_nothing)


def test_an_early_copy_is_not_replaced_by_a_view():
    def with_a_view(planned):
        (copy,) = (op for op in planned.ops if op.ir is None and op.destination)
        return edited(planned, (), [edits.View(copy, None)])

    text = """!T = tensor<4xi32> !S = tensor<2xi32>
    func.func @f(%s: !S, %t: !T {bufferization.writable = true}, %x: i32, %i: index) -> !T {
      %part = tensor.insert %x into %s[%i] : !S
      %r = tensor.insert_slice %part into %t[0] [2] [1] : !S into !T
      return %r : !T }"""
    assert "takes none" in complaint_about(text, with_a_view)


@pytest.mark.parametrize("change", ["unranked", "not allocated"])
def test_a_pool_holds_only_new_buffers_of_a_known_rank(change):
    text = """func.func @f(%t: tensor<4xi32>) {
      affine.for %i = 0 to 4 {
        %twice = arith.addi %t, %t : tensor<4xi32>
        %e = tensor.extract %twice[%i] : tensor<4xi32>
        vector.print %e : i32 }
      return }"""
    _, plan = corrupt(text, Options())
    planned = first_of(plan)
    (alloc,) = planned.edits.allocs.values()
    unranked = [alloc._replace(type=alloc.type._replace(shape=None))] * (change == "unranked")
    with pytest.raises(InsituError, match="is no new buffer of a known rank"):
        check_pools(edited(planned, [alloc], unranked))


def test_only_an_op_with_a_result_is_folded():
    def with_the_return_folded(planned):
        return edited(planned, (), [edits.Fold(planned.ops[-1], None)])

    assert "gives none" in complaint_about(TWO_SUMS, with_the_return_folded)
