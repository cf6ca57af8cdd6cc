"""No number of tiles adds a copy to a regular program, or hides a conflict among them."""

from random import Random

import numpy as np
import pytest

import insitu
from benchmarks.shapes import SHAPES
from insitu.analysis.conflicts import Conflicts
from tests.support import Compiled, copies, parse

UNROLLED = [name for name, shape in SHAPES.items() if shape.lines.__module__.endswith("unrolled")]


def text_of(name, steps):
    return "\n".join(SHAPES[name].lines(steps))


@pytest.mark.parametrize("name", UNROLLED)
def test_each_tile_is_compared_with_a_few_writes_and_none_is_copied(name, monkeypatch):
    compared, judge = [], Conflicts.clobbered_read
    monkeypatch.setattr(Conflicts, "clobbered_read", lambda *a: compared.append(1) or judge(*a))
    plan = insitu.analyze(parse(text_of(name, 300)), verify=True)
    planned = max(plan.functions.values(), key=lambda each: len(each.ops))
    assert not (planned.edits.copies or planned.edits.insertions or planned.limits_reached)
    assert len(compared) < 10 * 300


@pytest.mark.parametrize(
    ("name", "old", "new", "n"),
    [
        ("unrolled-tiles", "d + 80)", "d + 82)", 240),  # reaches into the next tile
        ("unrolled-tiles", "step 120", "step 116", 240),  # the last meets the next trip's first
        ("unrolled-vectors", "step 120", "step 112", 240),
        ("dynamic-tiles", "d * 20)", "d * 20 + 1)", 3),
        ("looped-tiles", "[80] [4]", "[82] [4]", 4),
        ("tiles-of-one-op", "[80] [4]", "[82] [4]", 0),
        ("interleaved-tiles", "[20] [%n]", "[33] [%n]", 3),
        (
            "tiles-read-late",
            "%t21[80] [4] [1] : tensor<?xf32> to",
            "%t21[82] [4] [1] : tensor<?xf32> to",
            0,
        ),
    ],
)
def test_one_overlap_among_many_tiles_is_found(name, old, new, n):
    text = text_of(name, 30).replace(old, new)
    assert copies(text, reorder=False) > 0

    def outcome(**options):
        program = Compiled(text, reorder=False, **options)
        return program(np.linspace(0, 1, 400, dtype=np.float32), n, 0.0), program.printed

    assert outcome() == outcome(private_copies=True)


def test_a_write_beside_a_deep_hole_is_found():
    back = "%u20 = tensor.insert_slice %u21 into %f19[%n]"
    text = text_of("nested-slices", 30)
    assert back in text
    assert copies(text.replace(back, back.replace("%n", "0"))) > 0


@pytest.mark.parametrize("skipped", [None, 17])
@pytest.mark.parametrize("is_parallel", [False, True])
def test_tiles_in_any_order_that_cover_a_tensor_need_no_copy_of_it(is_parallel, skipped):
    whole, tile, side = "tensor<24x12xi32>", "tensor<2x2xi32>", 6
    order = [k for k in Random(0).sample(range(side * side), side * side) if k != skipped]
    fills, inserts = [], []
    for done, k in enumerate(order):
        window = f"[%o{k}, {k % side * 2}] [2, 2] [1, 1]"
        fills.append(f"""%o{k} = affine.apply affine_map<(d) -> (d + {k // side * 2})>(%i)
            %v{k} = arith.constant {k} : i32
            %e{k} = tensor.extract_slice %t0{window} : {whole} to {tile}
            %f{k} = linalg.fill ins(%v{k} : i32) outs(%e{k} : {tile}) -> {tile}""")
        start = "tensor.parallel_" if is_parallel else f"%t{done + 1} = tensor."
        into = "%t0" if is_parallel else f"%t{done}"
        inserts.append(f"{start}insert_slice %f{k} into {into}{window} : {tile} into {whole}")
    fills, inserts = "\n".join(fills), "\n".join(inserts)
    loop = f"""scf.for %i = %c0 to %c24 step %c12 iter_args(%t0 = %t) -> {whole} {{
        {fills} {inserts} scf.yield %t{len(order)} : {whole} }}"""
    if is_parallel:
        loop = f"""scf.forall (%i) = (0) to (24) step (12) shared_outs(%t0 = %t) -> {whole} {{
            {fills} scf.forall.in_parallel {{ {inserts} }} }}"""
    bounds = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 12, 24))
    text = f"func.func @main(%t: {whole}) -> {whole} {{ {bounds} %r = {loop} return %r : {whole} }}"
    assert copies(text) == (skipped is not None)
    numbers = np.array([k if k != skipped else -1 for k in range(side * side)]).reshape(side, side)
    expected = np.tile(np.kron(numbers, np.ones((2, 2), int)), (2, 1))
    assert Compiled(text)(np.full((24, 12), -1, np.int32)) == expected.tolist()


@pytest.mark.parametrize(("written", "expected"), [(0, [13, 2, 3, 4]), (1, [1, 13, 3, 4])])
def test_a_fixed_element_is_overwritten_in_place_only_behind_the_reads(written, expected):
    text = f"""func.func @main(%t: !T, %k: i32) -> !T {{
        %at = arith.constant {written} : index
        %r = affine.for %i = 0 to 3 iter_args(%a = %t) -> !T {{
          %old = tensor.extract %t[%i] : !T
          %new = arith.addi %old, %k : i32
          %b = tensor.insert %new into %a[%at] : !T
          affine.yield %b : !T }}
        return %r : !T }}"""
    assert copies(text, donate=True) == written
    assert Compiled(text, donate=True)([1, 2, 3, 4], 10) == expected
