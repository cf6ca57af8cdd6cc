"""Loops that overwrite all of a tensor need none of it, and those that fill it make a splat."""

from unittest.mock import patch

import pytest

from insitu.analysis.conflicts import Conflicts
from insitu.plan.edits import Overwrite
from tests.check.corruptions import complaint, edited
from tests.stages import Subject
from tests.support import Compiled, bufferized, copies, ops_in

HEAD = """func.func @{name}(%t: {T}, %x: i32, %n: index) -> {T} {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %c4 = arith.constant 4 : index
    %c7 = arith.constant 7 : index
    %size = tensor.dim %t, %c0 : {T}
    %v = vector.broadcast %x : i32 to vector<2xi32>
"""
WRITE = "%b = vector.transfer_write %v, %a[%i] : vector<2xi32>, {T}"
TILE = """%count = affine.min affine_map<(i)[n] -> (n - i, 2)>(%i)[%size]
    %tile = tensor.extract_slice %a[%i] [%count] [1] : {T} to tensor<?xi32>
    %new = linalg.fill ins(%x : i32) outs(%tile : tensor<?xi32>) -> tensor<?xi32>
"""
INSERT = "insert_slice %new into %a[%i] [%count] [1] : tensor<?xi32> into {T}"
MASKED = """%count = affine.min affine_map<(i)[n] -> (n - i, 2)>(%i)[%size]
    %mask = vector.create_mask {count} : vector<2xi1>
    %b = vector.mask %mask {{{{ vector.transfer_write %v, %a[%i] : vector<2xi32>, {{T}} }}}} : vector<2xi1> -> {{T}}"""


def loop(bounds, body, init="%t", result="%r", counter="%i", phi="%a"):
    head = f"{result} = scf.for {counter} = {bounds} iter_args({phi} = {init}) -> {{T}}"
    return f"{head} {{{{ {body}\n scf.yield %b : {{T}} }}}}\n"


def forall(bound):
    return f"""%tiles = affine.apply affine_map<()[n] -> ({bound})>()[%size]
    %r = scf.forall (%j) in (%tiles) shared_outs(%a = %t) -> {{T}} {{{{
      %i = affine.apply affine_map<(j) -> (j * 2)>(%j)
      {TILE} scf.forall.in_parallel {{{{ tensor.parallel_{INSERT} }}}} }}}}"""


TWO_LEVELS = "%end = arith.addi %j, %c4 : index\n" + loop(
    "%j to %end step %c2", WRITE, "%o", "%q"
).replace("%b", "%w")
COVERING = {
    "vectors": loop("%c0 to %size step %c2", WRITE),
    "elements": loop("%c0 to %size step %c1", "%b = tensor.insert %x into %a[%i] : {T}"),
    "cut tiles": loop("%c0 to %size step %c2", f"{TILE} %b = tensor.{INSERT}"),
    "masks": loop("%c0 to %size step %c2", MASKED.format(count="%count")),
    "forall": forall("n ceildiv 2"),
    "two levels": loop("%c0 to %size step %c4", TWO_LEVELS, counter="%j", phi="%o").replace("%b", "%q"),
    "peeled": loop("%c0 to %c4 step %c2", WRITE, result="%main")
    + loop("%c4 to %size step %c2", WRITE, init="%main"),
}  # fmt: skip
MISSING = {
    "starts late": loop("%c1 to %size step %c2", WRITE),
    "ends early": loop("%c0 to %c4 step %c2", WRITE),
    "ends anywhere": loop("%c0 to %n step %c2", WRITE),
    "leaves gaps": loop("%c0 to %size step %c3", WRITE),
    "stands still": loop("%c0 to %size step %c2", WRITE.replace("[%i]", "[%c0]")),
    "masks more": loop("%c0 to %size step %c2", MASKED.format(count="%c1")),
    "rounds down": forall("n floordiv 2"),
    "reads": loop(
        "%c0 to %size step %c1",
        "%old = tensor.extract %a[%c3] : {T} %b = tensor.insert %old into %a[%i] : {T}",
    ),
}
TYPES = ["tensor<7xi32>", "tensor<?xi32>"]


def program(body, type_, name="main", after="", result="%r"):
    return (HEAD + body + after + f"\n return {result} : {{T}} }}}}").format(T=type_, name=name)


@pytest.mark.parametrize("type_", TYPES)
@pytest.mark.parametrize("name", COVERING)
def test_a_covered_tensor_is_not_copied(name, type_):
    text = program(COVERING[name], type_)
    assert copies(text) == 0
    assert Compiled(text)(list(range(7)), 9, 0) == [9] * 7


