"""The calling convention, and bufferization across calls."""

import numpy as np
import pytest

import insitu
from tests.support import DROP_IN, Compiled, allocations, bufferized, copies, ops_in, parse

A, B = [1, 2, 3, 4], [10, 20, 30, 40]
PATCH = """func.func @main(%t: !T {}, %x: i32, %i: index) -> !T {{
  %r = tensor.insert %x into %t[%i] : !T
  return %r : !T
}}"""


def signature(module, name="main"):
    function = next(op for op in module.body.operations if op.attributes["sym_name"].value == name)
    return str(function).split("\n")[0]


def test_an_argument_is_not_overwritten_by_default():
    array = np.array(A, np.int32)
    assert Compiled(PATCH.format(""))(array, 9, 0) == [9, 2, 3, 4]
    assert array.tolist() == A
    assert "insitu.donated" not in signature(bufferized(PATCH.format("")))


@pytest.mark.parametrize(
    ("mark", "donate"), [("{bufferization.writable = true}", False), ("", True)]
)
def test_a_donated_argument_is_updated_and_returned(mark, donate):
    module = bufferized(PATCH.format(mark), donate=donate)
    assert ops_in(module)["memref.alloc"] == 0
    assert signature(module).endswith("-> (memref<4xi32> {insitu.donated = 0 : i64}) {")
    assert "bufferization" not in str(module)


def test_a_mark_wins_over_donation():
    assert copies(PATCH.format("{bufferization.writable = false}"), donate=True) == 1


def test_a_requested_layout_is_honoured_and_its_mark_removed():
    mark = "{bufferization.buffer_layout = affine_map<(i) -> (i * 2 + 1)>}"
    module = bufferized(PATCH.format(mark), donate=True)
    assert "(d0 * 2 + 1)" in str(module) and "bufferization" not in str(module)
    assert signature(module).endswith("-> memref<4xi32> {")


def test_each_result_is_its_own_buffer():
    text = """func.func @main(%t: !T) -> (!T, !T, !T, !T) {
      %constant = arith.constant dense<[5, 6, 7, 8]> : !T
      return %t, %t, %constant, %constant : !T, !T, !T, !T
    }"""
    assert Compiled(text)(A) == (A, A, [5, 6, 7, 8], [5, 6, 7, 8])
    assert (allocations(text), allocations(text, donate=True)) == (4, 3)


@pytest.mark.parametrize(
    ("access", "copied"), [("", 1), ("read", 0), ("none", 0), ("read-write", 1)]
)
def test_a_function_with_no_body_does_what_its_marks_allow(access, copied):
    mark = f'{{bufferization.access = "{access}"}}' if access else ""
    text = f"""func.func private @outside(!T {mark})
    func.func @main(%t: !T) {{
      call @outside(%t) : (!T) -> ()
      return
    }}"""
    assert copies(text) == copied


def test_a_layout_of_the_wrong_rank_is_refused():
    with pytest.raises(insitu.InsituError, match=r"bad bufferization\.buffer_layout"):
        bufferized(PATCH.format("{bufferization.buffer_layout = affine_map<(i, j) -> (i)>}"))


def test_a_private_function_updates_a_window_in_place():
    text = """func.func private @double(%t: !T) -> !T {
      %r = linalg.add ins(%t, %t : !T, !T) outs(%t : !T) -> !T
      return %r : !T
    }
    func.func @main(%m: tensor<4x2xi32>) -> tensor<4x2xi32> {
      %column = tensor.extract_slice %m[0, 1] [4, 1] [1, 1] : tensor<4x2xi32> to !T
      %new = call @double(%column) : (!T) -> !T
      %r = tensor.insert_slice %new into %m[0, 1] [4, 1] [1, 1] : !T into tensor<4x2xi32>
      return %r : tensor<4x2xi32>
    }"""
    assert Compiled(text)([[1, 2], [3, 4], [5, 6], [7, 8]]) == [[1, 4], [3, 8], [5, 12], [7, 16]]
    assert allocations(text, donate=True) == 0


