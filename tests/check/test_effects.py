"""With a rule about memrefs or side effects switched off, the checker rejects the plan."""

import pytest

import insitu
from insitu.analysis.conflicts import Conflicts
from insitu.coalesce.early_writes import EarlyWrites
from insitu.plan import planner
from insitu.program.side_effects import Role
from insitu.read import module as reading
from insitu.read.memrefs import following
from insitu.read.memrefs import memref_flow as flow
from insitu.read.memrefs.frees import Frees
from insitu.read.memrefs.memref_flow import MemrefFlow
from tests.read.test_input_memrefs import CALLEES, SNAPSHOT, STAYS, A, function
from tests.support import DROP_IN, Compiled, bufferized
from tests.whole_programs.test_faults import CASES


def without_rules(*roles):
    """Ops of these roles are taken to do nothing to their memrefs."""
    return flow, "_RULES", {**flow._RULES, **dict.fromkeys(roles, MemrefFlow._inspect)}


UNFOLLOWED = (MemrefFlow, "_apply", lambda *_: None)  # A call does nothing.
UNPINNED = (reading, "pin_materializations", lambda *_, **__: None)
UNFREED = (following, "plan_frees", lambda *_, **__: Frees())
UNDONE = {
    "result-built-in-memref-before-it-is-read": (
        (EarlyWrites, "_is_accessed", lambda *_: False),
        "old contents are still needed",
    ),
    "write-guarded-by-assert": (
        (EarlyWrites, "_is_guarded", lambda *_: False),
        "may stop the program",
    ),
    "global-store-reaches-earlier-to-buffer": (
        (Conflicts, "_is_meant_for", lambda _, write, memref: write.on_memref),
        "has overwritten",
    ),
    "drop-in-returns-to-tensor": (
        (planner, "copy_transient_results", lambda assignment: assignment),
        "may yet change",
    ),
    "materialize-after-copied-update": (UNPINNED, "does not reach"),
    "materialize-after-many-updates": (UNPINNED, "does not reach"),
    "materialize-in-own-row-of-forall": (UNPINNED, "does not reach"),
    "update-after-callee-materializes": (
        (planner, "keep_memref_contents", lambda problem: problem),
        "passes on what was stored",
    ),
    "leak-two-views-returned": (UNFREED, "leaks"),
    "leak-callee-views-argument": (UNFREED, "leaks"),
    "input-allocation-never-freed": (UNFREED, "leaks"),
    "to-buffer-returned": (UNFREED, "leaks"),
    "to-buffer-yielded-from-branch": (UNFREED, "leaks"),
    "argument-lies-in-the-output-global": (
        UNFOLLOWED,
        "may write memory that a tensor lies in",
    ),
    "two-calls-return-one-global": (
        (MemrefFlow, "_join_group", lambda *_: None),
        "may write memory that a tensor lies in",
    ),
    "callee-frees-to-buffer": (UNFOLLOWED, "frees the buffer of a tensor"),
    "store-through-pointer": (
        without_rules(Role.POINTER, Role.DEREFERENCE),
        "may write memory that a tensor lies in",
    ),
    "memref-stored-by-affine-store": (without_rules(Role.ACCESS), "uses the buffer of a tensor"),
    "materialize-in-read-only-argument": (
        UNPINNED,
        "does not reach",
    ),
}


@pytest.mark.parametrize("name", UNDONE)
def test_the_checker_rejects_the_plan(name, monkeypatch):
    patch, message = UNDONE[name]
    monkeypatch.setattr(*patch)
    with pytest.raises(insitu.InsituError, match=message):
        bufferized(CASES[name], **(DROP_IN if name.startswith("drop-in") else {}))


def test_the_checker_sees_a_store_overwritten_through_an_older_tensor(monkeypatch):
    body = STAYS["a later op names the older tensor as its destination"].replace(
        "%s = MATERIALIZE %x in %o IN_T", "MATERIALIZE %x in writable %out IN_M"
    )
    monkeypatch.setattr(planner, "keep_memref_contents", lambda problem: problem)
    with pytest.raises(insitu.InsituError, match="stored after its tensor was taken"):
        bufferized(CALLEES + function("@main(%x: !T, %out: !M) -> !T", body + SNAPSHOT))


def test_a_write_may_overtake_an_assertion_in_a_new_buffer_that_a_branch_has_chosen():
    body = """%new = arith.addi %t, %t : !T
    %either = scf.if %c -> !T { scf.yield %new : !T } else {
      %other = tensor.insert %nine into %new[%c0] : !T
      scf.yield %other : !T }
    %old = tensor.extract %new[%c0] : !T
    %tile = tensor.splat %nine : tensor<2xi32>
    %part = arith.addi %tile, %tile : tensor<2xi32>
    cf.assert %c, "stop"
    %r = tensor.insert_slice %part into %either[0] [2] [1] : tensor<2xi32> into !T
    %all = tensor.insert %old into %r[%c1] : !T
    return %all : !T"""
    assert Compiled(function("@main(%t: !T, %c: i1) -> !T", body))(A, True) == [18, 2, 6, 8]


