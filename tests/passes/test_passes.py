"""The small passes around bufferization. MLIR's own are the peer wherever they are right."""

import subprocess
import sys

import pytest
from mlir import ir
from mlir.passmanager import PassManager

from insitu.passes import (
    buffer_results_to_out_params,
    drop_equivalent_buffer_results,
    eliminate_empty_tensors,
    empty_tensor_to_alloc_tensor,
)
from insitu.support.errors import InsituError

M = "memref<4xf32>"
ANY = "memref<4xf32, strided<[?], offset: ?>>"


def parse(text):
    context = ir.Context()
    context.allow_unregistered_dialects = True
    return ir.Module.parse(text, context)


def after(function, text, **options):
    module = parse(text)
    function(module, **options)
    module.operation.verify()
    return str(module)


def assert_matches_peer(function, text, **options):
    module = parse(text)
    written = f"{function.__name__}{{{' '.join(options)}}}".replace("_", "-")
    PassManager.parse(f"builtin.module({written})", module.context).run(module.operation)
    assert str(module) != str(parse(text))
    # A cast may stand on either side of the call whose result it replaces.
    assert sorted(after(function, text, **options).splitlines()) == sorted(str(module).splitlines())


def test_empty_tensors_become_allocations():
    text = """func.func @f(%n: index) -> tensor<?x4xf32> {
      %unused = tensor.empty() : tensor<4xf32>
      %e = tensor.empty(%n) : tensor<?x4xf32>
      return %e : tensor<?x4xf32>
    }"""
    assert_matches_peer(empty_tensor_to_alloc_tensor, text)


def test_results_that_equal_arguments_are_dropped_from_private_functions():
    text = f"""
    func.func private @cast(%a: {M}, %i: i32) -> (memref<?xf32> {{x.a}}, i32, f32 {{x.b}}) {{
      %c = memref.cast %a : {M} to memref<?xf32>
      %f = arith.constant 1.0 : f32
      return %c, %i, %f : memref<?xf32>, i32, f32
    }}
    func.func private @forward(%a: {M}, %i: i32) -> memref<?xf32> {{
      %r:3 = call @cast(%a, %i) : ({M}, i32) -> (memref<?xf32>, i32, f32)
      return %r#0 : memref<?xf32>
    }}
    func.func private @either(%a: {M}, %b: {M}, %c: i1) -> ({M}, {M}) {{
      cf.cond_br %c, ^one, ^two
    ^one:
      return %a, %a : {M}, {M}
    ^two:
      return %a, %b : {M}, {M}
    }}
    func.func @public(%a: {M}, %i: i32) -> ({M}, memref<?xf32>) {{
      %r = call @forward(%a, %i) : ({M}, i32) -> memref<?xf32>
      return %a, %r : {M}, memref<?xf32>
    }}"""
    assert_matches_peer(drop_equivalent_buffer_results, text)


IDENTITY = f"func.func private @f(%a: {M}) -> {M} {{ return %a : {M} }}\n"


@pytest.mark.parametrize("function", [drop_equivalent_buffer_results, buffer_results_to_out_params])
@pytest.mark.parametrize(
    "use",
    [f"%f = func.constant @f : ({M}) -> {M}", '"x.table"() {entries = [{callee = @f}]} : () -> ()'],
)
def test_a_function_whose_address_is_taken_keeps_its_signature(function, use):
    assert after(function, IDENTITY + use) == str(parse(IDENTITY + use))


@pytest.mark.parametrize("scope", ["module", "gpu.module @kernels"])
def test_a_namesake_in_an_inner_symbol_table_is_another_function(scope):
    inner = f"""{scope} {{
      func.func private @f({M}) -> {M}
      func.func @g(%a: {M}) -> {M} {{
        %r = func.call @f(%a) : ({M}) -> {M}
        return %r : {M}
      }}
    }}"""
    output = after(drop_equivalent_buffer_results, IDENTITY + inner)
    assert f"@f(%arg0: {M}) {{" in output
    assert "= call @f" in output


def test_a_result_stays_if_no_single_cast_leads_to_it():
    text = f"""func.func private @f(%a: {M}) -> memref<2x2xf32> {{
      %u = memref.cast %a : {M} to memref<*xf32>
      %r = memref.cast %u : memref<*xf32> to memref<2x2xf32>
      return %r : memref<2x2xf32>
    }}"""
    assert after(drop_equivalent_buffer_results, text) == str(parse(text))


