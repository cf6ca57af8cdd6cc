"""A global is updated in place where a store to it is sure to come before anybody looks."""

import pytest

import insitu
from insitu.analysis import vacancies
from insitu.support.limits import SEARCH
from tests.support import DROP_IN, Compiled, allocations, bufferized, copies

LOAD = "%t = ml_program.global_load @g : !T"
UPDATE = "%u = tensor.insert %x into %t[%c0] : !T"
STORE = "ml_program.global_store @g = %u : !T"
LOOP = "scf.for %i = %c0 to %c2 step %c1"


def program(*lines):
    """@main gives the first two elements of the global after @step, and what that printed."""
    return f"""
    ml_program.global private mutable @g(dense<[1, 2, 3, 4]> : !T) : !T
    func.func private @set(%t: !T, %x: i32) -> !T {{
      %c0 = arith.constant 0 : index
      {UPDATE}
      return %u : !T
    }}
    func.func private @peek() {{
      %c0 = arith.constant 0 : index
      {LOAD}
      %y = tensor.extract %t[%c0] : !T
      vector.print %y : i32
      return
    }}
    func.func @step(%x: i32, %c: i1) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      {" ".join(lines)}
      return
    }}
    func.func @main(%x: i32, %c: i1) -> (i32, i32) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      call @step(%x, %c) : (i32, i1) -> ()
      {LOAD}
      %y = tensor.extract %t[%c0] : !T
      %z = tensor.extract %t[%c1] : !T
      return %y, %z : i32, i32
    }}"""


def shown(tensor):
    return f"%y = tensor.extract {tensor}[%c0] : !T vector.print %y : i32"


def outcome(text, **options):
    main = Compiled(text, **options)
    return [*main(9, False), *map(int, "".join(main.printed).split())]


PEEK = "func.call @peek() : () -> ()"
IN_PLACE = {
    "an element": ([LOAD, UPDATE, STORE], [9, 2]),
    "a slice": (
        [
            LOAD,
            "%k = tensor.splat %x : tensor<2xi32>",
            "%u = tensor.insert_slice %k into %t[%c1] [2] [1] : tensor<2xi32> into !T",
            STORE,
        ],
        [1, 9],
    ),
    "elementwise": ([LOAD, "%s = arith.addi %t, %t : !T %u = arith.muli %s, %s : !T", STORE], [4, 16]),
    "by a callee": ([LOAD, "%u = call @set(%t, %x) : (!T, i32) -> !T", STORE], [9, 2]),
    "on each trip": ([LOOP, "{", LOAD, "%u = arith.addi %t, %t : !T", STORE, "}"], [4, 8]),
    "by a loop": (
        [
            LOAD,
            f"%u = {LOOP} iter_args(%a = %t) -> !T {{",
            "%b = tensor.insert %x into %a[%i] : !T scf.yield %b : !T }",
            STORE,
        ],
        [9, 9],
    ),
    "in a branch": ([LOAD, "scf.if %c {} else {", UPDATE, STORE, "}"], [9, 2]),
    "after a call that reads it": ([LOAD, PEEK, UPDATE, STORE], [9, 2, 1]),
    "and read afterwards": ([LOAD, UPDATE, STORE, shown("%u")], [9, 2, 9]),
}  # fmt: skip
SEEN = {
    "no store": ([LOAD, STORE.replace("%u", "%t"), UPDATE, shown("%u")], [1, 2, 9]),
    "a store in a branch": ([LOAD, UPDATE, "scf.if %c {", STORE, "}"], [1, 2]),
    "a call between": ([LOAD, UPDATE, PEEK, STORE], [9, 2, 1]),
    "a load between": ([LOAD, UPDATE, LOAD.replace("%t", "%v"), shown("%v"), STORE], [9, 2, 1]),
    "a call on the next trip": (
        [
            LOAD,
            f"%u = {LOOP} iter_args(%a = %t) -> !T {{ {PEEK}",
            "%b = tensor.insert %x into %a[%i] : !T scf.yield %b : !T }",
            STORE,
        ],
        [9, 9, 1, 1],
    ),
}


@pytest.mark.parametrize("name", IN_PLACE)
def test_an_update_needs_no_buffer(name):
    lines, expected = IN_PLACE[name]
    text = program(*lines)
    assert (copies(text), allocations(text)) == (0, 0)
    assert outcome(text) == expected


def test_the_old_value_stays_for_a_later_read():
    assert outcome(program(LOAD, UPDATE, STORE, shown("%t"))) == [9, 2, 1]


def always_vacant(monkeypatch):
    monkeypatch.setattr(vacancies, "_stretches", lambda *_: [range(1, 2**40)])


@pytest.mark.parametrize("name", SEEN)
def test_the_old_contents_stay_for_whoever_may_look(name, monkeypatch):
    lines, expected = SEEN[name]
    assert outcome(program(*lines)) == expected
    always_vacant(monkeypatch)
    assert outcome(program(*lines), verify=False) != expected
    with pytest.raises(insitu.InsituError, match="overwrites a global"):
        bufferized(program(*lines))


def test_a_failed_assertion_leaves_the_global_as_it_was(monkeypatch):
    text = program(LOAD, UPDATE, 'cf.assert %c, "stop"', STORE)
    assert copies(text) == 2
    always_vacant(monkeypatch)
    with pytest.raises(insitu.InsituError, match="overwrites a global"):
        bufferized(text)


def test_an_assertion_before_the_update_costs_nothing():
    assert copies(program(LOAD, 'cf.assert %c, "stop"', UPDATE, STORE)) == 0


def test_the_drop_in_copies_as_upstream_does():
    assert copies(program(LOAD, UPDATE, STORE), **DROP_IN) == 2


def test_a_memref_that_counts_as_one_memory_with_a_global_may_still_be_updated(monkeypatch):
    text = """
    ml_program.global private mutable @g(dense<[1, 2, 3, 4]> : !T) : !T
    memref.global @m : memref<4xi32> = dense<[5, 6, 7, 8]>
    func.func private @unknown()
    func.func @main(%new: !T) {
      %m = memref.get_global @m : memref<4xi32>
      %t = bufferization.to_tensor %m restrict writable : memref<4xi32> to !T
      %u = bufferization.materialize_in_destination %new in %t : (!T, !T) -> !T
      call @unknown() : () -> ()
      ml_program.global_store @g = %new : !T
      return
    }"""
    monkeypatch.setattr(SEARCH, "shared_memories", 0)
    assert copies(text) == 2