def test_a_result_that_a_recursive_callee_hands_over_is_not_the_memref_that_it_was_given():
    recursive = """%t = TO_TENSOR %m restrict AS_T
    %r:2 = scf.if %c -> (!T, !T) {
      %no = arith.constant false
      %a, %b = func.call @pick(%t, %m, %no) : (!T, !M, i1) -> (!T, !T)
      scf.yield %b, %a : !T, !T
    } else {
      %u = tensor.insert %nine into %x[%c0] : !T
      scf.yield %u, %x : !T, !T }
    return %r#0, %r#1 : !T, !T"""
    main = """%yes = arith.constant true
    %r:2 = call @pick(%x, %m, %yes) : (!T, !M, i1) -> (!T, !T)
    return %r#1 : !T"""
    text = function("private @pick(%x: !T, %m: !M, %c: i1) -> (!T, !T)", recursive)
    text += function("@main(%x: !T, %m: !M) -> !T", main)
    assert Compiled(text)([0, 0, 0, 0], A) == [9, 2, 3, 4]


def test_a_tensor_that_was_copied_out_of_a_memref_may_be_overwritten_after_a_store():
    text = """func.func @main(%m: memref<4xi32>, %u: !T, %x: i32, %i: index) -> (!T, i32) {
        %t = bufferization.to_tensor %m restrict writable : memref<4xi32> to !T
        memref.store %x, %m[%i] : memref<4xi32>
        %old = tensor.extract %t[%i] : !T
        %once = tensor.insert_slice %u into %t[0] [4] [1] : !T into !T
        %twice = tensor.insert_slice %once into %t[0] [4] [1] : !T into !T
        return %twice, %old : !T, i32 }"""
    assert Compiled(text)([1, 2, 3, 4], [5, 6, 7, 8], 9, 1) == ([5, 6, 7, 8], 2)


def test_a_window_that_was_updated_in_a_copy_is_not_put_back_over_a_store():
    text = """func.func @main(%m: memref<4xi32>, %x: i32, %i: index) -> (!T, i32) {
        %t = bufferization.to_tensor %m restrict writable : memref<4xi32> to !T
        bufferization.materialize_in_destination %t in writable %m : (!T, memref<4xi32>) -> ()
        %new = tensor.insert %x into %t[%i] : !T
        %r = tensor.insert_slice %new into %t[0] [4] [1] : !T into !T
        %stored = memref.load %m[%i] : memref<4xi32>
        return %r, %stored : !T, i32 }"""
    assert Compiled(text)([1, 2, 3, 4], 9, 1) == ([1, 9, 3, 4], 2)


def test_a_whole_tensor_that_a_store_got_copied_is_not_put_back_over_the_store():
    text = """func.func @main(%m: memref<4xi32>, %x: i32, %i: index) -> (!T, i32) {
        %t = bufferization.to_tensor %m restrict writable : memref<4xi32> to !T
        %same = affine.for %j = 0 to 2 iter_args(%a = %t) -> !T { affine.yield %a : !T }
        memref.store %x, %m[%i] : memref<4xi32>
        %r = tensor.insert_slice %same into %t[0] [4] [1] : !T into !T
        %stored = memref.load %m[%i] : memref<4xi32>
        return %r, %stored : !T, i32 }"""
    assert Compiled(text)([1, 2, 3, 4], 9, 1) == ([1, 2, 3, 4], 9)


PUT_BACK_FROM_A_BRANCH = """!S = tensor<2xi32>
func.func @main(%m: memref<4xi32>, %x: i32, %i: index, %c: i1) -> (!T, i32) {
  %t = bufferization.to_tensor %m restrict writable : memref<4xi32> to !T
  %old = tensor.extract_slice %t[0] [2] [1] : !T to !S
  %new = scf.if %c -> !S {
    %updated = tensor.insert %x into %old[%i] : !S
    scf.yield %updated : !S
  } else { scf.yield %old : !S }
  bufferization.materialize_in_destination %t in writable %m : (!T, memref<4xi32>) -> ()
  %r = tensor.insert_slice %new into %t[0] [2] [1] : !S into !T
  %stored = memref.load %m[%i] : memref<4xi32>
  return %r, %stored : !T, i32 }"""


def test_a_window_that_a_conflict_moves_to_a_copy_is_not_put_back_over_a_store():
    assert Compiled(PUT_BACK_FROM_A_BRANCH)([1, 2, 3, 4], 9, 1, True) == ([1, 9, 3, 4], 2)


def test_the_checker_sees_a_window_that_is_copied_back_over_a_store(monkeypatch):
    monkeypatch.setattr(planner, "keep_memref_contents", lambda problem: problem)
    with pytest.raises(insitu.InsituError, match="overwrites what was stored after its tensor"):
        Compiled(PUT_BACK_FROM_A_BRANCH)
