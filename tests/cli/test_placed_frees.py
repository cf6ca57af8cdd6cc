"""Passes that run after bufferization has placed the frees: each keeps them right, or refuses."""

import re

import numpy as np
import pytest
from mlir import ir

from insitu.cli.opt.flags import parse_flags
from insitu.cli.opt.pipeline import build_pipeline
from insitu.passes import buffer_results_to_out_params
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program
from insitu.support.errors import InsituError
from tests.fuzz.generator import sample_from_seed
from tests.fuzz.harness import assert_same, copies_of
from tests.support import bufferized, ops_in, parse

OUT_PARAMS = "--buffer-results-to-out-params"
HOISTS = "hoist-static-allocs hoist-dynamic-allocs"
PUBLIC = "modify-public-functions"
FREEING = ["--insitu-bufferize", "--one-shot-bufferize=deallocate bufferize-function-boundaries"]
ON_ALLOCATIONS = [
    "buffer-hoisting",
    "buffer-loop-hoisting",
    "promote-buffers-to-stack",
    "optimize-allocation-liveness",
]


def after(text, *flags):
    module = parse(text)
    build_pipeline(parse_flags(flags), module.context)(module.operation)
    module.operation.verify()
    return module


def checked_main(module):
    heap = CheckingHeap()
    program = Program(module, heap=heap, opt_level=0)

    def main(*arguments):
        returned = program.main(*arguments)
        assert heap.report().is_clean, heap.report()
        return returned

    return main


def call(module, *arguments):
    return checked_main(module)(*arguments)


def function(module, name):
    return ir.SymbolTable(module.operation)[name]


def result_types(module, name):
    return function(module, name).attributes["function_type"].value.results


def array(*items):
    return np.array(items, np.int32)


CALLER = """
func.func @main(%a: !T, %c: i1) -> i32 {
  %c1 = arith.constant 1 : index
  %own = arith.addi %a, %a : !T
  %r:2 = call @g(%own, %c) : (!T, i1) -> (!T, !T)
  %x = tensor.extract %r#0[%c1] : !T
  %y = tensor.extract %r#1[%c1] : !T
  %sum = arith.addi %x, %y : i32
  return %sum : i32
}
"""
SQUARE = "%s = arith.muli %t, %t : !T  %u = arith.addi %s, %t : !T"
RETURN = "return {} : !T, !T".format
# The body of @g; what @main gives if %c is true, and if not; the memref results that are left.
CALLEES = {
    "fresh": (f"{SQUARE} %v = arith.muli %t, %s : !T {RETURN('%u, %v')}", 84, 84, 0),
    "argument": (f"{SQUARE} {RETURN('%t, %u')}", 24, 24, 0),
    "constant": (f"{SQUARE} %k = arith.constant dense<[5, 6, 7, 8]> : !T {RETURN('%k, %u')}", 26, 26, 1),
    "twice": (f"%e = tensor.empty() : !T %i = arith.extui %c : i1 to i32 %f = linalg.fill ins(%i : i32) outs(%e : !T) -> !T {RETURN('%f, %f')}", 2, 0, 2),
    "sometimes fresh": (f"{SQUARE} %p = scf.if %c -> !T {{ %n = arith.muli %t, %u : !T scf.yield %n : !T }} else {{ scf.yield %t : !T }} %q = arith.addi %p, %t : !T {RETURN('%p, %q')}", 164, 12, 1),
    "two returns": (f"{SQUARE} cf.cond_br %c, ^a, ^b ^a: {RETURN('%s, %u')} ^b: %v = arith.muli %u, %u : !T {RETURN('%s, %v')}", 36, 416, 0),
    "recursive": (f"{SQUARE} cf.cond_br %c, ^a, ^b ^a: %no = arith.constant false %r:2 = call @g(%u, %no) : (!T, i1) -> (!T, !T) %v = arith.addi %r#0, %t : !T %w = arith.addi %r#1, %t : !T {RETURN('%v, %w')} ^b: {RETURN('%s, %u')}", 828, 36, None),
}  # fmt: skip


