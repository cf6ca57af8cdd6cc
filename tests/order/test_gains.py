"""What moving ops gains, and that nothing moves where nothing is gained."""

import pytest

from insitu.support.options import UPSTREAM_CONVENTIONS
from tests.fuzz.trials import least_limits
from tests.order.programs import (
    BIG,
    INPUTS,
    PARAMETERS,
    all_live,
    assert_same_results,
    cost,
    function,
    late_read,
    planned,
    reordered,
)
from tests.support import DROP_IN, ROOT, bufferized, copies

HALF, HUGE, ANY = "tensor<128xi32>", "tensor<4096xi32>", "tensor<?xi32>"
ROWS, COLUMN = "tensor<2x128xi32>", "tensor<256x1xi32>"
LATE_READ = function(f"{late_read()} return %s : i32")
ALL_LIVE = function(f"{all_live(4)} return %s : i32")
BOUNDS = "%c0 = arith.constant 0 : index %c1 = arith.constant 1 : index"

SAVED_COPIES = {
    "an element": LATE_READ,
    "two readers": function(
        f"""{late_read(f"%twice = arith.muli %t, %t : {BIG}")}
        return %s, %twice, %new : i32, {BIG}, {BIG}""",
        f"i32, {BIG}, {BIG}",
    ),
    "the index of the read comes late too": function(
        f"""%t = arith.addi %a, %a : {BIG}
        %new = tensor.insert %x into %t[%i] : {BIG}
        %j = arith.muli %i, %i : index
        %old = tensor.extract %t[%j] : {BIG}
        return %new, %old : {BIG}, i32""",
        f"{BIG}, i32",
    ),
    "a read through a slice": function(
        f"""%t = arith.addi %a, %a : {BIG}
        %new = tensor.insert %x into %t[%i] : {BIG}
        %half = tensor.extract_slice %t[0] [128] [1] : {BIG} to {HALF}
        %old = tensor.extract %half[%i] : {HALF}
        return %new, %old : {BIG}, i32""",
        f"{BIG}, i32",
    ),
    "a write through a slice": function(
        f"""%t = arith.addi %a, %a : {BIG}
        %half = tensor.extract_slice %t[0] [128] [1] : {BIG} to {HALF}
        %part = tensor.insert %x into %half[%i] : {HALF}
        %new = tensor.insert_slice %part into %t[0] [128] [1] : {HALF} into {BIG}
        %old = tensor.extract %t[%i] : {BIG}
        return %new, %old : {BIG}, i32""",
        f"{BIG}, i32",
    ),
    "a read between a tile and its insertion": function(
        f"""%t = arith.addi %a, %a : {BIG}
        %half = tensor.extract_slice %t[0] [128] [1] : {BIG} to {HALF}
        %part = tensor.insert %x into %half[%i] : {HALF}
        %old = tensor.extract %t[%i] : {BIG}
        %new = tensor.insert_slice %part into %t[0] [128] [1] : {HALF} into {BIG}
        return %new, %old : {BIG}, i32""",
        f"{BIG}, i32",
    ),
    "a write in a loop": function(
        f"""{BOUNDS} %t = arith.addi %a, %a : {BIG}
        %new = scf.for %k = %c0 to %i step %c1 iter_args(%u = %t) -> {BIG} {{
          %v = tensor.insert %x into %u[%k] : {BIG}
          scf.yield %v : {BIG} }}
        %old = tensor.extract %t[%c1] : {BIG}
        return %new, %old : {BIG}, i32""",
        f"{BIG}, i32",
    ),
    "a write and a read in branches": function(
        f"""%t = arith.addi %a, %a : {BIG}
        %y = scf.if %p -> i32 {{
          %v = tensor.insert %x into %t[%i] : {BIG}
          %w = tensor.extract %v[%i] : {BIG}
          scf.yield %w : i32 }} else {{ scf.yield %x : i32 }}
        %old = scf.if %p -> i32 {{
          %w = tensor.extract %t[%i] : {BIG}
          scf.yield %w : i32 }} else {{ scf.yield %x : i32 }}
        return %y, %old : i32, i32""",
        "i32, i32",
    ),
    "the body of a loop": function(
        f"""{BOUNDS} %t = arith.addi %a, %a : {BIG}
        %r:2 = scf.for %k = %c0 to %i step %c1 iter_args(%u = %t, %s = %x) -> ({BIG}, i32) {{
          %v = tensor.insert %s into %u[%k] : {BIG}
          %old = tensor.extract %u[%c1] : {BIG}
          scf.yield %v, %old : {BIG}, i32 }}
        return %r#0, %r#1 : {BIG}, i32""",
        f"{BIG}, i32",
    ),
    "a write in a callee": function(
        f"""%t = arith.addi %a, %a : {BIG}
        %new = func.call @set(%t, %x, %i, %p) : ({BIG}, i32, index, i1) -> {BIG}
        %old = tensor.extract %t[%i] : {BIG}
        return %new, %old : {BIG}, i32""",
        f"{BIG}, i32",
    )
    + function(f"%r = tensor.insert %x into %a[%i] : {BIG} return %r : {BIG}", BIG, "private @set"),
    "a write and a read in callees": function(
        f"""%t = arith.addi %a, %a : {BIG}
        %new = func.call @set(%t, %x, %i, %p) : ({BIG}, i32, index, i1) -> {BIG}
        %old = func.call @get(%t, %x, %i, %p) : ({BIG}, i32, index, i1) -> i32
        return %new, %old : {BIG}, i32""",
        f"{BIG}, i32",
    )
    + function(f"%r = tensor.insert %x into %a[%i] : {BIG} return %r : {BIG}", BIG, "private @set")
    + function(f"%r = tensor.extract %a[%i] : {BIG} return %r : i32", "i32", "private @get"),
    "a late offset": function(
        f"""%t = arith.addi %a, %a : {BIG}
        %half = tensor.extract_slice %a[0] [128] [1] : {BIG} to {HALF}
        %part = arith.muli %half, %half : {HALF}
        %e = tensor.extract %a[%i] : {BIG}
        %at = arith.index_cast %e : i32 to index
        %new = tensor.insert_slice %part into %t[%at] [128] [1] : {HALF} into {BIG}
        return %new : {BIG}""",
        BIG,
    ),
}


