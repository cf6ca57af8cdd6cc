"""The runs of random programs apply their passes, notice each kind of fault, and shrink it."""

import os
import signal
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import pytest

from insitu import InsituError
from insitu.check.faults import fault
from insitu.support import limits
from tests.fuzz.__main__ import main
from tests.fuzz.generator import sample_from_seed
from tests.fuzz.harness import (
    WrongResult,
    assert_right,
)
from tests.fuzz.shrinking import shrunk
from tests.fuzz.trials import Outcome, Trial, least_limits, run
from tests.fuzz.upstream import PassFailed, after_schedule
from tests.fuzz.workers import Worker
from tests.native import needs_mlir_opt


@needs_mlir_opt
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


class Conflicting(Plain):
    def sample(self):
        return replace(super().sample(), may_conflict=True)


@pytest.mark.parametrize(
    ("make_error", "outcome"), [(InsituError, Outcome.CONFLICT), (fault, Outcome.REFUSED)]
)
def test_a_conflict_excuses_a_refusal_but_not_a_wrong_plan(make_error, outcome, monkeypatch):
    def refuse(*_, **__):
        raise make_error("'my.op' must work in place", None)

    monkeypatch.setattr("tests.fuzz.trials.assert_right", refuse)
    assert run(Conflicting(0))[0] == outcome


def test_a_pass_whose_program_is_not_installed_has_failed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert run(Plain(0, "tiled")) == (Outcome.PASS_FAILED, "mlir-opt-22 is not installed")


def test_a_worker_outlives_a_crash_and_a_hang(monkeypatch):
    with Worker() as worker:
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
    assert " ".join(capsys.readouterr().out.split()) == "drop-in 1 right 1 seeds passed, 0 failed"
    assert not main(["--show", "5", "--only", "drop-in"])
    assert capsys.readouterr().out.startswith(Trial(5).sample().text)