def test_a_call_keeps_its_attributes():
    call = f"func.func @g(%a: {M}) {{ %r = call @f(%a) {{x.tag, arg_attrs = [{{x.a}}], res_attrs = [{{x.r}}]}} : ({M}) -> {M}\n return }}"
    assert "{arg_attrs = [{x.a}, {}], x.tag}" in after(
        buffer_results_to_out_params, IDENTITY + call
    )


@pytest.mark.parametrize(
    "option", [None, "add_result_attr", "hoist_static_allocs", "modify_public_functions"]
)
def test_memref_results_become_parameters(option):
    text = f"""
    func.func private @external() -> {M}
    func.func private @f(%a: {ANY}, %i: i32) -> ({M} {{x.a}}, i32 {{x.b}}, {ANY}) {{
      %new = memref.alloc() : {M}
      return %new, %i, %a : {M}, i32, {ANY}
    }}
    func.func @public(%a: {ANY}, %i: i32) -> ({ANY}, i32) {{
      %r:3 = call @f(%a, %i) : ({ANY}, i32) -> ({M}, i32, {ANY})
      return %r#2, %r#1 : {ANY}, i32
    }}"""
    assert_matches_peer(buffer_results_to_out_params, text, **({option: True} if option else {}))


DYNAMIC = """
func.func private @f(%m: index, %n: index) -> memref<?x?xf32> {
  %new = memref.alloc(%n, %m) : memref<?x?xf32>
  return %new : memref<?x?xf32>
}
func.func @g(%m: index, %n: index) {
  %r = call @f(%m, %n) : (index, index) -> memref<?x?xf32>
  return
}"""


def test_a_dynamic_allocation_moves_to_the_caller():
    assert_matches_peer(buffer_results_to_out_params, DYNAMIC, hoist_dynamic_allocs=True)


@pytest.mark.parametrize(
    ("text", "cause", "line"),
    [
        (DYNAMIC, "is not known here", 8),
        (IDENTITY.replace("@f", "@g").replace(M, "memref<4xf32, strided<[2]>>"), "layout", 2),
    ],
)
def test_a_result_that_no_caller_can_allocate_is_refused_before_any_change(text, cause, line):
    module = parse(IDENTITY.replace("@f", "@first") + text)
    before = str(module)
    with pytest.raises(InsituError, match=cause) as caught:
        buffer_results_to_out_params(module)
    assert caught.value.place.line == line
    assert str(module) == before


def test_an_allocation_that_is_returned_twice_fills_both_parameters():
    text = f"func.func private @f() -> ({M}, {M}) {{ %a = memref.alloc() : {M}\n return %a, %a : {M}, {M} }}"
    assert "memref.copy %arg0, %arg1" in after(
        buffer_results_to_out_params, text, hoist_static_allocs=True
    )


def test_two_live_allocations_do_not_become_one_parameter():
    text = f"""func.func private @f(%c: i1) -> {M} {{
      %a = memref.alloc() : {M}
      %b = memref.alloc() : {M}
      cf.cond_br %c, ^one, ^two
    ^one:
      return %a : {M}
    ^two:
      return %b : {M}
    }}"""
    output = after(buffer_results_to_out_params, text, hoist_static_allocs=True)
    assert output.count("memref.alloc") == output.count("memref.copy") == 2


def test_a_hoisted_allocation_keeps_its_alignment():
    text = DYNAMIC.replace("alloc(%n, %m)", "alloc(%n, %m) {alignment = 128}")
    caller = after(buffer_results_to_out_params, text, hoist_dynamic_allocs=True).partition("@g")[2]
    assert "alignment = 128" in caller


@pytest.mark.parametrize("name", ["drop-equivalent-buffer-results", "buffer-results-to-out-params"])
def test_a_complex_constant_does_not_stop_a_pass(name):
    """In a process of its own, since the bindings stay mended once any test has mended them."""
    constant = "dense<(1.000000e+00,2.000000e+00)>"
    text = f"memref.global constant @c : memref<2xcomplex<f32>> = {constant}"
    command = [sys.executable, "-c", "from insitu.cli.opt import main; main()", f"--{name}"]
    assert text in subprocess.check_output(command, input=text, text=True)


@pytest.mark.parametrize(
    "run",
    [
        buffer_results_to_out_params,
        drop_equivalent_buffer_results,
        eliminate_empty_tensors,
        empty_tensor_to_alloc_tensor,
    ],
)
def test_text_is_refused_in_place_of_a_module(run):
    with pytest.raises(InsituError, match="expected an MLIR module, got str"):
        run("module {}")
