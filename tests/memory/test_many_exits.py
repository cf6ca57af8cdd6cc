"""Buffers that rest over many blocks, or that many ways out leave to the return."""

import random
from dataclasses import replace

import numpy as np
import pytest

import insitu
from benchmarks.shapes import ALL_SHAPES
from insitu.check import check_plan
from insitu.explain.stats import format_stats, measure
from insitu.memory.claims import Holdings
from insitu.plan import edits
from insitu.support.errors import InsituError
from insitu.support.limits import SEARCH
from tests.check.corruptions import changed, edited
from tests.support import Compiled, bufferized, ops_in, parse

CALLEES = """
func.func private @either(%c: i1, %a: !T, %b: !T) -> !T {
  %r = arith.select %c, %a, %b : !T
  return %r : !T }
func.func private @maybe_new(%c: i1, %a: !T, %b: !T) -> !T {
  %new = arith.muli %a, %b : !T
  %r = arith.select %c, %new, %b : !T
  return %r : !T }
func.func private @new(%c: i1, %a: !T, %b: !T) -> !T {
  %r = arith.subi %a, %b : !T
  return %r : !T }"""
MAKERS = [
    "arith.addi {a}, {b} : !T",
    "arith.addi {a}, {b} : !T",
    "tensor.insert %path into {a}[%i] : !T",
    "arith.select {c}, {a}, {b} : !T",
    "func.call @either({c}, {a}, {b}) : (i1, !T, !T) -> !T",
    "func.call @maybe_new({c}, {a}, {b}) : (i1, !T, !T) -> !T",
    "func.call @new({c}, {a}, {b}) : (i1, !T, !T) -> !T",
    "scf.if {c} -> !T {{ %n = arith.muli {a}, {a} : !T scf.yield %n : !T }} else {{ scf.yield {b} : !T }}",
]


def random_graph(seed, count=12):
    """Blocks that add to a sum. The bits of %path choose the edges, and few of those go back."""
    rng = random.Random(seed)
    onward = {}
    for n in range(count - 1):
        is_jumped_to = any(n + 1 in targets for targets in onward.values())
        other = rng.choice([n + 1, min(n + 2, count - 1), rng.randrange(1, count)])
        onward[n] = [] if is_jumped_to and rng.random() < 0.6 else [other, n + 1]
    onward[count - 1] = []
    dominators = {n: set(range(count)) if n else {0} for n in onward}
    for n in [*range(1, count)] * count:
        before = [dominators[each] for each in onward if n in onward[each]]
        dominators[n] = set.intersection(*before) | {n}
    has_argument = [n > 0 and rng.random() < 0.3 for n in onward]
    made, lines = {}, []
    for n, targets in onward.items():
        own = made[n] = ["%t"] if n == 0 else [f"%p{n}"] * has_argument[n]

        def pick(n=n):
            return rng.choice([name for each in sorted(dominators[n]) for name in made[each]])

        lines += [f"^b{n}" + f"(%p{n}: !T)" * has_argument[n] + ":"] * (n > 0)
        lines.append(f"""%k{n} = arith.constant {n} : i32
            %bits{n} = arith.shrui %path, %k{n} : i32
            %c{n} = arith.trunci %bits{n} : i32 to i1""")
        for k in range(rng.randrange(4)):
            maker = rng.choice(MAKERS).format(a=pick(), b=pick(), c=f"%c{n}")
            lines.append(f"%v{n}_{k} = {maker}")
            own.append(f"%v{n}_{k}")
        lines.append(f"""%e{n} = tensor.extract {pick()}[%i] : !T
            %old{n} = memref.load %sum[] : memref<i32>
            %new{n} = arith.addi %old{n}, %e{n} : i32
            memref.store %new{n}, %sum[] : memref<i32>""")
        jumps = [f"^b{each}" + f"({pick()} : !T)" * has_argument[each] for each in targets]
        if not targets:
            lines.append(f"return {pick()}, %new{n} : !T, i32")
            continue
        if targets[0] <= n:
            lines.append(f"""%fuel{n} = memref.atomic_rmw addi %minus, %fuel[] : (i32, memref<i32>) -> i32
                %again{n} = arith.cmpi sgt, %fuel{n}, %k0 : i32""")
        lines.append(f"cf.cond_br %{'again' if targets[0] <= n else 'c'}{n}, {', '.join(jumps)}")
    return f"""{CALLEES}
        func.func @main(%t: !T, %i: index, %path: i32) -> (!T, i32) {{
          %sum = memref.alloc() : memref<i32>
          %fuel = memref.alloc() : memref<i32>
          %minus = arith.constant -1 : i32
          %two = arith.constant 2 : i32
          memref.store %two, %sum[] : memref<i32>
          memref.store %two, %fuel[] : memref<i32>
          {" ".join(lines)} }}"""


