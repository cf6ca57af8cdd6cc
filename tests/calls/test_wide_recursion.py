"""A fact that has to pass through every argument, or every function, of a recursive group."""

from unittest.mock import patch

import pytest

import insitu
from benchmarks.shapes import SHAPES
from benchmarks.shapes.text import listed
from insitu.calls import recursion
from insitu.support.limits import SEARCH
from tests.support import DROP_IN, Compiled, bufferized, copies, parse, work_of


def rotation(count):
    """It writes the argument that %n turns bring to the front, and only reads %kept."""
    types = f"({listed('!T', count + 1)}, i32, index) -> !T"
    rotated = ", ".join(f"%a{(n + 1) % count}" for n in range(count))
    fills = " ".join(f"%a{n} = arith.addi %t, %t : !T" for n in range(count))
    return f"""
    func.func private @turn({listed("%a{}: !T", count)}, %kept: !T, %n: i32, %i: index) -> !T {{
      %one = arith.constant 1 : i32
      %is_done = arith.cmpi slt, %n, %one : i32
      %r = scf.if %is_done -> !T {{
        %e = tensor.extract %kept[%i] : !T
        %u = tensor.insert %e into %a0[%i] : !T
        scf.yield %u : !T
      }} else {{
        %fewer = arith.subi %n, %one : i32
        %v = func.call @turn({rotated}, %kept, %fewer, %i) : {types}
        scf.yield %v : !T }}
      return %r : !T }}
    func.func @main(%t: !T, %n: i32, %i: index) -> (!T, i32) {{
      {fills}
      %r = func.call @turn({listed("%a{}", count)}, %t, %n, %i) : {types}
      %e = tensor.extract %a{count - 1}[%i] : !T
      return %r, %e : !T, i32 }}"""


@pytest.mark.parametrize("options", [{}, DROP_IN])
def test_a_leap_finds_what_the_rounds_would(options, monkeypatch):
    text = rotation(30)
    plan = insitu.analyze(parse(text), **options)
    (turn,) = (each for each in plan.functions if each.name == "turn")
    assert plan.summaries[turn].writes == set(range(30))
    assert "recursion_rounds" in plan.functions[turn].limits_reached
    leapt = str(bufferized(text, **options))
    monkeypatch.setattr(SEARCH, "recursion_rounds", 1000)
    assert str(bufferized(text, **options)) == leapt


def test_the_last_argument_is_kept_from_the_write():
    assert Compiled(rotation(30))([1, 2, 3, 4], 29, 1) == ([2, 2, 6, 8], 4)
    assert copies(rotation(300)) == copies(rotation(3))


@pytest.mark.parametrize("skipped", ["%t0", "%u"])
def test_a_ring_with_one_writer_is_analysed_about_once(skipped):
    """The writer copies if it may return %t0, and works in place if it returns %u either way."""
    before, write, after = "\n".join(SHAPES["recursive-group"].lines(40)).partition("%u = ")
    text = before + write + after.replace("scf.yield %t0", f"scf.yield {skipped}", 1)
    with patch.object(recursion, "_join", wraps=recursion._join) as joins:
        insitu.analyze(parse(text), verify=True, reorder=False)
    assert 40 <= joins.call_count < 50


def test_a_free_reaches_every_memref_that_may_come_to_the_front():
    text = "\n".join(SHAPES["rotating-memref-recursion"].lines(30))
    assert str(bufferized(text)).count("memref.dealloc") == 30
    freeing = text.replace("memref.store %x, %m0[%i]", "memref.dealloc %m0")
    assert str(bufferized(freeing)).count("memref.dealloc") == 1


def ring(count):
    """One function of the ring frees the memref that all pass on."""
    memref = "memref<4xi32>"
    calls = [f"func.call @f{(n + 1) % count}(%m) : ({memref}) -> ()" for n in range(count)]
    calls[count // 2] += f" memref.dealloc %m : {memref}"
    return f"""func.func @main() {{
        %m = memref.alloc() : {memref}
        %other = memref.alloc() : {memref}
        {calls[-1]}
        return }}""" + "".join(
        f"func.func private @f{n}(%m: {memref}) {{ {call} return }}" for n, call in enumerate(calls)
    )


def test_a_ring_of_functions_on_memrefs_is_checked_in_linear_work():
    def calls(count):
        return work_of(insitu.analyze, parse(ring(count)), verify=True, arena=True)

    calls(4)
    assert calls(200) < 4.5 * calls(50)
