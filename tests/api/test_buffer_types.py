"""A hook gives a tensor's buffers a layout, a memory space, or a dialect's own type."""

import re
import runpy
from dataclasses import replace

import numpy as np
import pytest
from mlir import ir

import insitu
from insitu import Hooks, InsituError
from insitu.explain.stats import measure
from insitu.program.models import REGISTRY
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program
from insitu.support.hooks import REGISTERED
from tests.support import DROP_IN, ROOT, Compiled, bufferized, ops_in, parse

MATRIX = [[1, 2, 3], [4, 5, 6]]
BUFFERS = {
    "column-major": "memref<2x3xi32, strided<[1, 2]>>",
    "padded": "memref<2x3xi32, strided<[8, 1]>>",
    "tiled": "memref<2x3xi32, #map",
    "shared": "memref<2x3xi32, 3>",
}


@pytest.fixture(autouse=True)
def _forget_plugins(monkeypatch):
    monkeypatch.setattr(REGISTRY, "by_name", dict(REGISTRY.by_name))
    monkeypatch.setattr(REGISTRY, "has_users_models", False)
    yield
    REGISTERED.clear()


def load(example):
    return runpy.run_path(str(ROOT / "examples" / example))


def encoded(text, encoding):
    load("encodings_as_layouts.py")
    return f'!M = tensor<2x3xi32, "{encoding}"> {text}'


@pytest.mark.parametrize("encoding", BUFFERS)
def test_signatures_constants_and_globals_have_the_type(encoding):
    text = """
    ml_program.global private mutable @state(dense<[[0, 10, 20], [30, 40, 50]]> : !M) : !M
    func.func private @add(%a: !M, %b: !M) -> !M {
      %r = arith.addi %a, %b : !M
      return %r : !M
    }
    func.func @main(%a: !M) -> !M {
      %c = arith.constant dense<[[100, 200, 300], [400, 500, 600]]> : !M
      %old = ml_program.global_load @state : !M
      %s = call @add(%a, %c) : (!M, !M) -> !M
      %r = call @add(%s, %old) : (!M, !M) -> !M
      ml_program.global_store @state = %a : !M
      return %r : !M
    }"""
    text = encoded(text, encoding)
    for options in ({}, DROP_IN):
        printed = str(bufferized(text, **options))
        assert re.search(r"@add.*", printed)[0].count(BUFFERS[encoding]) == 3
    assert ops_in(bufferized(text))["memref.copy"] == 1  # the store
    main = Compiled(text)
    assert main(MATRIX) == [[101, 212, 323], [434, 545, 656]]
    assert main(MATRIX) == [[102, 204, 306], [408, 510, 612]]


@pytest.mark.parametrize("encoding", BUFFERS)
def test_views_show_the_right_elements(encoding):
    text = """func.func @main(%a: !M) -> (tensor<6xi32>, tensor<3xi32>) {
      %flat = tensor.collapse_shape %a [[0, 1]] : !M into tensor<6xi32>
      %row = tensor.extract_slice %a[1, 0] [1, 3] [1, 1] : !M to tensor<3xi32>
      return %flat, %row : tensor<6xi32>, tensor<3xi32>
    }"""
    assert Compiled(encoded(text, encoding))(MATRIX) == ([1, 2, 3, 4, 5, 6], [4, 5, 6])


CHAIN = """func.func @main(%a: !M, %i: index) -> i32 {
  %b = arith.addi %a, %a : !M
  %c = arith.muli %b, %b : !M
  %x = tensor.extract %b[%i, %i] : !M
  %y = tensor.extract %c[%i, %i] : !M
  %d = arith.muli %a, %a : !M
  %z = tensor.extract %d[%i, %i] : !M
  %s = arith.addi %x, %y : i32
  %r = arith.addi %s, %z : i32
  return %r : i32
}"""


def test_padded_buffers_are_reused_packed_and_measured():
    text = encoded(CHAIN, "padded")
    assert ops_in(bufferized(text, reorder=False))["memref.alloc"] == 2
    assert ops_in(bufferized(text, arena=True))["memref.alloc"] == 1
    assert measure(insitu.analyze(parse(text), reorder=False)).total.peak == 2 * (8 + 3) * 4
    assert Compiled(text)(MATRIX, 1) == Compiled(text, arena=True)(MATRIX, 1) == 135


