"""Tiles at multiples of a size that is only known at run time."""

from itertools import product

import numpy as np
import pytest

import insitu
from insitu.program import iterations
from insitu.program.indices import Linear, Symbol, add, split, wrap
from insitu.program.products import ends_before
from insitu.program.windows import Span
from tests.support import Compiled, bufferized, copies, parse

VALUES = list(range(1, 13))
OFFSETS = {
    "muli": "%at = arith.muli %n, %i : index",
    "affine": "%at = affine.apply affine_map<(i)[n] -> (i * n)>(%i)[%n]",
    "shifted": "%at = affine.apply affine_map<(i)[n, z] -> (i * n + z)>(%i)[%n, %zero]",
    "from one": """%j = arith.addi %i, %c1 : index %end = arith.muli %j, %n : index
      %at = arith.subi %end, %n : index""",
}
SIZES = {
    "full": "%size = arith.addi %n, %c0 : index",
    "affine": "%size = affine.min affine_map<(at)[n, all] -> (all - at, n)>(%at)[%n, %all]",
    "minsi": "%left = arith.subi %all, %at : index %size = arith.minsi %left, %n : index",
}


def program(body):
    return f"""!D = tensor<?xi32>
    func.func @main(%t: !D {{bufferization.writable = true}}, %n: index, %count: index, %zero: index) -> !D {{
      {" ".join(f"%c{n} = arith.constant {n} : index" for n in range(5))}
      %all = tensor.dim %t, %c0 : !D
      {body}
      return %r : !D
    }}"""


def doubled(name, at="%at", size="%size"):
    """The tile of the original, updated in its own place."""
    return f"""%old{name} = tensor.extract_slice %t[{at}] [{size}] [1] : !D to !D
      %new{name} = linalg.add ins(%old{name}, %old{name} : !D, !D) outs(%old{name} : !D) -> !D
      """


def loop(*lines, step="%c1"):
    return program(f"""%r = scf.for %i = %c0 to %count step {step} iter_args(%o = %t) -> !D {{
      {" ".join(lines)}
      scf.yield %u : !D
    }}""")


PUT = "%u = tensor.insert_slice %new into %o[%at] [%size] [1] : !D into !D"


def forall(*lines):
    return program(f"""%r = scf.forall (%i) in (%count) shared_outs(%o = %t) -> !D {{
      {" ".join(lines)}
      scf.forall.in_parallel {{
        tensor.parallel_insert_slice %new into %o[%at] [%size] [1] : !D into !D
      }}
    }}""")


@pytest.mark.parametrize(("offset", "size"), list(product(OFFSETS, SIZES)))
def test_a_loop_updates_its_tiles_in_place(offset, size):
    lines = (OFFSETS[offset], SIZES[size], doubled(""))
    for text in (loop(*lines, PUT), forall(*lines)):
        assert copies(text) == 0
        assert Compiled(text)(VALUES, 4 if size == "full" else 5, 3, 0) == [2 * v for v in VALUES]


def test_a_loop_may_run_backwards():
    back = "%k = arith.subi %c2, %i : index %at = arith.muli %k, %n : index"
    text = loop(back, SIZES["full"], doubled(""), PUT)
    assert copies(text) == 0
    assert Compiled(text)(VALUES, 4, 3, 0) == [2 * v for v in VALUES]


def test_a_nest_updates_its_tiles_in_place():
    text = """!M = tensor<?x?xi32>
    func.func @main(%t: !M {bufferization.writable = true}, %n: index, %count: index) -> !M {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r = scf.for %i = %c0 to %count step %c1 iter_args(%o = %t) -> !M {
        %s = scf.for %j = %c0 to %count step %c1 iter_args(%p = %o) -> !M {
          %y = arith.muli %i, %n : index
          %x = arith.muli %j, %n : index
          %a = tensor.extract_slice %t[%y, %x] [%n, %n] [1, 1] : !M to !M
          %b = linalg.add ins(%a, %a : !M, !M) outs(%a : !M) -> !M
          %u = tensor.insert_slice %b into %p[%y, %x] [%n, %n] [1, 1] : !M into !M
          scf.yield %u : !M
        }
        scf.yield %s : !M
      }
      return %r : !M
    }"""
    matrix = np.arange(16, dtype=np.int32).reshape(4, 4)
    assert copies(text) == 0
    assert Compiled(text)(matrix.copy(), 2, 2) == (2 * matrix).tolist()


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize("first", ["%c0", "%zero"])
def test_unrolled_tiles_are_updated_in_place(first, is_cut):
    lines, into = [], "%t"
    for k in range(2 if is_cut and first == "%zero" else 3):
        size = "minsi %all, %n" if is_cut else "addi %n, %c0"
        lines.append(f"""%i{k} = arith.addi {first}, %c{k} : index
          %at{k} = arith.muli %i{k}, %n : index %size{k} = arith.{size} : index
          {doubled(k, f"%at{k}", f"%size{k}")}
          %u{k} = tensor.insert_slice %new{k} into {into}[%at{k}] [%size{k}] [1] : !D into !D""")
        into = f"%u{k}"
    text, end = program("\n".join(lines).replace(into, "%r")), 4 * len(lines)
    assert copies(text) == 0
    assert Compiled(text)(VALUES, 4, 0, 0) == [2 * v for v in VALUES[:end]] + VALUES[end:]