@pytest.mark.parametrize("options", ["", f"{HOISTS} add-result-attr"])
@pytest.mark.parametrize("visibility", ["private", "public"])
@pytest.mark.parametrize("bufferize", [*FREEING, "--insitu-bufferize=arena donate"])
@pytest.mark.parametrize("kind", CALLEES)
def test_out_params_keep_values_and_frees(kind, bufferize, visibility, options):
    body, if_true, if_false, _ = CALLEES[kind]
    text = f"func.func {visibility} @g(%t: !T, %c: i1) -> (!T, !T) {{ {body} }} {CALLER}"
    module = after(text, bufferize, f"{OUT_PARAMS}={options} {PUBLIC}")
    assert [call(module, array(1, 2, 3, 4), c) for c in (True, False)] == [if_true, if_false]
    if visibility == "public":
        assert not result_types(module, "g")


@pytest.mark.parametrize("kind", [kind for kind in CALLEES if CALLEES[kind][3] is not None])
def test_only_a_result_that_the_caller_may_borrow_stays_a_result(kind):
    body, if_true, _, left = CALLEES[kind]
    text = f"func.func private @g(%t: !T, %c: i1) -> (!T, !T) {{ {body} }} {CALLER}"
    module = bufferized(text, overwrite_inputs=False)
    buffer_results_to_out_params(module)
    assert sum(isinstance(t, ir.MemRefType) for t in result_types(module, "g")) == left
    assert call(module, array(1, 2, 3, 4), True) == if_true


PATCH = """
func.func @main(%x: i32, %t: !T) -> (i32, !T) {
  %c1 = arith.constant 1 : index
  %u = tensor.insert %x into %t[%c1] : !T
  return %x, %u : i32, !T
}"""


def test_a_donated_result_is_found_in_its_argument_and_never_copied():
    module = after(PATCH, "--insitu-bufferize=donate", f"{OUT_PARAMS}={PUBLIC}")
    assert "(%arg0: i32, %arg1: memref<4xi32> {insitu.result = 1 : i64}) -> i32" in str(module)
    assert ops_in(module)["memref.copy"] == 0
    x, patched = checked_main(module)(9, t := array(1, 2, 3, 4))
    assert (x, t.tolist()) == (9, [1, 9, 3, 4]) and patched is t


def test_a_donated_result_in_another_shape_stays_a_result():
    text = """func.func @main(%t: !T) -> tensor<2x2xi32> {
      %e = tensor.expand_shape %t [[0, 1]] output_shape [2, 2] : !T into tensor<2x2xi32>
      return %e : tensor<2x2xi32>
    }"""
    module = after(text, "--insitu-bufferize=donate", f"{OUT_PARAMS}={PUBLIC}")
    assert ops_in(module)["memref.copy"] == 0
    assert call(module, array(1, 2, 3, 4)).tolist() == [[1, 2], [3, 4]]


def test_a_module_that_has_no_free_yet_is_told_by_the_pipeline_or_by_the_option():
    told = bufferized(PATCH)
    buffer_results_to_out_params(told, modify_public_functions=True, deallocate=True)
    nested = f"builtin.module(builtin.module(insitu-bufferize,{OUT_PARAMS[2:]}{{{PUBLIC}}}))"
    for module in (told, after(f"module {{ module {{ {PATCH} }} }}", "-p", nested)):
        call(module, 9, array(1, 2, 3, 4), out := array(0, 0, 0, 0))
        assert out.tolist() == [1, 9, 3, 4]


def test_without_frees_out_params_leave_them_to_the_deallocation_pipeline():
    flags = ["--one-shot-bufferize=bufferize-function-boundaries", f"{OUT_PARAMS}={PUBLIC}"]
    module = after(PATCH, *flags)
    assert (ops_in(module)["memref.copy"], ops_in(module)["memref.dealloc"]) == (1, 0)


def test_an_allocation_that_the_input_keeps_is_not_freed():
    text = """
    func.func private @keep(%slot: memref<memref<4xi32>>, %m: memref<4xi32>) {
      memref.store %m, %slot[] : memref<memref<4xi32>>
      return
    }
    func.func private @g(%slot: memref<memref<4xi32>>) -> memref<4xi32> {
      %m = memref.alloc() : memref<4xi32>
      call @keep(%slot, %m) : (memref<memref<4xi32>>, memref<4xi32>) -> ()
      return %m : memref<4xi32>
    }"""
    assert str(after(text, f"{OUT_PARAMS}=deallocate")) == str(parse(text))


