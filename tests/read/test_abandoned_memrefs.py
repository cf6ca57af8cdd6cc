"""insitu frees what the input allocates and neither frees nor keeps, and nothing else."""

from random import Random

import pytest

import insitu
from insitu.support.graphs import closure
from tests.read.test_input_memrefs import TAKE_A, TAKE_OUT, A, add, filled, function
from tests.support import Compiled, bufferized, ops_in

FIRST = "%r = memref.load %m[%c0] : !M\nreturn %r : i32"
ABANDONED = {
    "selected": (
        add("%d", "%t", "%t")
        + "%a = TO_BUFFER %t read_only AS_M\n%b = TO_BUFFER %d read_only AS_M\n"
        + "%m = arith.select %c, %a, %b : !M\n",
        (1, 2),
    ),
    "selected, then yielded": (
        f"""%m = scf.execute_region -> !M {{
        {filled("%a")}%b = TO_BUFFER %t AS_M
        %s = arith.select %c, %a, %b : !M
        scf.yield %s : !M
        }}
        """,
        (9, 1),
    ),
    "carried by a loop that sometimes keeps the old one": (
        f"""%init = TO_BUFFER %t read_only AS_M
        %m = scf.for %i = %c0 to %c3 step %c1 iter_args(%old = %init) -> !M {{
          %x = memref.load %old[%c0] : !M
          %y = arith.addi %x, %x : i32
          {filled("%new", "%y")}%s = arith.select %c, %new, %old : !M
          scf.yield %s : !M
        }}
        """,
        (8, 1),
    ),
    "passed between blocks": (
        f"""cf.cond_br %c, ^one, ^other
        ^one:
        {filled("%a")}cf.br ^join(%a : !M)
        ^other:
        %b = TO_BUFFER %t read_only AS_M
        cf.br ^join(%b : !M)
        ^join(%m: !M):
        """,
        (9, 1),
    ),
    "returned, or else the argument": (
        "%a = TO_BUFFER %t read_only AS_M\n%m = call @renew(%c, %a) : (i1, !M) -> !M\n",
        (9, 1),
    ),
    "kept in a memref of memrefs that the input frees": (
        """%box = memref.alloc() : memref<!M>
        %a = TO_BUFFER %t AS_M
        call @keep(%a, %box) : (!M, memref<!M>) -> ()
        %m = memref.load %box[] : memref<!M>
        memref.dealloc %box : memref<!M>
        """,
        (1, 1),
    ),
    "given to a callee beside one that the input frees": (
        f"""{filled("%m")}{filled("%other")}%a = call @renew(%c, %m) : (i1, !M) -> !M
        %b = call @same(%m) : (!M) -> !M
        %d = call @same(%other) : (!M) -> !M
        memref.dealloc %d : !M
        """,
        (9, 9),
    ),
}
MAKERS = (
    function(
        "private @renew(%c: i1, %old: !M) -> !M",
        filled("%new") + "%m = arith.select %c, %new, %old : !M\nreturn %m : !M",
    )
    + function("private @same(%m: !M) -> !M", "return %m : !M")
    + function(
        "private @keep(%m: !M, %box: memref<!M>)", "memref.store %m, %box[] : memref<!M>\nreturn"
    )
)


@pytest.mark.parametrize("name", ABANDONED)
def test_a_memref_that_nothing_frees_is_freed(name):
    body, wanted = ABANDONED[name]
    main = Compiled(MAKERS + function("@main(%t: !T, %c: i1) -> i32", body + FIRST))
    assert (main(A, True), main(A, False)) == wanted


def test_a_loop_holds_no_more_than_two_of_the_memrefs_that_it_carries():
    body, _ = ABANDONED["carried by a loop that sometimes keeps the old one"]
    peaks = []
    for trips in (3, 20):
        loop = body.replace("%c3", "%n")
        text = f"%n = arith.constant {trips} : index\n{loop}{FIRST}"
        main = Compiled(function("@main(%t: !T, %c: i1) -> i32", text))
        main(A, True)
        peaks.append(main.heap.report().peak_bytes)
    assert peaks[0] == peaks[1]


def test_a_tensor_does_not_outlive_the_abandoned_memref_that_it_lies_in():
    body = f"""%r = scf.if %c -> !T {{
      {filled("%a")}{TAKE_A}scf.yield %t : !T
    }} else {{ scf.yield %x : !T }}
    return %r : !T"""
    assert Compiled(function("@main(%x: !T, %c: i1) -> !T", body))(A, True) == [9] * 4