@pytest.mark.parametrize("encoding", BUFFERS)
def test_a_loop_updates_in_place(encoding):
    text = """func.func @main(%a: !M, %x: i32) -> !M {
      %r = affine.for %i = 0 to 2 iter_args(%t = %a) -> !M {
        %u = tensor.insert %x into %t[%i, %i] : !M
        affine.yield %u : !M
      }
      return %r : !M
    }"""
    text = encoded(text, encoding)
    assert ops_in(bufferized(text, donate=True))["memref.alloc"] == 0
    assert Compiled(text)(MATRIX, 0) == [[0, 2, 3], [4, 0, 6]]


def test_a_constant_without_data_is_copied_to_its_layout():
    text = """func.func @main() -> !M {
      %c = arith.constant dense_resource<no_blob> : !M
      return %c : !M
    }"""
    assert "memref<2x3xi32> = dense_resource" in str(bufferized(encoded(text, "padded")))


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: "memref<4xi32>", "is no MLIR type"),
        (lambda: ir.Type.parse("i32"), "is no buffer type"),
        (lambda: ir.Type.parse("tensor<4xi32>"), "is no buffer type"),
        (lambda: ir.Type.parse("memref<?xi32>"), "another shape"),
        (lambda: ir.Type.parse("memref<4xf32>"), "element type"),
        (lambda: ir.Type.parse("memref<4xi32, strided<[0]>>"), "would overlap"),
        (lambda: ir.Type.parse("memref<4xi32>", ir.Context()), "another context"),
    ],
)
def test_a_bad_answer_is_refused_with_a_place(answer, problem):
    module = parse("\nfunc.func @f(%t: !T) -> !T { return %t : !T }")
    before = str(module)
    with pytest.raises(InsituError, match=problem) as refused:
        insitu.bufferize(module, hooks=Hooks(buffer_type=lambda _: answer()))
    assert (refused.value.place.line, str(module)) == (2, before)


def own(body, results="!O"):
    return f"""!O = !mylib.tensor<4xi32>
    func.func private @either(%c: i1, %a: !O, %x: i32) -> !O {{
      %b = "mylib.add"(%a, %x) : (!O, i32) -> !O
      %r = arith.select %c, %a, %b : !O
      return %r : !O
    }}
    func.func @main(%a: !O, %x: i32, %c: i1) -> ({results}) {{ {body} }}"""


def as_memrefs(module):
    """Implements the example's dialect, so that the output can run."""
    text = str(module).replace("!mylib.buffer<4xi32>", "memref<4xi32>")
    for ours, mlirs in {"alloc": "alloc", "free": "dealloc", "copy": "copy", "all": "cast"}.items():
        text = text.replace(f'"mylib.{ours}"', f'"memref.{mlirs}"')
    add = r'"mylib.add"\((.*?)\) :'
    return parse(
        re.sub(add, r"func.call @add(\1) :", text).rstrip()[:-1]
        + """func.func private @add(%m: memref<4xi32>, %x: i32) {
          affine.for %i = 0 to 4 {
            %old = affine.load %m[%i] : memref<4xi32>
            %new = arith.addi %old, %x : i32
            affine.store %new, %m[%i] : memref<4xi32>
          }
          return
        }}"""
    )


ADD = '"mylib.add"({}, %x) : (!O, i32) -> !O'.format
OWN_PROGRAMS = {  # with what each adds to its argument if the condition is false, and if it is true
    "call": ("%r = call @either(%c, %a, %x) : (i1, !O, i32) -> !O return %r : !O", 10, 0),
    "if": (
        f"""%r = scf.if %c -> !O {{ %b = {ADD("%a")} scf.yield %b : !O }}
        else {{ scf.yield %a : !O }} return %r : !O""",
        0,
        10,
    ),
    "swap": (
        f"""%b = {ADD("%a")}
        %r:2 = affine.for %i = 0 to 3 iter_args(%p = %a, %q = %b) -> (!O, !O) {{
          %n = {ADD("%q")} affine.yield %n, %q : !O, !O
        }} return %r#0 : !O""",
        20,
        20,
    ),
    "blocks": (
        f"""%b = {ADD("%a")} cf.cond_br %c, ^end(%a : !O), ^end(%b : !O)
        ^end(%t: !O): %r = {ADD("%t")} return %r : !O""",
        20,
        10,
    ),
    "view": (
        f"""%b = {ADD("%a")} %v = "mylib.all"(%b) : (!O) -> !O return %v : !O""",
        10,
        10,
    ),
}