SETTINGS = [{}, {"arena": True}, {"out_params": True, "workspace": True}]


@pytest.mark.parametrize("seed", range(9))
def test_random_graphs_free_all_on_every_path(seed, monkeypatch):
    text, rng = random_graph(seed), random.Random(seed)
    paths = [rng.getrandbits(12) & rng.getrandbits(12) for _ in range(16)]
    monkeypatch.setattr(SEARCH, "live_edges", 10**6)
    reference = Compiled(text, private_copies=True)
    monkeypatch.setattr(SEARCH, "live_edges", [0, 0, 2, 64][seed % 4])
    monkeypatch.setattr(SEARCH, "resting_lenders", [0, 64][seed % 2])
    compiled = Compiled(text, **SETTINGS[seed % 3])
    for path in paths:
        assert compiled([1, 2, 3, 4], 1, path) == reference([1, 2, 3, 4], 1, path)


@pytest.mark.parametrize(
    "name", ["many-exits", "growing-exits", "branches-and-exits", "memrefs-and-exits"]
)
def test_the_frees_grow_linearly(name):
    text = "\n".join(ALL_SHAPES[name].lines(100))
    assert ops_in(bufferized(text))["memref.dealloc"] < 20 * 100
    compiled = Compiled("\n".join(ALL_SHAPES[name].lines(40)))
    tensor = np.zeros(64, np.float32)
    assert compiled(tensor, 0, 2.0, True) == 2
    assert compiled(tensor, 0, 2.0, False) == (2 if name == "memrefs-and-exits" else 82)


def exits_and_dead_ends(count, kind, terminator):
    """All buffers are made first. Each is read on a way out of its own, beside a dead end."""
    make, read = {
        "tensors": ("%a{n} = tensor.insert %x into %t[%i] : !T", "tensor.extract %a{n}[%i] : !T"),
        "memrefs": (
            "%a{n} = memref.alloc() : memref<4xi32> memref.store %x, %a{n}[%i] : memref<4xi32>",
            "memref.load %a{n}[%i] : memref<4xi32>",
        ),
    }[kind]
    exits = (
        f"""%k{n} = arith.constant {n} : i32
        cf.switch %x : i32, [default: ^on{n}, {n}: ^out{n}, -1: ^dead{n}]
        ^out{n}:
        %e{n} = {read.format(n=n)}
        %r{n} = arith.addi %e{n}, %k{n} : i32
        return %r{n} : i32
        ^dead{n}:
        {terminator}
        ^on{n}:"""
        for n in range(count)
    )
    return f"""func.func @main(%t: !T, %x: i32, %i: index) -> i32 {{
        {" ".join(make.format(n=n) for n in range(count))}
        {" ".join(exits)}
        return %x : i32 }}"""


@pytest.mark.parametrize("terminator", ["ub.unreachable", "llvm.unreachable"])
@pytest.mark.parametrize("kind", ["tensors", "memrefs"])
def test_dead_ends_do_not_keep_the_returns_from_sharing_their_frees(kind, terminator):
    ops = ops_in(bufferized(exits_and_dead_ends(100, kind, terminator)))
    assert ops["memref.dealloc"] < 20 * 100
    assert (ops["func.return"], ops[terminator]) == (1, 100)
    for options in SETTINGS:
        compiled = Compiled(exits_and_dead_ends(30, kind, terminator), **options)
        assert [compiled([1, 2, 3, 4], x, 1) for x in (0, 7, 29, 30)] == [0, 14, 58, 30]


def chain_of_borrowers(count):
    """Each select borrows from the last one, in a block of its own, and from a new buffer."""
    links = (
        f"""%a{n} = arith.addi %t, %t : !T
        %s{n + 1} = arith.select %c, %s{n}, %a{n} : !T
        %x{n} = tensor.extract %a{n}[%i] : !T
        %y{n} = tensor.extract %s{n}[%i] : !T
        cf.br ^b{n}
        ^b{n}:"""
        for n in range(count)
    )
    return f"""func.func @main(%t: !T, %c: i1, %i: index) -> i32 {{
        %s0 = arith.muli %t, %t : !T
        {" ".join(links)}
        %r = tensor.extract %s{count}[%i] : !T
        return %r : i32 }}"""


