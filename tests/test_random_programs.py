"""A quick, seeded batch of random programs. `python -m tests.fuzz` runs a long one."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.fuzz.generator import programs, sample_from_seed
from tests.fuzz.harness import ORDERS, assert_right, assert_right_as_drop_in, assert_seed

SWITCHES = (
    "recompute_fills",
    "overwrite_inputs",
    "disjoint_windows",
    "forward_destinations",
    "strided_views",
    "reuse_buffers",
)


@pytest.mark.parametrize("seed", range(120))
def test_is_right_under_each_order(seed):
    assert_seed(seed, ORDERS)


@pytest.mark.parametrize("seed", range(200, 260))
def test_is_right_with_one_step_of_planning_off(seed):
    assert_right(sample_from_seed(seed), **{SWITCHES[seed % len(SWITCHES)]: False})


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
