"""Results of branches, and copies that are needed anyway, are made where they are going."""

import pytest

from insitu.plan import edits
from tests.check.corruptions import complaint, edited
from tests.stages import Subject
from tests.support import Compiled, allocations, bufferized, copies

H = "tensor<2xi32>"
SUM, PRODUCT = (f"%{name} = arith.{op} %h, %h : {H}" for name, op in (("s", "addi"), ("p", "muli")))


def branch(then, otherwise, result="%part"):
    arms = (f"{{ {arm} scf.yield {name} : {H} }}" for arm, name in (then, otherwise))
    return f"{result} = scf.if %c -> {H} {' else '.join(arms)}"


# How the part is made, the copies that it costs, and what it is for h = [3, 4] if %c and if not.
PARTS = {
    "if": (branch((SUM, "%s"), (PRODUCT, "%p")), 0, [6, 8], [9, 16]),
    "nested": (
        branch((branch((SUM, "%s"), (PRODUCT, "%p"), "%in"), "%in"), (PRODUCT, "%p")),
        0, [6, 8], [9, 16],
    ),
    "switch": (
        f"""%n = arith.index_castui %c : i1 to index
        %part = scf.index_switch %n -> {H}
        case 1 {{ {SUM} scf.yield %s : {H} }} default {{ {PRODUCT} scf.yield %p : {H} }}""",
        0, [6, 8], [9, 16],
    ),
    "cast and reshaped in the arms": (
        branch(
            (f"""%d = tensor.cast %h : {H} to tensor<?xi32>
             %ds = arith.addi %d, %d : tensor<?xi32>
             %s = tensor.cast %ds : tensor<?xi32> to {H}""", "%s"),
            (f"""%e = tensor.expand_shape %h [[0, 1]] output_shape [1, 2] : {H} into tensor<1x2xi32>
             %ep = arith.muli %e, %e : tensor<1x2xi32>
             %p = tensor.collapse_shape %ep [[0, 1]] : tensor<1x2xi32> into {H}""", "%p"),
        ),
        0, [6, 8], [9, 16],
    ),
    "reshaped after the branch": (
        branch((SUM, "%s"), (PRODUCT, "%p"), "%b") + f"""
        %row = tensor.expand_shape %b [[0, 1]] output_shape [1, 2] : {H} into tensor<1x2xi32>
        %part = tensor.collapse_shape %row [[0, 1]] : tensor<1x2xi32> into {H}""",
        0, [6, 8], [9, 16],
    ),
    "an arm yields a splat": (
        f"%zeros = arith.constant dense<0> : {H} " + branch((SUM, "%s"), ("", "%zeros")),
        0, [6, 8], [0, 0],
    ),
    "an arm yields an argument": (branch((SUM, "%s"), ("", "%h")), 1, [6, 8], [3, 4]),
    "a patched argument": (f"%part = tensor.insert %x into %h[%c0] : {H}", 1, [7, 4], [7, 4]),
    "a patched slice": (
        f"""%slice = tensor.extract_slice %kept[1] [2] [1] : !T to {H}
        %part = tensor.insert %x into %slice[%c0] : {H}""",
        1, [7, 12], [7, 12],
    ),
    "an unread destination": (
        f"%part = linalg.add ins(%h, %h : {H}, {H}) outs(%scratch : {H}) -> {H}",
        0, [6, 8], [6, 8],
    ),
}  # fmt: skip
TAKERS = {
    "slice": (f"%r = tensor.insert_slice %part into %t[2] [2] [1] : {H} into !T", 0),
    "concat": (
        f"""%ones = arith.constant dense<1> : {H}
        %r = tensor.concat dim(0) %ones, %part : ({H}, {H}) -> !T""",
        0,  # The result takes the donated %t.
    ),
    "output": (
        f"""%window = memref.subview %m[2] [2] [1] : memref<4xi32> to memref<2xi32, strided<[1], offset: 2>>
        PART
        bufferization.materialize_in_destination %part in restrict writable %window
            : ({H}, memref<2xi32, strided<[1], offset: 2>>) -> ()
        %stored = bufferization.to_tensor %m restrict writable : memref<4xi32> to !T
        %r = linalg.add ins(%stored, %t : !T, !T) outs(%t : !T) -> !T""",
        0,
    ),
}


def function(part, taker, name="main"):
    body = taker.replace("PART", part) if "PART" in taker else f"{part} {taker}"
    writable = "{bufferization.writable = true}"
    return f"""func.func @{name}(%t: !T {writable}, %scratch: {H} {writable}, %h: {H}, %kept: !T,
        %m: memref<4xi32>, %x: i32, %c: i1) -> !T {{
        %c0 = arith.constant 0 : index
        {body}
        return %r : !T }}"""


