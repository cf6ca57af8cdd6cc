"""Blocks of fixed size never overlap, and take little more than the peak."""

import subprocess
import sys
from collections.abc import Sequence
from itertools import combinations
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sortedcontainers import SortedList

from benchmarks.inputs import PACKING_PROBLEMS
from benchmarks.packing import BEST_KNOWN, read_problem
from benchmarks.packing_problems import FAMILIES, HEIGHT, interlocked
from insitu.memory.packing import Block, Packing, pack, peak_live, repair
from insitu.memory.packing.blocks import tops
from insitu.memory.packing.sections import in_sections


def checked_pack(blocks: Sequence[Block], alignment: int = 1) -> Packing:
    """Packs, then replays the lifetimes to see that no block lands on a live one."""
    packing = pack(blocks, alignment)
    events = []
    for block, offset in zip(blocks, packing.offsets, strict=True):
        assert offset % alignment == 0
        assert 0 <= offset <= packing.size - block.size
        if block.size and block.start < block.end:
            span = (offset, offset + block.size)
            events += [(block.start, True, span), (block.end, False, span)]
    live = SortedList()
    for _, is_born, span in sorted(events):
        if is_born:
            position = live.bisect(span)
            assert position == 0 or live[position - 1][1] <= span[0]
            assert position == len(live) or span[1] <= live[position][0]
            live.add(span)
        else:
            live.remove(span)
    return packing


def random_blocks(count: int, longest: int) -> list[Block]:
    random = Random(count)
    return [Block(i, i + random.randint(1, longest), random.randint(1, 99)) for i in range(count)]


small_blocks = st.lists(
    st.builds(
        lambda start, length, size: Block(start, start + length, size),
        st.integers(-5, 20),
        st.integers(0, 12),
        st.integers(0, 200),
    ),
    max_size=25,
)


@settings(deadline=None)
@given(small_blocks, st.sampled_from([1, 3, 64]))
def test_live_blocks_never_overlap(blocks, alignment):
    assert checked_pack(blocks, alignment).size >= peak_live(blocks)


@given(small_blocks)
def test_peak_live_is_the_fullest_moment(blocks):
    live = [sum(b.size for b in blocks if b.start <= time < b.end) for time in range(-5, 33)]
    assert peak_live(blocks) == max(live)


def test_no_blocks_need_no_arena():
    assert pack([], 64) == Packing((), 0)


def test_empty_blocks_take_no_room():
    assert pack([Block(0, 4, 0), Block(1, 3, 64), Block(2, 3, 0)], 64) == Packing((0, 0, 0), 64)


def test_a_block_may_start_where_another_ends():
    assert pack([Block(0, 1, 64), Block(1, 2, 64)], 64) == Packing((0, 0), 64)


def test_the_topmost_block_is_not_padded():
    assert checked_pack([Block(0, 1, 10), Block(0, 1, 10)], 64).size == 74


def test_a_residual_network_reaches_the_bound():
    blocks = []
    for layer in range(200):
        time, size = 3 * layer, 4096 >> (layer // 50)
        skip = Block(time, time + 4, size)
        blocks += [skip, Block(time + 1, time + 3, 4 * size), Block(time + 2, time + 4, size)]
    assert checked_pack(blocks, 64).size == peak_live(blocks)


def test_the_same_blocks_get_the_same_offsets():
    blocks = random_blocks(60, longest=20)
    assert pack(blocks, 1) == pack(blocks, 1)


def test_thousands_of_live_blocks_pack_tightly():
    blocks = random_blocks(12_000, longest=4_000)
    assert checked_pack(blocks).size <= 1.1 * peak_live(blocks)


def test_blocks_that_are_all_live_together_are_stacked():
    random = Random(0)
    blocks = [Block(i, 10_000 + random.randrange(10_000), 1 + i % 7) for i in range(10_000)]
    assert checked_pack(blocks).size == sum(block.size for block in blocks)


@pytest.mark.skipif(not PACKING_PROBLEMS.is_dir(), reason="needs the packing problems")
@pytest.mark.parametrize("name", "ABCEFGHIK")
def test_hard_problems_come_near_the_best_known(name):
    blocks = read_problem(PACKING_PROBLEMS / f"{name}.{BEST_KNOWN}.csv")
    assert checked_pack(blocks, 64).size <= 1.03 * BEST_KNOWN


@pytest.mark.parametrize("family", FAMILIES)
def test_generated_problems_come_near_the_packing_they_were_made_from(family):
    blocks = FAMILIES[family](120, Random(0))
    assert peak_live(blocks) <= HEIGHT
    assert checked_pack(blocks, 64).size <= 1.03 * HEIGHT


def test_backtracking_gives_the_same_offsets_each_time():
    blocks = interlocked(120, Random(1))
    assert pack(blocks, 64) == pack(blocks, 64)


@pytest.mark.parametrize("scale", [2**39, 2**43, 2**60])
def test_sizes_near_and_past_64_bits_do_not_overflow(scale):
    blocks = [Block(b.start, b.end, b.size * scale + 1) for b in interlocked(60, Random(0))]
    assert checked_pack(blocks).size <= 1.3 * peak_live(blocks)


def meet(a: Block, b: Block) -> bool:
    return a.start < b.end and b.start < a.end


live_blocks = small_blocks.map(lambda bs: [b for b in bs if b.size and b.start < b.end]).filter(len)


@given(live_blocks)
def test_sections_keep_which_blocks_meet(blocks):
    cut = in_sections(blocks)
    assert [meet(a, b) for a in cut for b in cut] == [meet(a, b) for a in blocks for b in blocks]


@settings(deadline=None)
@given(live_blocks)
def test_backtracking_beats_a_stack_without_overlap(blocks):
    stacked = sum(block.size for block in blocks) + 1
    offsets = repair.improve(in_sections(blocks), stacked, lambda _: 500)
    assert offsets is not None
    assert max(tops(blocks, offsets)) < stacked
    placed = [(b, Block(at, at + b.size, 0)) for b, at in zip(blocks, offsets, strict=True)]
    assert not any(meet(a, b) and meet(x, y) for (a, x), (b, y) in combinations(placed, 2))


def test_a_small_saving_is_not_worth_backtracking(monkeypatch):
    searched = []
    monkeypatch.setattr(repair, "improve", lambda *problem: searched.append(problem))
    blocks = interlocked(120, Random(1))
    pack([Block(b.start, b.end, b.size // 1024) for b in blocks], 1)
    assert not searched
    pack(blocks, 1)
    assert searched


def test_an_easy_problem_does_not_load_numpy():
    code = (
        "import sys; from insitu.memory.packing import Block, pack;"
        "pack([Block(i, i + 2, 2**20 * (1 + i % 2)) for i in range(300)], 64);"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(("start", "end", "size"), [(2, 1, 8), (0, 1, -8)])
def test_a_malformed_block_is_refused(start, end, size):
    with pytest.raises(ValueError, match="start <= end and size >= 0"):
        Block(start, end, size)


def test_the_alignment_must_be_positive():
    with pytest.raises(ValueError, match="alignment must be positive"):
        pack([Block(0, 1, 8)], 0)
