"""A quick, seeded batch of random programs. `python -m tests.fuzz` runs a long one."""

import os
import signal
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from insitu.support import limits
from insitu.support.options import OPTIMISATIONS
from tests.fuzz.__main__ import main
from tests.fuzz.generator import programs, sample_from_seed
from tests.fuzz.harness import (
    ORDERS,
    WrongResult,
    assert_right,
    assert_right_as_drop_in,
    assert_seed,
)
from tests.fuzz.shrinking import shrunk
from tests.fuzz.trials import Outcome, Trial, configurations_of, least_limits
from tests.fuzz.workers import Worker


@pytest.mark.parametrize("seed", range(120))
def test_is_right_under_each_order(seed):
    assert_seed(seed, ORDERS)


@pytest.mark.parametrize("seed", range(200, 260))
def test_is_right_with_one_step_of_planning_off(seed):
    assert_right(sample_from_seed(seed), **{OPTIMISATIONS[seed % len(OPTIMISATIONS)]: False})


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


@pytest.mark.parametrize("seed", range(130))
def test_is_right_with_memory_and_side_effects(worker, seed):
    for configuration in configurations_of(seed):
        outcome, message = worker.judge(Trial(seed, configuration))
        assert not outcome.is_fault, f"--show {seed} --only {configuration}: {outcome}: {message}"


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
