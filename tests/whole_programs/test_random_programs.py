"""A quick, seeded batch of random programs. `python -m tests.fuzz` runs a long one."""

import os
import signal
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from insitu.support import limits
from insitu.support.options import OPTIMISATIONS
from tests.fuzz.__main__ import main
from tests.fuzz.buffer_types import STYLES, hooks_for
from tests.fuzz.generator import programs, sample_from_seed
from tests.fuzz.harness import (
    ORDERS,
    WrongResult,
    assert_right,
    assert_right_as_drop_in,
    assert_seed,
)
from tests.fuzz.schedules import SCHEDULES
from tests.fuzz.shrinking import shrunk
from tests.fuzz.trials import Outcome, Trial, configurations_of, least_limits, run
from tests.fuzz.upstream import PassFailed, after_schedule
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


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("tiled", "scf.for"),
        ("tiled-to-forall", "scf.forall"),
        ("tiled-and-fused", "scf.for"),
        ("scf-to-cf", "cf.cond_br"),
    ],
)
def test_a_pass_rewrites_the_program(name, op):
    sample = sample_from_seed(1, features={"linalg"})
    after = Trial(0, name).transformed(sample)
    assert after.text.count(op) > sample.text.count(op)
    assert_right(after)


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("schedule-tiles", ["tile_using_for", "tile_using_forall num_threads", "interchange", "peel"]),
        ("schedule-tiles", ["canonicalize", "cse", "fold-tensor-subset-ops"]),
        ("schedule-fusion", ["fuse", "fuse_into_containing_op", "fuse_into_containing_op fill"]),
        ("schedule-reduce", ["tile_reduction_using_for", "tile_reduction_using_forall"]),
        ("schedule-pad", ["pad", "hoist_pad"]),
        ("schedule-pack", ["pack", "lower_pack", "lower_unpack"]),
        ("schedule-vectors", ["vectorize", "vectorize masked", "loop-invariant-subset-hoisting"]),
        ("schedule-vectors", ["vectorize_children_and_apply_patterns"]),
    ],
)  # fmt: skip
def test_each_step_of_a_schedule_applies(name, steps):
    missing = set(steps)
    for seed in takewhile(lambda _: missing, range(40)):
        with suppress(PassFailed):
            missing.difference_update(after_schedule(Trial(seed, name).sample(), name, seed)[1])
    assert not missing


def test_a_schedule_that_aborts_is_a_failed_pass(monkeypatch):
    monkeypatch.setattr("tests.fuzz.upstream.scheduled", lambda *_: os.abort())
    assert run(Trial(0, "schedule-tiles"))[0] == Outcome.PASS_FAILED


def test_the_least_limits_are_undone():
    with least_limits():
        assert limits.SEARCH == limits.LEAST
    assert limits.SearchLimits() == limits.SEARCH


def test_a_wrong_ending_is_noticed():
    sample = sample_from_seed(0, size=3, features={"elements"})
    inputs, _ = sample.runs[0]
    for change in ({"assertion": "check"}, {"arguments": {0: inputs[0] + 1}}):
        endings = [replace(sample.endings[0], **change), *sample.endings[1:]]
        with pytest.raises(WrongResult):
            assert_right(replace(sample, endings=endings))


class Fatal(Trial):
    def sample(self):
        os.kill(os.getpid(), signal.SIGKILL)


class Endless(Trial):
    def sample(self):
        signal.pause()


class Plain(Trial):
    def sample(self):
        return sample_from_seed(self.seed, size=3, features={"elements"})


def test_a_worker_outlives_a_crash_and_a_hang(worker, monkeypatch):
    assert worker.judge(Fatal(0))[0] == Outcome.CRASH
    with monkeypatch.context() as patch:
        patch.setattr("tests.fuzz.workers.PATIENCE", 0.1)
        assert worker.judge(Endless(0))[0] == Outcome.HANG
    assert worker.judge(Plain(0))[0] == Outcome.RIGHT


def test_shrinking_keeps_what_fails():
    def fails(trial):
        return "linalg.fill" in trial.sample().text

    trial = next(filter(fails, map(Trial, range(4, 100, 5))))
    small = shrunk(trial, fails)
    assert fails(small) and len(small.sample().text) < len(trial.sample().text) / 4


def test_the_command_counts_and_shows(capsys):
    assert not main(["1", "--first", "5", "--jobs", "1", "--only", "drop-in"])
    assert capsys.readouterr().out.split() == [
        "drop-in",
        "1",
        "right",
        "1",
        "seeds",
        "passed,",
        "0",
        "failed",
    ]
    assert not main(["--show", "5", "--only", "drop-in"])
    assert capsys.readouterr().out.startswith(Trial(5).sample().text)