@pytest.mark.parametrize("taker", TAKERS)
@pytest.mark.parametrize("part", PARTS)
def test_a_part_is_made_in_its_place(part, taker):
    (made, copied, *expected), (taken, allocated) = PARTS[part], TAKERS[taker]
    text = function(made, taken)
    assert (copies(text), allocations(text)) == (copied, allocated)
    main = Compiled(text)
    for which, wanted in zip((True, False), expected, strict=True):
        assert main([0] * 4, [0, 0], [3, 4], [10, 11, 12, 13], [0] * 4, 7, which)[2:] == wanted


def test_an_arm_that_leaves_the_tile_as_it_is_copies_nothing():
    tile = f"%tile = tensor.extract_slice %t[2] [2] [1] : !T to {H}"
    text = function(tile + branch((SUM, "%s"), ("", "%tile")), TAKERS["slice"][0])
    assert (copies(text), allocations(text)) == (0, 0)
    assert Compiled(text)([1, 2, 5, 6], [0, 0], [3, 4], [0] * 4, [0] * 4, 7, False) == [1, 2, 5, 6]


def test_a_branch_whose_place_is_in_use_costs_one_copy():
    late = "%old = tensor.extract %t[%i] : !T vector.print %old : i32"
    part = f"%i = arith.index_cast %x : i32 to index {PARTS['an arm yields an argument'][0]} {late}"
    text = function(part, TAKERS["slice"][0])
    main = Compiled(text)
    assert main([1, 2, 5, 6], [0, 0], [3, 4], [0] * 4, [0] * 4, 2, False) == [1, 2, 3, 4]
    assert (copies(text), main.printed) == (1, ["5", "\n"])


INTO_A_COPY = f"""func.func @f(%t: !T, %h: {H}) -> !T {{
    {SUM}
    %r = tensor.insert_slice %s into %t[2] [2] [1] : {H} into !T
    return %r : !T }}"""


def test_a_destination_that_is_copied_anyway_is_copied_first():
    assert (copies(INTO_A_COPY), allocations(INTO_A_COPY)) == (1, 1)


def test_the_checker_wants_the_added_copy_and_of_the_right_tensor():
    s = Subject(INTO_A_COPY.replace("%h: ", "%other: !T, %h: "))
    planned, (copy,) = s.plan.functions[s.function], s.edits.insertions.values()
    assert complaint(s.plan) is None
    s.plan.functions[s.function] = edited(planned, [copy])
    assert "copies nothing" in str(complaint(s.plan))
    s.plan.functions[s.function] = edited(planned, (), [edits.Use(copy.at, s["%other"], False)])
    assert complaint(s.plan) is not None


def test_a_filled_part_of_a_part_is_built_in_the_whole():
    text = """func.func private @f(%t: tensor<8xi32>, %h: tensor<2xi32>, %x: i32) -> tensor<8xi32> {
        %s = arith.addi %h, %h : tensor<2xi32>
        %filled = tensor.splat %x : !T
        %padded = tensor.insert_slice %s into %filled[1] [2] [1] : tensor<2xi32> into !T
        %r = tensor.insert_slice %padded into %t[0] [4] [1] : !T into tensor<8xi32>
        return %r : tensor<8xi32> }"""
    assert (copies(text), allocations(text)) == (0, 0)


@pytest.mark.parametrize("named", ["%e", "%h", "%dead"])
def test_naming_a_destination_costs_no_buffer(named):
    text = f"""func.func @f(%h: {H}, %x: i32, %i: index) -> ({H}, i32) {{
        %e = tensor.empty() : {H}
        {SUM}
        %dead = arith.muli %s, %s : {H}
        %seen = tensor.extract %dead[%i] : {H}
        %r = linalg.add ins(%s, %h : {H}, {H}) outs({named} : {H}) -> {H}
        return %r, %seen : {H}, i32 }}"""
    assert allocations(text) == 2


def test_a_result_takes_the_input_that_lies_in_a_donated_argument():
    text = """func.func @f(%m: !T {bufferization.writable = true}, %g: !T) -> !T {
        %a = math.absi %m : !T
        %b = math.absi %g : !T
        %c = arith.addi %b, %a : !T
        return %c : !T }"""
    assert "insitu.donated = 0" in str(bufferized(text))


def test_a_loop_whose_init_is_chosen_afterwards_copies_before_it_and_not_on_each_trip():
    s = Subject("""func.func private @f(%t: !T, %x: i32, %n: index, %c: i1) -> !T {
        %r = scf.for %i = %n to %n step %n iter_args(%a = %t) -> !T {
          %b = tensor.insert %x into %a[%i] : !T
          scf.yield %b : !T
        }
        %chosen = arith.select %c, %r, %t : !T
        return %chosen : !T }""")
    assert list(s.edits.copies) == [s["%r", 0]]


