"""The search for an order, on steps alone: it is legal, never worse, and mostly the best."""

import random
from itertools import permutations

import pytest

from insitu.order.early_reads import Wish, reads_first
from insitu.order.lowest import lowest_order
from insitu.order.meter import Step, Temporary, TrialMeter, levels_of, peak_of
from insitu.order.proposals import out_of_turn


def block(*ops):
    """Each op is the bytes of its result, and the ops that it reads. The last step ends all."""
    steps = [Step(number) for number in range(len(ops) + 1)]
    results = [Temporary(size) for size, *_ in ops]
    for step, result, (_, *inputs) in zip(steps, results, ops, strict=False):
        step.touch([*(results[each] for each in inputs), result])
        step.follow(steps[each] for each in inputs)
    steps[-1].follow(steps)
    return steps


def random_block(seed, size):
    rng = random.Random(seed)
    sizes = (rng.choice((1, 10, 100)) for _ in range(size))
    return block(
        *((n, *rng.sample(range(k), min(k, rng.randrange(3)))) for k, n in enumerate(sizes))
    )


def is_legal(order):
    position = {step: number for number, step in enumerate(order)}
    return all(position[earlier] < position[step] for step in order for earlier in step.before)


def numbers(order):
    return [step.number for step in order]


def test_a_temporary_counts_from_its_first_step_to_its_last():
    assert levels_of(block((100,), (10,), (1, 0), (1, 1, 2))) == [100, 110, 111, 12, 0]


def test_a_result_takes_over_an_input_only_if_that_ends():
    first, second, third, _ = steps = block((100,), (100, 0), (100, 0, 1))
    second.takes = {second.touches[-1]: first.touches}
    third.takes = {third.touches[-1]: first.touches}
    assert levels_of(steps) == [100, 200, 200, 0]


def test_the_meter_takes_steps_back():
    steps, meter = random_block(0, 12), TrialMeter()
    levels = list(map(meter.run, steps))
    assert [meter.undo() for _ in steps[4:]] == steps[:3:-1]
    assert list(map(meter.run, steps[4:])) == levels[4:]


@pytest.mark.parametrize("size", [5, 20, 80])
def test_an_order_is_legal_and_is_changed_only_for_a_lower_peak(size):
    for steps in (random_block(seed, size) for seed in range(40)):
        order = list(lowest_order(steps))
        assert sorted(numbers(order)) == numbers(steps) and is_legal(order)
        assert order == steps or peak_of(order) < peak_of(steps)


def test_small_blocks_nearly_always_get_their_best_order():
    found = best = 0
    for steps in (random_block(seed, 6) for seed in range(60)):
        orders = ([*each, steps[-1]] for each in permutations(steps[:-1]))
        best += min(map(peak_of, filter(is_legal, orders)))
        found += peak_of(lowest_order(steps))
    assert best <= found < 1.03 * best


def test_a_read_takes_along_what_it_needs_and_nothing_else():
    steps = block((1,), (1,), (1,), (1, 2))
    order, granted = reads_first(steps, [Wish("key", steps[0], [steps[3]])])
    assert (numbers(order), len(granted)) == ([2, 3, 0, 1, 4], 1)


def test_a_read_that_needs_the_write_stays():
    steps = block((1,), (1, 0), (1, 1))
    assert reads_first(steps, [Wish("key", steps[0], [steps[2]])]) == (steps, [])


def test_of_two_wishes_that_exclude_each_other_one_is_granted():
    steps = block((1,), (1,), (1, 0), (1, 1))
    wishes = [Wish("one", steps[0], [steps[3]]), Wish("other", steps[1], [steps[2]])]
    order, granted = reads_first(steps, wishes)
    assert is_legal(order) and [wish.key for wish, _ in granted] == ["one"]


@pytest.mark.parametrize(
    ("order", "moved"), [([0, 1, 2], []), ([3, 0, 1, 2], [0]), ([1, 2, 0, 4, 5, 3], [2, 5])]
)
def test_the_fewest_ops_count_as_moved(order, moved):
    assert out_of_turn(order) == moved