@pytest.mark.parametrize("type_", TYPES)
@pytest.mark.parametrize("name", MISSING)
def test_a_near_miss_keeps_the_old_elements(name, type_):
    text, arguments = program(MISSING[name], type_), (list(range(7)), 9, 2)
    assert (
        Compiled(text)(*arguments) == Compiled(text, recompute_fills=False)(*arguments) != [9] * 7
    )


@pytest.mark.parametrize("name", MISSING)
def test_the_checker_refuses_to_take_a_near_miss_as_covered(name):
    s = Subject(program(MISSING[name], TYPES[0], "f"))
    planned, (copy,) = s.plan.functions[s.function], s.edits.copies.values()
    s.plan.functions[s.function] = edited(planned, [copy], [Overwrite(copy.at, s["%r"], None)])
    assert "is said to begin overwriting" in str(complaint(s.plan))


@pytest.mark.parametrize("name", COVERING)
def test_a_tiled_fill_is_repeated_and_not_copied(name):
    uses = """%one = arith.constant 1 : i32
        %first = tensor.insert %one into %r[%n] : {T}
        %second = tensor.insert %one into %r[%c3] : {T}
        %sum = arith.addi %first, %second : {T}"""
    text = program(COVERING[name], TYPES[0], after=uses, result="%sum")
    assert copies(text) == 0
    assert Compiled(text)([0] * 7, 9, 0) == [10, 18, 18, 10, 18, 18, 18]


def test_a_tile_that_is_filled_in_place_is_filled_once():
    text = """func.func private @f(%t: !T, %x: i32, %i: index) -> !T {
        %tile = tensor.extract_slice %t[%i] [2] [1] : !T to tensor<2xi32>
        %new = linalg.fill ins(%x : i32) outs(%tile : tensor<2xi32>) -> tensor<2xi32>
        %r = tensor.insert_slice %new into %t[%i] [2] [1] : tensor<2xi32> into !T
        return %r : !T }"""
    assert ops_in(bufferized(text))["linalg.fill"] == 1


def test_nothing_is_copied_from_an_empty_shared_output():
    text = """func.func @main(%x: i32) -> !T {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %empty = tensor.empty() : !T
        %r = scf.forall (%i) = (0) to (4) step (2) shared_outs(%out = %empty) -> !T {
          %tile = tensor.extract_slice %out[%i] [2] [1] : !T to tensor<2xi32>
          %a = tensor.insert %x into %tile[%c0] : tensor<2xi32>
          %b = tensor.insert %x into %tile[%c1] : tensor<2xi32>
          %y = tensor.extract %a[%c0] : tensor<2xi32>
          %c = tensor.insert %y into %b[%c0] : tensor<2xi32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %c into %out[%i] [2] [1] : tensor<2xi32> into !T
          }
        }
        return %r : !T }"""
    assert copies(text) == 0
    assert Compiled(text)(5) == [5] * 4


READS_ITS_INIT = """func.func @NAME(%t: !T) -> !T {
    %r = scf.forall (%i) = (0) to (4) step (2) shared_outs(%out = %t) -> !T {
      %old = tensor.extract_slice %t[%i] [2] [1] : !T to tensor<2xi32>
      %new = arith.addi %old, %old : tensor<2xi32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %new into %out[%i] [2] [1] : tensor<2xi32> into !T
      }
    }
    return %r : !T }"""


def test_an_output_that_is_read_in_place_of_its_init_keeps_its_elements():
    assert Compiled(READS_ITS_INIT.replace("NAME", "main"))([1, 2, 3, 4]) == [2, 4, 6, 8]
    s = Subject(READS_ITS_INIT.replace("NAME", "f"))
    claim = Overwrite(s["%r", 0], s["%r"], None)
    s.plan.functions[s.function] = edited(s.plan.functions[s.function], (), [claim])
    assert "looks at it meanwhile" in str(complaint(s.plan))


SCRATCH = """func.func @NAME(%x: i32) -> !T {
    %empty = tensor.empty() : !T
    %r = scf.forall (%i) in (4) shared_outs(%out = %empty) -> !T {
      %all = tensor.extract_slice %out[0] [4] [1] : !T to !T
      %scratch = linalg.fill ins(%x : i32) outs(%all : !T) -> !T
      %old = tensor.extract %scratch[%i] : !T
      %sum = arith.addi %old, %old : i32
      %new = tensor.from_elements %sum : tensor<1xi32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %new into %out[%i] [1] [1] : tensor<1xi32> into !T
      }
    }
    return %r : !T }"""


def test_an_empty_shared_output_is_no_scratch_beyond_an_iterations_tile():
    assert Compiled(SCRATCH.replace("NAME", "main"))(3) == [6] * 4
    with patch.object(Conflicts, "clobbered_read", return_value=None):
        plan = Subject(SCRATCH.replace("NAME", "f"), forward_destinations=False).plan
    assert "has overwritten" in str(complaint(plan))