def test_an_abandoned_memref_lasts_for_its_tensor_in_later_blocks():
    body = f"""cf.br ^make
    ^make:
    {filled("%out")}{TAKE_OUT}cf.br ^use(%o : !T)
    ^use(%u: !T):
    %s = MATERIALIZE %x in %u IN_T
    cf.br ^end
    ^end:
    return %s : !T"""
    assert Compiled(function("@main(%x: !T) -> !T", body))(A) == A


def test_a_returned_buffer_is_the_tensors_own_if_nothing_else_has_it():
    body = add("%d", "%t", "%t") + "%m = TO_BUFFER %d AS_M\nreturn %m : !M"
    ops = ops_in(bufferized(function("@f(%t: !T) -> !M", body)))
    assert (ops["memref.alloc"], ops["memref.copy"], ops["memref.dealloc"]) == (1, 0, 0)


KEPT = {
    "a function with no body": "call @outside(%m) : (!M) -> ()",
    "an op that is not known": '"my.keep"(%m) : (!M) -> ()',
    "a global": "%g = memref.get_global @box : memref<!M>\nmemref.store %m, %g[] : memref<!M>",
}
OUTSIDE = """func.func private @outside(memref<4xi32>)
func.func private @printMemrefI32(memref<*xi32>)
memref.global "private" @box : memref<memref<4xi32>>
"""


@pytest.mark.parametrize("name", KEPT)
def test_an_allocation_that_may_be_kept_or_freed_elsewhere_is_left(name):
    text = OUTSIDE + function("@f()", f"{filled('%m')}{KEPT[name]}\nreturn")
    assert ops_in(bufferized(text))["memref.dealloc"] == 0


def test_an_allocation_that_is_only_printed_is_freed():
    body = "%u = memref.cast %m : !M to memref<*xi32>\ncall @printMemrefI32(%u) : (memref<*xi32>) -> ()"
    text = OUTSIDE + function("@f()", f"{filled('%m')}{body}\nreturn")
    assert ops_in(bufferized(text))["memref.dealloc"] == 1


def test_a_hook_cannot_free_what_may_be_the_inputs_allocation():
    body, _ = ABANDONED["passed between blocks"]
    hooks = insitu.Hooks(free=lambda memref: None)
    with pytest.raises(insitu.InsituError, match="nothing tells how to free it"):
        bufferized(function("@main(%t: !T, %c: i1) -> i32", body + FIRST), hooks=hooks)


def test_the_frees_of_many_yielded_memrefs_grow_linearly():
    def lines(count):
        types = ", ".join(["!M"] * count)
        made = "".join(
            f"%a{n} = memref.alloc() : !M\n%s{n} = arith.select %c, %shared, %a{n} : !M\n"
            for n in range(count)
        )
        body = f"""%r:{count} = scf.execute_region -> ({types}) {{
          %shared = memref.alloc() : !M
          {made}scf.yield {", ".join(f"%s{n}" for n in range(count))} : {types}
        }}
        return"""
        return str(bufferized(function("@f(%c: i1)", body))).count("\n")

    assert lines(100) < 11 * lines(10)


def random_branches(seed, count=9):
    """Blocks that allocate, pass on and use memrefs, with any edges between them."""
    random = Random(seed)
    edges = {n: [n + 1, random.randrange(1, count + 1)] for n in range(count)}
    lines = []
    for n in range(count + 1):
        # A block dominates this one if the entry cannot get here without it.
        dominators = [
            d
            for d in range(n)
            if n not in closure([0], lambda b, d=d: edges.get(b, ()) if b != d else ())
        ]
        names = [f"%m{d}" for d in (*dominators, n)] + [f"%a{d}" for d in (*dominators, n) if d]
        lines += [f"^b{n}(%a{n}: !M):"] * (n > 0) + [f"%m{n} = memref.alloc() : !M"]
        lines.append(f"memref.store %nine, {random.choice(names)}[%c0] : !M")
        ways = ", ".join(f"^b{to}({random.choice(names)} : !M)" for to in edges.get(n, ()))
        lines.append(f"cf.cond_br %c, {ways}" if ways else "return %nine : i32")
    return function("@main(%c: i1) -> i32", "\n".join(lines))


@pytest.mark.parametrize("seed", range(10))
def test_abandoned_memrefs_are_freed_once_whatever_the_branches(seed):
    assert Compiled(random_branches(seed))(True) == 9