@pytest.mark.parametrize("name", OWN_PROGRAMS)
def test_an_own_type_is_right_and_freed(name):
    load("own_tensor_type.py")
    insitu.model("mylib.all", effects={0: insitu.view()})(insitu.retype)
    body, *added = OWN_PROGRAMS[name]
    module, heap = bufferized(own(body), arena=True), CheckingHeap()
    assert "mylib.tensor" not in f"{module}{bufferized(own(body), **DROP_IN)}"
    assert "memref" not in str(module)
    assert ops_in(module, "main")["mylib.copy"] == 2 or name != "view"
    program, numbers = Program(as_memrefs(module), heap=heap, opt_level=0), np.arange(4, dtype="i4")
    for condition, more in enumerate(added):
        assert program.main(numbers, 10, bool(condition)).tolist() == [more + n for n in range(4)]
    assert heap.report().is_clean and numbers.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("missing", ["allocate", "copy", "free"])
def test_a_missing_hook_is_named(missing):
    hooks = replace(load("own_tensor_type.py")["hooks"], **{missing: None})
    REGISTERED.clear()
    module = parse(own(f"%b = {ADD('%a')} return %x : i32", "i32"))
    before = str(module)
    with pytest.raises(InsituError, match=f"no {missing} hook takes") as refused:
        insitu.bufferize(module, hooks=hooks)
    assert refused.value.place.line and str(module) == before


def test_an_op_without_a_model_is_refused_or_left():
    load("own_tensor_type.py")
    text = own('%r = "mylib.odd"(%a) : (!O) -> !O return %r : !O')
    with pytest.raises(InsituError, match=r"no bufferization model for 'mylib\.odd'"):
        bufferized(text)
    casts = ops_in(bufferized(text, allow_unknown_ops=True))["builtin.unrealized_conversion_cast"]
    assert casts == 2


def test_an_own_type_may_be_a_memref():
    def buffer_type(type_):
        return ir.Type.parse("memref<4xi32>") if str(type_).startswith("!mylib") else None

    insitu.model("mylib.add", effects={0: insitu.update()})(insitu.retype)
    module = bufferized(own(OWN_PROGRAMS["call"][0]), hooks=Hooks(buffer_type=buffer_type))
    program = Program(as_memrefs(module), opt_level=0)
    assert program.main(np.arange(4, dtype="i4"), 10, False).tolist() == [10, 11, 12, 13]


def test_a_calls_hooks_come_before_the_registered_ones():
    def in_space_five(tensor):
        is_ours = str(tensor.encoding) == '"shared"'
        return ir.Type.parse("memref<2x3xi32, 5>") if is_ours else None

    text = encoded('func.func private @f(!M, tensor<2x3xi32, "padded">)', "shared")
    printed = str(bufferized(text, hooks=Hooks(buffer_type=in_space_five)))
    assert f"(memref<2x3xi32, 5>, {BUFFERS['padded']})" in printed


def test_a_window_of_the_inputs_tiles_is_copied_from_a_contiguous_buffer():
    text = """!B = memref<4xi32, affine_map<(i) -> (i floordiv 2, i mod 2)>>
    func.func @main(%m: !B, %x: i32, %i: index) -> tensor<2xi32> {
      %t = bufferization.to_tensor %m restrict : !B to !T
      %w = tensor.extract_slice %t[1] [2] [1] : !T to tensor<2xi32>
      %r = tensor.insert %x into %w[%i] : tensor<2xi32>
      return %r : tensor<2xi32>
    }"""
    assert Compiled(text)([1, 2, 3, 4], 9, 0) == [9, 3]