@pytest.mark.parametrize("name", SAVED_COPIES)
def test_a_move_saves_the_copy(name):
    text = SAVED_COPIES[name]
    (before, old_peak), (after, new_peak) = cost(text, reorder=False), cost(text)
    assert before > after == 0 and new_peak <= old_peak
    assert_same_results(text)


SAVED_BY_DONATION = {
    "the read has taken over the argument": f"""
        %new = tensor.insert %x into %a[%i] : {BIG}
        %old = arith.muli %a, %a : {BIG}""",
    "the copy is in another argument, so that nothing is allocated": f"""
        %t = arith.addi %a, %a : {BIG}
        %new = tensor.insert %x into %t[%i] : {BIG}
        %y = tensor.extract %t[%i] : {BIG}
        %old = tensor.insert %y into %c[%i] : {BIG}""",
    "the read is through a broadcast that is a view": f"""
        %half = tensor.extract_slice %a[0] [128] [1] : {BIG} to {HALF}
        %part = linalg.add ins(%half, %half : {HALF}, {HALF}) outs(%half : {HALF}) -> {HALF}
        %new = tensor.insert_slice %part into %a[0] [128] [1] : {HALF} into {BIG}
        %e = tensor.empty() : {COLUMN}
        %wide = linalg.broadcast ins(%a : {BIG}) outs(%e : {COLUMN}) dimensions = [1]
        %rows = tensor.expand_shape %c [[0, 1]] output_shape [256, 1] : {BIG} into {COLUMN}
        %sum = arith.addi %wide, %rows : {COLUMN}
        %old = tensor.collapse_shape %sum [[0, 1]] : {COLUMN} into {BIG}""",
    "the copy is made for a view, in another argument": f"""
        %u = tensor.insert %x into %a[%i] : {BIG}
        %rows = tensor.expand_shape %u [[0, 1]] output_shape [2, 128] : {BIG} into {ROWS}
        %c0 = arith.constant 0 : index
        %set = tensor.insert %x into %rows[%c0, %c0] : {ROWS}
        %new = tensor.collapse_shape %set [[0, 1]] : {ROWS} into {BIG}
        %y = tensor.extract %u[%c0] : {BIG}
        %old = tensor.insert %y into %c[%i] : {BIG}""",
}