LONG = "%size = arith.addi %n, %c1 : index"


def test_tiles_that_are_too_long_read_the_original():
    text = loop(OFFSETS["muli"], LONG, doubled(""), PUT)
    assert Compiled(text)(VALUES, 3, 3, 0) == [2 * v for v in VALUES[:10]] + VALUES[10:]


def test_the_checker_rejects_a_forall_whose_tiles_are_too_long(monkeypatch):
    text = forall(OFFSETS["shifted"], LONG, doubled("")).replace("in (%count)", "in (3)")
    bufferized(text)
    monkeypatch.setattr(iterations, "is_at_most", lambda *_: True)
    with pytest.raises(insitu.InsituError, match="another iteration"):
        bufferized(text)


def test_a_multiple_may_wrap_to_the_same_tile():
    """4 * 2^62 is 0: by a step of 4, or once the trips between have skipped their tiles."""
    lines = (OFFSETS["muli"], SIZES["minsi"], doubled(""), PUT)
    skipping = loop(
        OFFSETS["muli"],
        "%is_inside = arith.cmpi ult, %at, %all : index %u = scf.if %is_inside -> !D {",
        *lines[1:3],
        PUT.replace("%u", "%v"),
        "scf.yield %v : !D } else { scf.yield %o : !D }",
    )
    for text in (loop(*lines, step="%c4"), skipping):
        assert Compiled(text)(VALUES, 2**62, 5, 0) == [2 * v for v in VALUES]


def test_spans_that_are_said_to_miss_do_so_for_numbers_that_wrap():
    n, cut = (Symbol(None, number, 0, False, 0) for number in range(2))
    cut.bounds = (Linear(((n, 1),), 0),)
    offsets = [
        add(shift, cut.bounds[0], times) for shift in (-1, 0, 1, 5) for times in range(-1, 5)
    ]
    sizes = [2, cut.bounds[0], add(1, cut.bounds[0]), Linear(((cut, 1),), 0)]
    spans = [Span(offset, size, 1) for offset, size in product(offsets, sizes)]
    numbers = [1, 2, 3, 2**62, 2**62 + 1, 2**63 - 1, 2**63 - 2, (2**64 + 2) // 3]

    def indices(span, values):
        sums = map(split, span[:2])
        offset, size = (wrap(c + sum(values[s] * k for s, k in terms)) for terms, c in sums)
        return set(range(offset, offset + size)) if 0 <= offset <= offset + size <= 64 else set()

    apart = [pair for pair in product(spans, spans) if ends_before(*pair)]
    assert len(apart) > 100
    for (first, second), number in product(apart, numbers):
        values = {n: number, cut: min(number, 8)}
        assert not indices(first, values) & indices(second, values)


def row(numbers, between=""):
    """Doubles the tiles with these numbers. All are taken before the first is put back."""
    lines, into = [], "%t"
    for k in numbers:
        lines.append(f"""%at{k} = affine.apply affine_map<(n) -> (n * {k})>(%n)
          {doubled(k, f"%at{k}", "%n")}""")
    for k in numbers:
        lines.append(
            f"%u{k} = tensor.insert_slice %new{k} into {into}[%at{k}] [%n] [1] : !D into !D"
        )
        into = f"%u{k}"
    lines.insert(len(numbers), between)
    return program("\n".join(lines).replace(into, "%r"))


def limits_of(text):
    plan = insitu.analyze(parse(text), verify=True, reorder=False)
    return [limit for planned in plan.functions.values() for limit in planned.limits_reached]


@pytest.mark.parametrize("numbers", [range(0, 100_000, 2_500), [0, 10_000, 1_000_000]])
def test_a_row_that_is_in_bounds_keeps_tiles_apart_however_long_it_is(numbers):
    text, values = row(numbers), np.ones(numbers[-1] + 1, np.int32)
    assert copies(text, reorder=False) == 0
    assert not limits_of(text)
    result = Compiled(text, reorder=False)(values, 1, 0, 0)
    assert [at for at, value in enumerate(result) if value == 2] == list(numbers)


def test_far_tiles_with_no_row_between_are_copied_and_the_limit_is_named():
    """2^17 * 2^47 is 0."""
    text = row([0, 1, 2**17])
    assert copies(text, reorder=False) > 0
    assert "tile_distance" in limits_of(text)


@pytest.mark.parametrize(
    ("before", "after", "is_sure"),
    [("", "", True), ("scf.if %ok {", "}", False), ('cf.assert %ok, "short"', "", False)],
)
def test_a_row_counts_only_for_tiles_that_it_is_sure_to_run_with(before, after, is_sure):
    taken = " ".join(
        f"""%at{k} = affine.apply affine_map<(n) -> (n * {k})>(%n)
        %row{k} = tensor.extract_slice %t[%at{k}] [%n] [1] : !D to !D"""
        for k in (2, 10_000)
    )
    text = row([0, 2**17], f"%ok = arith.cmpi eq, %count, %c0 : index {before} {taken} {after}")
    assert (copies(text, reorder=False) == 0) == is_sure
