"""Blocks whose sizes are formulas never overlap, and take little more than the peak."""

import random
from itertools import combinations

import pytest

import insitu
from insitu.memory.capacities import Capacities
from insitu.memory.packing import Block, pack, peak_live
from insitu.memory.packing.stacking import pack_formulas
from insitu.program import integers
from insitu.program.formulas import (
    Input,
    aligned,
    evaluate,
    find_overlap,
    formula_of,
    inputs_of,
    is_at_most,
    is_multiple,
    largest,
    product,
    total,
)
from insitu.program.lengths import tensor_in
from tests.support import parse

B, S, N = (formula_of(each) for each in (Input(0, 0), Input(0, 1), Input(1, None)))
SHAPES = [(1, 16), (1, 128), (4, 64), (8, 256), (2, 512)]


def network(seed, length, layers):
    rng = random.Random(seed)
    sizes = [product(B, S, 1024 * factor) for factor in (1, 1, 1, 2, 4)]
    sizes += [product(B, S, S, 32), product(B, S, 4), product(B, 262144), 65536]
    layer = [(rng.choice([2, 2, 2, 3, 3, 4, 6, 10]), rng.choice(sizes)) for _ in range(length)]
    spans = [(start, start + life) for start, (life, _) in enumerate(layer * layers)]
    return spans, [size for _, size in layer * layers]


def waste(spans, sizes, size, shape):
    found, *values = evaluate([size, *sizes], {n: shape[n.dim] for n in inputs_of(sizes)})
    return found / peak_live([Block(*span, n) for span, n in zip(spans, values, strict=True)]) - 1


def test_constant_sizes_are_packed_as_ever():
    spans, sizes = [(0, 2), (1, 3), (2, 4)], [100, 64, 7]
    packing = pack([Block(*span, size) for span, size in zip(spans, sizes, strict=True)], 64)
    assert pack_formulas(spans, sizes, 64) == (list(packing.offsets), packing.size)


@pytest.mark.parametrize("seed", range(400))
def test_blocks_are_apart_and_the_prover_sees_it(seed):
    rng = random.Random(seed)
    alignment, count = rng.choice([1, 16, 24, 64]), rng.choice([3, 12, 40])
    atoms = [B, S, N, 0, 100, *[integers.divide(S, n) for n in range(2, rng.choice([3, 30]))]]
    sizes = [product(4, B)]
    while len(sizes) < count:
        parts = rng.choices(atoms + sizes[-2:], k=rng.randint(1, 3))
        size = rng.choice([total, largest, total])(*parts)
        sizes.append(rng.choice([product(size, 4), product(S, aligned(size, 8)), size]))
    starts = [rng.randrange(12) for _ in sizes]
    spans = [(start, start + rng.choice([0, 1, 2, 3, 12])) for start in starts]
    offsets, size = pack_formulas(spans, sizes, alignment)
    ends = [*map(total, offsets, sizes)]
    assert find_overlap(spans, sizes, offsets, size) is None
    assert all(is_multiple(offset, alignment) for offset in offsets)
    assert all(is_at_most(end, size) for end in ends)
    given = {B.input: rng.randrange(5), S.input: rng.randrange(9), N.input: rng.randrange(-5, 9)}
    lows, highs = evaluate(offsets, given), evaluate(ends, given)
    for one, other in combinations([n for n, each in enumerate(sizes) if each != 0], 2):
        if max(spans[one][0], spans[other][0]) < min(spans[one][1], spans[other][1]):
            assert highs[one] <= lows[other] or highs[other] <= lows[one]
            assert is_at_most(ends[one], offsets[other]) or is_at_most(ends[other], offsets[one])


@pytest.mark.parametrize("seed", range(8))
def test_one_order_is_close_to_the_peak_at_every_size(seed):
    spans, sizes = network(seed, 25, 4)
    _, size = pack_formulas(spans, sizes, 64)
    assert max(waste(spans, sizes, size, shape) for shape in SHAPES) < 0.1


def test_layers_share_their_offsets():
    few, many = (set(pack_formulas(*network(5, 30, layers), 64)[0]) for layers in (4, 40))
    assert len(many) <= len(few) < 40


def test_thousands_may_be_live_at_once():
    sizes = [product(4, integers.divide(S, n)) for n in range(1, 2000)]
    spans = [(n, n + 1500) for n in range(len(sizes))]
    offsets, size = pack_formulas(spans, sizes, 64)
    assert find_overlap(spans, sizes, offsets, size) is None


def test_attention_is_close_to_the_peak_whichever_size_is_largest():
    text = """
    !X = tensor<?x?x64xf32>  !W = tensor<?x64x64xf32>  !K = tensor<?x64x?xf32>  !A = tensor<?x?x?xf32>
    func.func @f(%x: !X, %w: !W, %p: f32) -> !X {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %b = tensor.dim %x, %c0 : !X
      %s = tensor.dim %x, %c1 : !X
      %e = tensor.empty(%b, %s) : !X
      %z = linalg.fill ins(%p : f32) outs(%e : !X) -> !X
      %w2 = arith.addf %w, %w : !W
      %q = linalg.batch_matmul ins(%x, %w2 : !X, !W) outs(%z : !X) -> !X
      %k = linalg.batch_matmul ins(%x, %w : !X, !W) outs(%z : !X) -> !X
      %ek = tensor.empty(%b, %s) : !K
      %kt = linalg.transpose ins(%k : !X) outs(%ek : !K) permutation = [0, 2, 1]
      %ea = tensor.empty(%b, %s, %s) : !A
      %za = linalg.fill ins(%p : f32) outs(%ea : !A) -> !A
      %a = linalg.batch_matmul ins(%q, %kt : !X, !K) outs(%za : !A) -> !A
      %o = linalg.batch_matmul ins(%a, %x : !A, !X) outs(%z : !X) -> !X
      %r = linalg.batch_matmul ins(%o, %w : !X, !W) outs(%z : !X) -> !X
      return %r : !X
    }"""
    plan = insitu.analyze(parse(text))
    planned = next(each for each in plan.functions.values() if each.function.name)
    capacities = Capacities(planned.function, lambda _: {})
    lives = [life for life in planned.lifetimes() if not life.is_moved]
    spans = [(life.start, life.end) for life in lives]
    sizes = [capacities.most_bytes(tensor_in(life.buffer, None)) for life in lives]
    _, size = pack_formulas(spans, sizes, 64)
    assert len(lives) >= 5
    assert max(waste(spans, sizes, size, shape) for shape in SHAPES) < 0.05