def test_a_stack_slot_that_is_never_returned_does_not_hide_the_owner():
    text = """func.func @g(%c: i1) -> memref<4xi32> {
      %new = memref.alloc() : memref<4xi32>
      %slot = memref.alloca() : memref<4xi32>
      %either = arith.select %c, %new, %slot : memref<4xi32>
      %m = arith.select %c, %either, %new : memref<4xi32>
      return %m : memref<4xi32>
    }"""
    assert ops_in(after(text, f"{OUT_PARAMS}={PUBLIC} deallocate"))["memref.dealloc"] == 1


def test_a_public_result_of_unknown_owner_is_refused_before_any_change():
    text = """func.func @g(%slot: memref<memref<4xi32>>, %c: i1) -> memref<4xi32> {
      %new = memref.alloc() : memref<4xi32>
      %old = memref.load %slot[] : memref<memref<4xi32>>
      %m = arith.select %c, %new, %old : memref<4xi32>
      return %m : memref<4xi32>
    }"""
    module = parse(text)
    with pytest.raises(InsituError, match="1:1: error: cannot tell who frees result 0"):
        buffer_results_to_out_params(module, modify_public_functions=True, deallocate=True)
    assert str(module) == str(parse(text))


def test_a_public_result_that_is_copied_when_it_is_on_the_stack_becomes_an_out_param():
    text = """!M = memref<4xi32>
    func.func @main(%x: i32, %is_owned: i1) -> !M {
      %stack = memref.alloca() : !M
      %m = scf.if %is_owned -> !M {
        %heap = memref.alloc() : !M
        scf.yield %heap : !M
      } else { scf.yield %stack : !M }
      linalg.fill ins(%x : i32) outs(%m : !M)
      %r = scf.if %is_owned -> !M { scf.yield %m : !M } else {
        %copy = memref.alloc() : !M
        memref.copy %m, %copy : !M to !M
        scf.yield %copy : !M }
      return %r : !M }"""
    run = checked_main(after(text, f"{OUT_PARAMS}=deallocate {PUBLIC}"))
    for is_owned in (False, True):
        out = np.zeros(4, np.int32)
        run(7, is_owned, out)
        assert out.tolist() == [7] * 4


def assert_right_with_public_out_params(seed):
    sample = sample_from_seed(seed)
    bufferize = f"--insitu-bufferize=arena={seed & 1} donate={seed >> 1 & 1}"
    before = after(sample.text, bufferize)
    main, types = function(before, "main"), result_types(before, "main")
    marks = list(main.attributes["res_attrs"]) if "res_attrs" in main.attributes else None
    results = range(len(types))
    donated = {i for i in results if marks and "insitu.donated" in marks[i]}
    outs = [i for i in results if isinstance(types[i], ir.MemRefType)]
    outs = [i for i in outs if i not in donated]
    module = after(str(before), f"{OUT_PARAMS}=deallocate {PUBLIC} hoist-static-allocs={seed >> 2 & 1}")  # fmt: skip
    found = re.findall(r"%arg(\d+): [^%]*insitu.result = (\d+)", str(function(module, "main")))
    run = checked_main(module)
    for inputs, expected in sample.runs:
        passed = copies_of(inputs)
        got = {i: np.zeros_like(expected[i], order="C") for i in outs}
        returned = run(*passed, *got.values())
        got |= {int(result): passed[int(argument)] for argument, result in found}
        given_back = returned if isinstance(returned, tuple) else [returned]
        donors = [passed[int(argument)] for argument, _ in found]
        rest = (each for each in given_back if not any(each is donor for donor in donors))
        assert_same(tuple(got[i] if i in got else next(rest) for i in results), expected)