RECURSIVE = """func.func private @even(%kept: !T, %t: !T, %n: index) -> !T {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %done = arith.cmpi eq, %n, %c0 : index
  cf.cond_br %done, ^stop, ^go
^stop:
  return %t : !T
^go:
  %m = arith.subi %n, %c1 : index
  %r = call @odd(%kept, %t, %m) : (!T, !T, index) -> !T
  return %r : !T
}
func.func private @odd(%kept: !T, %t: !T, %n: index) -> !T {
  %x = tensor.extract %kept[%n] : !T
  %u = tensor.insert %x into %t[%n] : !T
  %r = call @even(%kept, %u, %n) : (!T, !T, index) -> !T
  return %r : !T
}
func.func @main(%a: !T, %b: !T, %n: index) -> !T {
  %r = call @even(%a, %b, %n) : (!T, !T, index) -> !T
  return %r : !T
}"""


def test_mutual_recursion_borrows_one_argument_and_updates_the_other():
    assert Compiled(RECURSIVE)(A, B, 3) == [1, 2, 3, 40]
    assert allocations(RECURSIVE, donate=True) == 0
    summary = insitu.bufferize(parse(RECURSIVE), verify=True).summary("even")
    assert [summary.access(index) for index in (0, 1)] == ["read", "read-write"]
    assert summary.results[0].equivalent == 1


def test_a_private_result_that_is_sometimes_its_argument_is_never_copied():
    text = """func.func private @either(%t: !T, %c: i1) -> !T {
      cf.cond_br %c, ^same, ^new
    ^same:
      return %t : !T
    ^new:
      %u = arith.addi %t, %t : !T
      return %u : !T
    }
    func.func @main(%t: !T, %c: i1, %i: index) -> i32 {
      %r = call @either(%t, %c) : (!T, i1) -> !T
      %x = tensor.extract %r[%i] : !T
      return %x : i32
    }"""
    main = Compiled(text)
    assert (main(A, True, 2), main(A, False, 2), copies(text)) == (3, 6, 0)


def test_a_function_can_be_passed_as_a_value():
    text = """!F = (tensor<4xi32>) -> tensor<4xi32>
    func.func private @same(%t: !T) -> !T { return %t : !T }
    func.func private @apply(%f: !F, %t: !T) -> !T {
      %r = call_indirect %f(%t) : !F
      return %r : !T
    }
    func.func @main(%t: !T) -> !T {
      %f = constant @same : !F
      %r = call @apply(%f, %t) : (!F, !T) -> !T
      return %r : !T
    }"""
    assert Compiled(text)(A) == A
    assert "tensor" not in str(bufferized(text, **DROP_IN))


def test_nested_modules_have_their_own_functions_and_constants():
    inner = """func.func private @get() -> !T {{
      %c = arith.constant dense<{}> : !T
      return %c : !T
    }}
    func.func @main() -> !T {{
      %r = call @get() : () -> !T
      return %r : !T
    }}"""
    compiled = Compiled(f"{inner.format(A)} module @inner {{ {inner.format(B)} }}")
    assert (compiled(), compiled.program["inner::main"]().tolist()) == (A, B)


def test_a_long_chain_of_calls_needs_no_recursion():
    link = "func.func private @f{}(%t: !T) -> !T {{ %r = call @f{}(%t) : (!T) -> !T return %r : !T }}\n"
    text = "".join(link.format(n, n + 1) for n in range(12_000))
    plan = insitu.bufferize(
        parse(text + "func.func private @f12000(%t: !T) -> !T { return %t : !T }"), verify=True
    )
    assert plan.summary("f0").results[0].equivalent == 0


def test_the_drop_in_copies_a_constant_in_the_callee_if_every_caller_writes_it():
    text = """func.func private @get() -> !T {
      %c = arith.constant dense<[1, 2, 3, 4]> : !T
      return %c : !T
    }
    func.func @main(%x: i32, %i: index) -> !T {
      %t = call @get() : () -> !T
      %r = tensor.insert %x into %t[%i] : !T
      return %r : !T
    }"""
    assert (copies(text, "get", **DROP_IN), copies(text, "main", **DROP_IN)) == (1, 0)


def test_a_huge_modules_graph_is_freed_and_its_summaries_stay(monkeypatch):
    monkeypatch.setattr("insitu.api.steps.HUGE", 0)
    plan = insitu.bufferize(parse(RECURSIVE), verify=True)
    assert not any(function.ops for function in plan.functions)
    assert plan.summary("odd").access(1) == "read-write"
