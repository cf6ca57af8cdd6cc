"""The layouts of private functions and of phis: the join of what arrives."""

import re

import numpy as np
import pytest

import insitu
from tests.support import DROP_IN, Compiled, bufferized, copies, parse

TYPES = "!M = tensor<8x8xi32> !W = tensor<2x4xi32>"
MATRIX = np.arange(64, dtype=np.int32).reshape(8, 8)
FIRST = """func.func private @first(%w: !W) -> i32 {
  %c0 = arith.constant 0 : index
  %x = tensor.extract %w[%c0, %c0] : !W
  return %x : i32
}"""
UPDATE = """func.func private @update(%w: !W, %x: i32) -> !W {
  %c0 = arith.constant 0 : index
  %u = tensor.insert %x into %w[%c0, %c0] : !W
  return %u : !W
}"""


def window(name, offsets, strides="1, 1"):
    return f"{name} = tensor.extract_slice %m[{offsets}] [2, 4] [{strides}] : !M to !W"


def layouts(text, line, **options):
    """Those on the first line of the output that has `line` in it."""
    found = next(each for each in str(bufferized(text, **options)).split("\n") if line in each)
    return re.findall(r"memref<2x4xi32(?:, strided<(.*?)>)?>", found)


def two_calls(first, second, callee=FIRST, name="first"):
    return f"""{TYPES} {callee}
    func.func @main(%m: !M, %i: index, %p: !W) -> i32 {{
      {first}
      {second}
      %x = call @{name}(%a) : (!W) -> i32
      %y = call @{name}(%b) : (!W) -> i32
      %s = arith.addi %x, %y : i32
      return %s : i32
    }}"""


@pytest.mark.parametrize(
    ("second", "layout", "element"),
    [
        (window("%b", "1, 2"), "[8, 1], offset: 10", 10),
        (window("%b", "%i, 0"), "[8, 1], offset: ?", 24),
        (window("%b", "1, 2", "2, 1"), "[?, 1], offset: 10", 10),
        (window("%b", "0, 0", "1, 2"), "[8, ?], offset: ?", 0),
        ("%b = arith.addi %p, %p : !W", "[?, 1], offset: ?", 2),
    ],
)
def test_a_parameter_keeps_the_numbers_that_all_calls_agree_on(second, layout, element):
    text = two_calls(window("%a", "1, 2"), second)
    assert layouts(text, "private @first") == [layout]
    assert copies(text) == 0
    assert Compiled(text)(MATRIX, 3, np.ones((2, 4), np.int32)) == 10 + element


def test_strides_survive_a_chain_of_calls_and_recursion():
    outer = """func.func private @outer(%w: !W) -> i32 {
      %x = call @first(%w) : (!W) -> i32
      %zero = arith.constant 0 : i32
      %again = arith.cmpi slt, %x, %zero : i32
      %r = scf.if %again -> i32 {
        %y = func.call @outer(%w) : (!W) -> i32
        scf.yield %y : i32
      } else { scf.yield %x : i32 }
      return %r : i32
    }"""
    text = two_calls(window("%a", "1, 2"), window("%b", "2, 2"), FIRST + outer, "outer")
    assert layouts(text, "private @first") == layouts(text, "private @outer")
    assert layouts(text, "private @first") == ["[8, 1], offset: ?"]


def updating(mark):
    return f"""{TYPES} {UPDATE}
    func.func @main(%m: !M {mark}, %x: i32) -> i32 {{
      %c0 = arith.constant 0 : index
      {window("%a", "6, 2")}
      %u = call @update(%a, %x) : (!W, i32) -> !W
      %y = tensor.extract %u[%c0, %c0] : !W
      return %y : i32
    }}"""


def test_a_window_that_is_updated_in_place_keeps_its_strides():
    text = updating("{bufferization.writable = true}")
    assert layouts(text, "private @update") == ["[8, 1], offset: 50"] * 2
    assert copies(text) == 0


def test_a_window_that_is_copied_goes_to_a_buffer_of_its_own_size():
    text = updating("")
    assert copies(text) == 1
    assert layouts(text, "memref.alloc") == [""]
    assert layouts(text, "private @update") == ["[?, 1], offset: ?"] * 2
    assert Compiled(text)(MATRIX, 7) == 7


def test_an_extension_hears_of_each_decision_once_though_planning_starts_again():
    heard = []

    class Listener(insitu.Extension):
        def on_out_of_place(self, operand):
            heard.append(operand)

    insitu.analyze(parse(updating("")), extensions=(Listener,))
    assert len(heard) == 1


def test_a_callee_that_collapses_takes_a_contiguous_window_as_it_is():
    text = """func.func private @flat(%w: tensor<2x8xi32>, %i: index) -> i32 {
      %f = tensor.collapse_shape %w [[0, 1]] : tensor<2x8xi32> into tensor<16xi32>
      %x = tensor.extract %f[%i] : tensor<16xi32>
      return %x : i32
    }
    func.func @main(%m: tensor<8x8xi32>, %i: index) -> i32 {
      %a = tensor.extract_slice %m[%i, 0] [2, 8] [1, 1] : tensor<8x8xi32> to tensor<2x8xi32>
      %x = call @flat(%a, %i) : (tensor<2x8xi32>, index) -> i32
      return %x : i32
    }"""
    assert copies(text) == 0
    assert Compiled(text)(MATRIX, 3) == 27


CHOICE = f"""{TYPES} {FIRST}
func.func private @choose(%m: !M, %c: i1) -> !W {{
  {window("%a", "1, 2")}
  {window("%b", "4, 0")}
  cf.cond_br %c, ^one, ^other
^one:
  return %a : !W
^other:
  return %b : !W
}}
func.func @main(%m: !M, %c: i1, %n: index) -> i32 {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = call @choose(%m, %c) : (!M, i1) -> !W
  {window("%start", "0, 0")}
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%w = %start) -> !W {{
    {window("%next", "%i, 1")}
    scf.yield %next : !W
  }}
  %r = scf.if %c -> !W {{ scf.yield %last : !W }} else {{ scf.yield %a : !W }}
  %x = call @first(%r) : (!W) -> i32
  return %x : i32
}}"""


@pytest.mark.parametrize("line", ["private @choose", "scf.for", "scf.if", "private @first"])
def test_a_result_or_a_phi_loses_only_the_offset_that_differs(line):
    assert layouts(CHOICE, line) == ["[8, 1], offset: ?"]


def test_the_windows_that_meet_are_read_right():
    main = Compiled(CHOICE)
    assert (main(MATRIX, True, 3), main(MATRIX, True, 0), main(MATRIX, False, 3)) == (17, 0, 32)


def test_the_drop_in_widens_a_phi_as_upstream_does():
    assert layouts(CHOICE, "scf.for", **DROP_IN) == ["[?, ?], offset: ?"]