def test_a_chain_of_borrowers_is_not_woken_in_every_block(monkeypatch):
    rested, begin_resting = [], Holdings.begin_resting

    def counted(held, claim):
        rested.append(begin_resting(held, claim))
        return rested[-1]

    monkeypatch.setattr(Holdings, "begin_resting", counted)
    monkeypatch.setattr(SEARCH, "resting_lenders", 4)
    compiled = Compiled(chain_of_borrowers(100))
    assert sum(rested) < 20 * 100
    assert [compiled([1, 2, 3, 4], choice, 2) for choice in (True, False)] == [9, 6]


def test_a_few_exits_free_their_buffers_themselves():
    module = bufferized("\n".join(ALL_SHAPES["many-exits"].lines(8)))
    assert ops_in(module)["func.return"] == 9
    assert not ops_in(module)["memref.alloca"]


def test_the_figures_name_the_limit_and_count_what_the_return_frees():
    stats = measure(insitu.analyze(parse("\n".join(ALL_SHAPES["many-exits"].lines(40)))))
    assert stats.as_json()["limits_reached"] == ["live_edges"]
    assert format_stats(stats).endswith("may cost copies or memory: live_edges")
    assert stats.total.peak == 40 * 256


def _without_defer(main, defer):
    return edited(main, [defer])


def _freed_on_entry(main, defer):
    free = edits.Free(main.function.blocks[1], defer.at, defer.type, keeps_memory=False)
    return edited(main, more=[free])


def _taken_for_housed(main, defer):
    return changed(main, defer, is_on_heap=False)


@pytest.mark.parametrize(
    ("corrupt", "complaint"),
    [
        (_without_defer, "only some of the paths"),
        (_freed_on_entry, "after it is freed"),
        (_taken_for_housed, "mistakes"),
    ],
)
def test_the_checker_refuses_a_wrong_deferral(corrupt, complaint):
    plan = insitu.analyze(parse("\n".join(ALL_SHAPES["growing-exits"].lines(40))), verify=True)
    (main,) = (each for each in plan.functions.values() if each.function.name)
    assert "live_edges" in main.limits_reached
    defer = next(iter(main.edits.deferred.values()))
    plan.functions[main.function] = corrupt(main, defer)
    with pytest.raises(InsituError, match=complaint):
        check_plan(plan)


def test_the_checker_refuses_a_memref_that_is_released_twice():
    plan = insitu.analyze(parse("\n".join(ALL_SHAPES["memrefs-and-exits"].lines(20))), verify=True)
    (function,) = (each for each in plan.functions if each.name)
    function.returns[0].edges[0].exit = replace(function.last_exit)
    with pytest.raises(InsituError, match="not theirs alone"):
        check_plan(plan)


# Each makes a memref of %x's, by an op that the rewrite replaces.
REPLACED = {
    "to_buffer": """%t{n} = tensor.splat %x : !T
        %m{n} = bufferization.to_buffer %t{n} : !T to !M""",
    "call": "%m{n} = func.call @filled(%t, %x) : (!T, i32) -> !M",
    "branch": """%m{n}, %u{n} = scf.if %c -> (!M, !T) {{
          %a = func.call @filled(%t, %x) : (!T, i32) -> !M
          %b = tensor.splat %x : !T
          scf.yield %a, %b : !M, !T
        }} else {{
          %a = func.call @filled(%t, %x) : (!T, i32) -> !M
          scf.yield %a, %t : !M, !T
        }}""",
}


@pytest.mark.parametrize("options", [{}, {"donate": True}, {"arena": True}])
@pytest.mark.parametrize("maker", REPLACED)
def test_the_shared_return_frees_memrefs_whose_ops_are_replaced(maker, options):
    exits = (
        f"""%k{n} = arith.constant {n} : i32
        %is{n} = arith.cmpi eq, %x, %k{n} : i32
        cf.cond_br %is{n}, ^out{n}, ^on{n}
        ^out{n}:
        %r{n} = memref.load %m{n}[%i] : !M
        return %r{n} : i32
        ^on{n}:"""
        for n in range(10)
    )
    text = f"""!M = memref<4xi32>
    func.func private @filled(%t: !T, %x: i32) -> !M {{
        %m = memref.alloc() : !M
        linalg.fill ins(%x : i32) outs(%m : !M)
        return %m : !M }}
    func.func @main(%t: !T, %x: i32, %c: i1, %i: index) -> i32 {{
        {" ".join(REPLACED[maker].format(n=n) for n in range(10))}
        {" ".join(exits)}
        return %x : i32 }}"""
    compiled = Compiled(text, **options)
    assert [compiled([1, 2, 3, 4], x, x > 5, 1) for x in range(11)] == list(range(11))
