"""A quick, seeded batch of random programs. `python -m tests.fuzz` runs a long one."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from insitu.support.options import OPTIMISATIONS
from tests.fuzz.buffer_types import STYLES, hooks_for
from tests.fuzz.generator import programs, sample_from_seed
from tests.fuzz.harness import (
    ORDERS,
    assert_right,
    assert_right_as_drop_in,
    assert_seed,
)
from tests.fuzz.schedules import SCHEDULES
from tests.fuzz.trials import Trial, configurations_of
from tests.fuzz.workers import Worker


@pytest.mark.parametrize("seed", range(120))
def test_is_right_under_each_order(seed):
    assert_seed(seed)


@pytest.mark.parametrize("seed", range(200, 260))
def test_is_right_with_one_step_of_planning_off(seed):
    assert_right(sample_from_seed(seed), **{OPTIMISATIONS[seed % len(OPTIMISATIONS)]: False})


@pytest.mark.parametrize("seed", range(400, 430))
def test_is_right_with_identity_layouts_and_linalg_copies(seed):
    named = {"function_boundary_type_conversion": "identity-layout-map", "copy_op": "linalg.copy"}
    assert_right(sample_from_seed(seed), donate=bool(seed % 2), **named)


@pytest.mark.parametrize("seed", range(100, 140))
def test_is_right_where_a_hook_chooses_layouts(seed):
    sample = sample_from_seed(seed, size=(4, 8, 12, 20)[seed // 4 % 4])
    hooks = hooks_for(STYLES[seed % len(STYLES)])
    assert_right(sample, hooks=hooks, arena=seed % 3 == 0, donate=seed % 7 < 3)
    assert_right_as_drop_in(sample, hooks=hooks)


@pytest.mark.parametrize("seed", range(300, 330))
def test_the_drop_in_is_right_with_its_options(seed):
    options = [
        {"copy_before_write": True},
        {"function_boundary_type_conversion": "identity-layout-map"},
    ]
    assert_right_as_drop_in(sample_from_seed(seed), **options[seed % 2])


@settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(programs(), st.sampled_from(ORDERS), st.booleans())
def test_is_right_where_failures_shrink(sample, order, arena):
    assert_right(sample, analysis_heuristic=order, arena=arena)


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


def assert_no_fault(worker, seed, configuration):
    outcome, message = worker.judge(Trial(seed, configuration))
    assert not outcome.is_fault, f"--show {seed} --only {configuration}: {outcome}: {message}"


@pytest.mark.parametrize("seed", range(130))
def test_is_right_with_memory_and_side_effects(worker, seed):
    for configuration in configurations_of(seed)[:2]:
        assert_no_fault(worker, seed, configuration)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", SCHEDULES)
def test_is_right_under_a_schedule(worker, name, seed):
    assert_no_fault(worker, seed, name)