@pytest.mark.parametrize("name", SAVED_BY_DONATION)
def test_a_move_saves_the_copy_whatever_the_donated_arguments_hold(name):
    body = f"{SAVED_BY_DONATION[name]} return %new, %old : {BIG}, {BIG}"
    text = function(body, f"{BIG}, {BIG}", parameters=f"{PARAMETERS}, %b: {BIG}, %c: {BIG}")
    assert cost(text, donate=True, reorder=False)[0] > cost(text, donate=True)[0] == 0
    assert_same_results(text, (*INPUTS, INPUTS[0] + 1, INPUTS[0] + 2), donate=True)


def test_a_clash_that_shows_only_after_the_first_move_is_settled_too():
    body = f"""%left = tensor.extract_slice %a[0] [128] [1] : {BIG} to {HALF}
        %one = linalg.copy ins(%left : {HALF}) outs(%left : {HALF}) -> {HALF}
        %u = tensor.insert_slice %one into %a[0] [128] [1] : {HALF} into {BIG}
        %right = tensor.extract_slice %a[0] [128] [1] : {BIG} to {HALF}
        %two = tensor.insert %x into %right[%i] : {HALF}
        %new = tensor.insert_slice %two into %u[0] [128] [1] : {HALF} into {BIG}
        %old = tensor.extract %a[%i] : {BIG}
        return %new, %old : {BIG}, i32"""
    text = function(body, f"{BIG}, i32")
    assert cost(text, donate=True) == (2, 512)
    assert_same_results(text, donate=True)


def test_each_tensor_is_read_before_the_next_is_made():
    assert (cost(ALL_LIVE, reorder=False), cost(ALL_LIVE)) == ((0, 4096), (0, 1024))
    assert_same_results(ALL_LIVE)


def test_a_training_step_needs_less():
    text = (ROOT / "examples/models/mlp_train.mlir").read_text()
    options = {"donate": True, "arena": True}
    assert cost(text, **options)[1] < 0.85 * cost(text, reorder=False, **options)[1]


def test_a_call_waits_until_less_is_live():
    call = f"%c = func.call @needy(%a, %x, %i, %p) : ({BIG}, i32, index, i1) -> i32"
    needy = f"""%t = arith.muli %a, %a : {BIG}
        %e = tensor.extract %t[%i] : {BIG} return %e : i32"""
    text = function(f"{all_live(1, call)} return %s, %c : i32, i32", "i32, i32")
    text += function(needy, name="private @needy")
    assert (cost(text, reorder=False), cost(text)) == ((0, 2048), (0, 1024))


@pytest.mark.parametrize("body", [late_read(type_=ANY), all_live(3, type_=ANY)])
def test_dynamic_sizes_gain_too(body):
    text = function(f"{body} return %s : i32", parameters=PARAMETERS.replace(BIG, ANY))
    (gain,) = (each.gain for each in planned(text).functions.values() if each.gain)
    assert gain.is_peak_lower and gain.peaks is None
    assert copies(text) == 0
    assert_same_results(text)


def costly_read(tag="", type_=HUGE, sizes=""):
    """To go first, `%wide` would be live beside `%scratch`, which the write needs."""
    return f"""%t{tag} = arith.addi %a, %a : {BIG}
        %blank{tag} = tensor.splat %x{sizes} : {type_}
        %scratch{tag} = tensor.insert %x into %blank{tag}[%i] : {type_}
        %first{tag} = tensor.extract %scratch{tag}[%i] : {type_}
        %new{tag} = tensor.insert %first{tag} into %t{tag}[%i] : {BIG}
        %j{tag} = arith.index_cast %first{tag} : i32 to index
        %wide{tag} = tensor.generate {sizes.strip("[]")} {{ ^bb0(%k: index):
          %e = tensor.extract %t{tag}[%j{tag}] : {BIG}
          tensor.yield %e : i32 }} : {type_}
        %y{tag} = tensor.extract %new{tag}[%i] : {BIG}
        %l{tag} = arith.index_cast %y{tag} : i32 to index
        %second{tag} = tensor.extract %scratch{tag}[%l{tag}] : {type_}
        %m{tag} = arith.index_cast %second{tag} : i32 to index
        %s{tag} = tensor.extract %wide{tag}[%m{tag}] : {type_}"""


