"""Which ops hold others in their order, and which let them pass."""

import pytest

import insitu
from tests.order.programs import (
    BIG,
    INPUTS,
    PARAMETERS,
    all_live,
    assert_same_results,
    cost,
    function,
    late_read,
    reordered,
)
from tests.support import Compiled, bufferized

SYMBOLS = """memref.global "private" @cell : memref<i32> = dense<5>
    func.func private @outside()
    func.func private @harmless(%x: i32) -> i32 { return %x : i32 }
    func.func private @checks(%p: i1) { cf.assert %p, "no" return }
    func.func private @calls_checks(%p: i1) { func.call @checks(%p) : (i1) -> () return }
    func.func private @again() { func.call @again() : () -> () return }
"""
CELL = "%m = memref.get_global @cell : memref<i32>"
PASSED = {
    "a store": f"{CELL} memref.store %x, %m[] : memref<i32>",
    "a print": "vector.print %x : i32",
    "a division": "%q = arith.divsi %x, %x : i32",
    "a pure call": "%q = func.call @harmless(%x) : (i32) -> i32",
}
STOPPING = {
    "an assertion": 'cf.assert %p, "no"',
    "one in a branch": 'scf.if %p { cf.assert %p, "no" }',
    "one in a callee": "func.call @calls_checks(%p) : (i1) -> ()",
    "one in a linalg body": """%none = tensor.empty() : tensor<1xi32>
        %all = linalg.map outs(%none : tensor<1xi32>) (%o: i32) {
          cf.assert %p, "no"
          linalg.yield %x : i32 }""",
    "a loop that may not end": "scf.while : () -> () { scf.condition(%p) } do { scf.yield }",
}
FENCES = {
    "an unknown op": '"my.op"() : () -> ()',
    "an external call": "func.call @outside() : () -> ()",
    "a recursive call": "func.call @again() : () -> ()",
    "an indirect call": "%f = func.constant @outside : () -> () func.call_indirect %f() : () -> ()",
}


def module(body, results="%s : i32"):
    return SYMBOLS + function(f"{body}\nreturn {results}", results.partition(":")[2])


def names_in(text):
    (main,) = (op for op in bufferized(text).body if op.attributes["sym_name"].value == "main")
    return [op.operation.name for op in main.regions[0].blocks[0]]


@pytest.mark.parametrize("name", PASSED)
def test_pure_ops_pass_an_effect_that_they_cannot_see(name):
    for body in (late_read(PASSED[name]), all_live(3, PASSED[name])):
        text = module(body).replace("func.func private @outside()", "")
        assert cost(text) == (0, 1024)
        assert_same_results(text)


@pytest.mark.parametrize("name", STOPPING)
def test_a_write_sinks_below_what_may_stop_the_program(name):
    assert cost(module(late_read(STOPPING[name])))[0] == 0


def test_but_the_read_does_not_rise_above_it():
    text = function(f"{late_read(STOPPING['an assertion'])} return %s : i32")
    names = names_in(text)
    assert names.index("cf.assert") < names.index("memref.load") < names.index("memref.store")


@pytest.mark.parametrize("name", STOPPING)
def test_so_the_copy_stays_if_the_write_cannot_sink(name):
    condition = f"""%seen = tensor.extract %new[%i] : {BIG}
        %ok = arith.cmpi eq, %seen, %x : i32"""
    between = f"{condition}\n{STOPPING[name].replace('%p', '%ok')}"
    assert reordered(module(late_read(between))) == []


@pytest.mark.parametrize("name", FENCES)
def test_nothing_passes_an_op_that_may_do_anything(name):
    for body in (late_read(FENCES[name]), all_live(3, FENCES[name])):
        assert reordered(module(body)) == []


def test_ops_still_move_on_either_side_of_one():
    body = f"{late_read()} {FENCES['an unknown op']} {late_read(tag='2')}"
    assert cost(module(body, "%s, %s2 : i32, i32"))[0] == 0


def test_a_division_stays_behind_the_assertion_that_guards_it():
    body = f"""%t = arith.addi %a, %a : {BIG}
        %new = tensor.insert %x into %t[%i] : {BIG}
        cf.assert %p, "the divisor is 0"
        %j = arith.divui %i, %n : index
        %old = tensor.extract %t[%j] : {BIG}
        return %new, %old : {BIG}, i32"""
    text = function(body, f"{BIG}, i32", parameters=f"{PARAMETERS}, %n: index")
    assert cost(text)[0] == 0
    with pytest.raises(insitu.InsituError, match="the divisor is 0"):
        Compiled(text)(*INPUTS[:3], False, 0)


def test_a_load_that_a_read_needs_stays_behind_the_store_of_the_write():
    body = f"""{CELL} %t = arith.addi %a, %a : {BIG}
        %new = tensor.insert %x into %t[%i] : {BIG}
        %y = tensor.extract %new[%i] : {BIG}
        memref.store %y, %m[] : memref<i32>
        %loaded = memref.load %m[] : memref<i32>
        %j = arith.index_cast %loaded : i32 to index
        %s = tensor.extract %t[%j] : {BIG}"""
    text = module(body).replace("func.func private @outside()", "")
    assert reordered(text) == []
    assert Compiled(text)(*INPUTS) == 14


def test_calls_that_print_keep_their_order():
    shows = f"""func.func private @show(%t: {BIG}, %i: index) -> {BIG} {{
        %e = tensor.extract %t[%i] : {BIG} vector.print %e : i32
        %j = arith.index_cast %i : index to i32
        %u = tensor.insert %j into %t[%i] : {BIG} return %u : {BIG} }}
    func.func private @peek(%t: {BIG}, %i: index) {{
        %e = tensor.extract %t[%i] : {BIG} %d = arith.addi %e, %e : i32
        vector.print %d : i32 return }}"""
    body = f"""%t = arith.addi %a, %a : {BIG}
        %new = func.call @show(%t, %i) : ({BIG}, index) -> {BIG}
        func.call @peek(%t, %i) : ({BIG}, index) -> ()
        return %new : {BIG}"""
    assert reordered(shows + function(body, BIG)) == []
    assert_same_results(shows + function(body, BIG))


def test_prints_keep_their_order():
    shown = "\n".join(f"vector.print %e_{n} : i32" for n in (2, 0, 1))
    text = function(
        f"{all_live(3).replace('muli %a, %a', 'addi %a, %a', 1)} {shown} return %s : i32"
    )
    assert cost(text) == (0, 1024)
    assert_same_results(text)


def test_a_tensor_in_a_memref_is_not_read_across_a_store():
    body = f"""%m = memref.alloca() : memref<256xi32>
        linalg.fill ins(%x : i32) outs(%m : memref<256xi32>)
        %b = bufferization.to_tensor %m restrict : memref<256xi32> to {BIG}
        %zero = arith.constant 0 : i32
        {all_live(3, "memref.store %zero, %m[%i] : memref<256xi32>").replace("%a", "%b")}
        return %s : i32"""
    assert reordered(function(body)) == []
    assert Compiled(function(body))(*INPUTS) == 7 + 3 * 49