def assert_right_after(seed, *flags):
    sample = sample_from_seed(seed)
    module = after(sample.text, f"--insitu-bufferize=arena={seed & 1} reuse-buffers={seed >> 1 & 1}", *flags)  # fmt: skip
    run = checked_main(module)
    for inputs, expected in sample.runs:
        assert_same(run(*copies_of(inputs)), expected)


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_are_right_with_out_params(seed):
    try:
        assert_right_with_public_out_params(seed)
    except InsituError as error:  # As in mlir-opt, a caller must know the size.
        assert "is not known here" in error.message


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_are_right_after_the_passes_on_allocations(seed):
    flags = [f"--{name}" for name in ON_ALLOCATIONS]
    assert_right_after(seed, "--drop-equivalent-buffer-results", *flags)


LOOP = """
func.func @main(%n: index, %x: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = tensor.splat %x : !T
  %sum, %last = scf.for %i = %c0 to %n step %c1 iter_args(%s = %x, %old = %start) -> (i32, !T) {
    %e = tensor.empty(%n) : tensor<?xi32>
    %scoped = linalg.fill ins(%s : i32) outs(%e : tensor<?xi32>) -> tensor<?xi32>
    %a = tensor.extract %scoped[%i] : tensor<?xi32>
    %passed_on = tensor.from_elements %a, %a, %x, %x : !T
    %b = tensor.extract %old[%c0] : !T
    %next = arith.addi %a, %b : i32
    scf.yield %next, %passed_on : i32, !T
  }
  %small = tensor.from_elements %sum, %x : tensor<2xi32>
  %r = tensor.extract %small[%c0] : tensor<2xi32>
  return %r : i32
}"""


@pytest.mark.parametrize("bufferize", FREEING)
@pytest.mark.parametrize("name", ON_ALLOCATIONS)
def test_a_pass_on_allocations_keeps_the_frees_right(name, bufferize):
    assert call(after(LOOP, bufferize, f"--{name}"), 4, 1) == 8


def test_a_free_is_hoisted_with_its_allocation():
    module = after(LOOP, "-p", "builtin.module(insitu-bufferize{reuse-buffers=false stack-limit=0},func.func(cse,buffer-loop-hoisting))")  # fmt: skip
    before, body, rest = re.split(r"scf\.for|scf\.yield %\w+, %\w+.*: i32, memref", str(module))
    assert "memref.alloc(%arg0)" in before and "memref.alloc(%arg0)" not in body
    assert re.search(r"memref.dealloc .*memref<\?xi32>", rest)
    assert call(module, 4, 1) == 8


def test_a_promoted_allocation_loses_its_free():
    module = after(LOOP, "--insitu-bufferize=stack-limit=0", "--promote-buffers-to-stack")
    assert re.findall(r"alloca\(.*: (.*)", str(module)) == ["memref<2xi32>"]


SCRIPT = """module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%root: !transform.any_op) {{
    %f = transform.structured.match ops{{["func.func"]}} in %root : (!transform.any_op) -> !transform.any_op
    {}
    transform.yield
  }}
}}""".format


@pytest.mark.parametrize("bufferize", FREEING)
@pytest.mark.parametrize(
    "flag",
    [
        "--buffer-deallocation-pipeline",
        "--ownership-based-buffer-deallocation",
        "--composite-fixed-point-pass=pipeline=buffer-loop-hoisting",
    ],
)
def test_a_pass_that_cannot_keep_the_frees_is_refused_with_the_way_out(bufferize, flag):
    with pytest.raises(InsituError, match=r"(?s)placed.*deallocate=false") as raised:
        after(LOOP, bufferize, flag)
    assert raised.value.place is not None


@pytest.mark.parametrize("name", ["buffer-loop-hoisting", "promote-buffers-to-stack"])
def test_a_pass_in_a_script_keeps_the_frees_too(name):
    step = (
        f'transform.apply_registered_pass "{name}" to %f : (!transform.any_op) -> !transform.any_op'
    )
    bufferize = "--insitu-bufferize=stack-limit=0 reuse-buffers=false"
    scripted = after(LOOP + SCRIPT(step), bufferize, "--transform-interpreter")
    assert str(scripted) == str(after(LOOP + SCRIPT(step), bufferize, f"--{name}"))
    assert str(scripted) != str(after(LOOP + SCRIPT(step), bufferize))


def test_the_way_out_works():
    flags = ["--buffer-loop-hoisting", "--buffer-deallocation-pipeline"]
    assert call(after(LOOP, "--insitu-bufferize=deallocate=false", *flags), 4, 1) == 8