def costly_read_in_a_good_order(tag="", **sizes):
    lines = costly_read(tag, **sizes).splitlines()
    return "\n".join([*lines[:6], *lines[9:13], *lines[6:9], lines[13]])


def test_a_copy_stays_if_saving_it_would_raise_the_peak():
    text = function(f"{costly_read_in_a_good_order()} return %s : i32")
    assert cost(text) == cost(text, reorder=False) == (1, 17 * 1024 + 1024)
    assert reordered(text) == []


def test_it_stays_if_that_would_raise_the_peak_at_some_sizes():
    body = costly_read_in_a_good_order(type_=ANY, sizes="[%n]")
    text = function(f"{body} return %s : i32", parameters=f"{PARAMETERS}, %n: index")
    assert reordered(text) == []


def test_one_move_that_does_not_pay_leaves_the_others_of_its_block():
    body = f"{late_read(tag='1')} {costly_read_in_a_good_order()} {late_read(tag='2')}"
    text = function(f"{body} return %s, %s1, %s2 : i32, i32, i32", "i32, i32, i32")
    assert (cost(text, reorder=False), cost(text)) == ((3, 18 * 1024), (1, 18 * 1024))
    assert_same_results(text)


def test_nor_does_it_hold_back_other_blocks():
    body = f"""%r = scf.if %p -> i32 {{ {costly_read_in_a_good_order()} scf.yield %s : i32 }}
        else {{ {late_read()} scf.yield %s : i32 }}"""
    text = function(f"{body} return %r : i32")
    assert (cost(text, reorder=False)[0], cost(text)[0]) == (2, 1)


def test_nor_other_functions():
    text = function(f"{costly_read_in_a_good_order()} return %s : i32", name="@costly")
    text += LATE_READ + ALL_LIVE.replace("@main", "@crowded")
    assert reordered(text) == ["main", "crowded"]


def test_a_callee_does_not_save_a_copy_at_the_cost_of_its_callers():
    """In place, it would overwrite an argument that each of two calls has to keep."""
    callee = f"""%new = tensor.insert %x into %a[%i] : {BIG}
        %old = tensor.extract %a[%i] : {BIG}
        return %new, %old : {BIG}, i32"""
    call = f"func.call @swap(%a, %x, %i, %p) : ({BIG}, i32, index, i1) -> ({BIG}, i32)"
    text = function(callee, f"{BIG}, i32", "private @swap")
    text += function(
        f"%r:2 = {call} %q:2 = {call} return %r#0, %q#0 : {BIG}, {BIG}", f"{BIG}, {BIG}"
    )
    text += ALL_LIVE.replace("@main", "@crowded")
    assert cost(text)[0] == cost(text, reorder=False)[0]
    assert reordered(text) == ["crowded"]


def test_what_is_below_the_peak_keeps_its_order():
    high = f"""%blank = tensor.splat %x : {HUGE}
        %big = tensor.insert %x into %blank[%i] : {HUGE}
        %e = tensor.extract %big[%i] : {HUGE}"""
    text = function(f"{high} {all_live(3)} return %s, %e : i32, i32", "i32, i32")
    assert str(bufferized(text)) == str(bufferized(text, reorder=False))


def test_a_saved_copy_moves_nothing_else():
    unrelated = "\n".join(f"%u{n} = arith.constant {n} : i32" for n in range(5))
    text = function(f"{late_read(unrelated)} return %s : i32")
    (order,) = (
        e.order for f in planned(text).functions.values() for e in f.edits.reorders.values()
    )
    assert len(order.moved) == 1


@pytest.mark.parametrize("model", ["resnet", "bert"])
def test_a_model_that_no_order_helps_is_left_alone(model):
    assert reordered((ROOT / f"examples/models/{model}.mlir").read_text(), donate=True) == []


@pytest.mark.parametrize("text", [LATE_READ, ALL_LIVE])
def test_it_is_off_in_the_drop_in(text):
    assert UPSTREAM_CONVENTIONS["reorder"] is False
    assert reordered(text, **DROP_IN) == []
    assert reordered(text) == ["main"]


def test_a_search_at_its_limit_keeps_the_order_and_says_so():
    with least_limits():
        (main,) = (each for f, each in planned(ALL_LIVE).functions.items() if f.name)
    assert not main.edits.reorders and "order_rounds" in main.limits_reached