def test_a_copy_is_not_made_before_the_tensor_that_it_copies():
    text = f"""func.func @main(%t: tensor<8xi32> {{bufferization.writable = true}}, %h: {H}, %k: !T, %i: index)
        -> (tensor<8xi32>, i32) {{
        {SUM}
        %late = arith.muli %k, %k : !T
        %patched = tensor.insert_slice %s into %late[0] [2] [1] : {H} into !T
        %old = tensor.extract %late[%i] : !T
        %r = tensor.insert_slice %patched into %t[4] [4] [1] : !T into tensor<8xi32>
        return %r, %old : tensor<8xi32>, i32 }}"""
    assert Compiled(text)([0] * 8, [3, 4], [1, 2, 3, 4], 1) == ([0, 0, 0, 0, 6, 8, 9, 16], 4)


@pytest.mark.parametrize("donate", [False, True])
@pytest.mark.parametrize(("p", "q"), [(False, False), (True, False), (True, True)])
def test_an_inner_branch_that_is_wanted_in_two_places_gets_one(p, q, donate):
    text = """!B = tensor<6xi32>
    func.func @main(%t: !B, %u: !T, %p: i1, %q: i1) -> (!B, !T) {
      %c0 = arith.constant 0 : index
      %outer = scf.if %p -> !T {
        %inner = scf.if %q -> !T {
          %sum = arith.addi %u, %u : !T
          scf.yield %sum : !T
        } else {
          scf.yield %u : !T
        }
        %also = tensor.insert_slice %inner into %t[0] [4] [1] : !T into !B
        %first = tensor.extract %also[%c0] : !B
        vector.print %first : i32
        scf.yield %inner : !T
      } else {
        %square = arith.muli %u, %u : !T
        scf.yield %square : !T
      }
      %r = tensor.insert_slice %outer into %t[2] [4] [1] : !T into !B
      return %r, %u : !B, !T }"""
    part = [2, 4, 6, 8] if q else [1, 2, 3, 4] if p else [1, 4, 9, 16]
    found = Compiled(text, donate=donate)([0] * 6, [1, 2, 3, 4], p, q)
    assert found == ([0, 0, *part], [1, 2, 3, 4])


def test_sizes_are_still_known_behind_a_copy_that_is_made_early():
    text = """!D = tensor<?xi32> !S = tensor<2xi32>
    func.func @main(%t: !D, %u: !S, %n: index, %x: i32) -> (!D, !D, !D) {
      %e = tensor.empty(%n) : !D
      %sum = linalg.add ins(%t, %t : !D, !D) outs(%e : !D) -> !D
      %part = arith.muli %u, %u : !S
      %r = tensor.insert_slice %part into %sum[1] [2] [1] : !S into !D
      %filled = linalg.fill ins(%x : i32) outs(%r : !D) -> !D
      return %sum, %r, %filled : !D, !D, !D }"""
    assert Compiled(text)([1, 2, 3], [3, 4], 3, 7) == ([2, 4, 6], [2, 9, 16], [7, 7, 7])


def test_an_early_copy_stays_before_a_store_when_its_reason_is_gone():
    text = """!S = tensor<2xi32> !One = tensor<1xi32>
    func.func @main(%m: memref<4xi32>, %u: !S, %x: i32, %i: index, %j: index) -> (!T, !One, i32) {
      %t = bufferization.to_tensor %m restrict : memref<4xi32> to !T
      %part = tensor.insert %x into %u[%j] : !S
      %one = tensor.extract_slice %part[1] [1] [1] : !S to !One
      %old = tensor.extract %u[%j] : !S
      memref.store %x, %m[%i] : memref<4xi32>
      %r = tensor.insert_slice %part into %t[0] [2] [1] : !S into !T
      return %r, %one, %old : !T, !One, i32 }"""
    assert Compiled(text, donate=True)([1, 2, 3, 4], [5, 6], 9, 3, 0) == ([9, 6, 3, 4], [6], 5)


def test_an_operand_that_leaves_an_early_copy_takes_the_contents_along():
    text = """!S = tensor<2xi32>
    func.func @main(%t: !T, %u: !S, %i: index) -> !T {
      %same = tensor.extract_slice %t[0] [4] [0] : !T to !T
      %old = tensor.extract_slice %same[%i] [2] [1] : !T to !S
      %new = linalg.sub ins(%old, %u : !S, !S) outs(%old : !S) -> !S
      %r = tensor.insert_slice %new into %same[%i] [2] [1] : !S into !T
      return %r : !T }"""
    assert Compiled(text, analysis_heuristic="top-down")([9, 0, 0, 0], [1, 2], 1) == [9, 8, 7, 9]


def test_a_dynamic_tensor_is_built_in_a_window_whose_stride_is_not_known():
    text = """!D = tensor<?xi32> !S = tensor<2xi32>
    func.func @main(%t: !T, %u: !S, %n: index) -> !T {
      %c1 = arith.constant 1 : index
      %empty = tensor.empty(%n) : !D
      %sum = linalg.add ins(%u, %u : !S, !S) outs(%empty : !D) -> !D
      %part = tensor.cast %sum : !D to !S
      %r = tensor.insert_slice %part into %t[1] [2] [%c1] : !S into !T
      return %r : !T }"""
    assert Compiled(text, donate=True)([1, 2, 3, 4], [5, 6], 2) == [1, 10, 12, 4]
