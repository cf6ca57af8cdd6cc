"""The conformance command notices what it claims to notice."""

import gc
import os
import weakref

from conformance.comparison import Kind, Mode, differences, runs_of
from conformance.fingerprints import UPSTREAM
from conformance.integration import rewritten
from conformance.outcomes import outcome_of, run_upstream
from conformance.suite import commands
from insitu.schedules.syntax import parse_pipeline
from insitu.source import Input
from insitu.support.options import Options
from tests.support import DROP_IN

UPDATE = b"""func.func @f(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
  %u = tensor.insert %x into %t[%i] : tensor<4xf32>
  return %u : tensor<4xf32>
}"""


def outcome(options, text=UPDATE, side=run_upstream):
    pipeline = parse_pipeline(
        f"builtin.module(one-shot-bufferize{{bufferize-function-boundaries {options}}})"
    )
    return outcome_of(side, pipeline, Input("in.mlir", text), is_rewrite="analysis" not in options)


def kinds(mode, ours, upstream):
    return {difference.kind for difference in differences(mode, ours, upstream)}


def test_a_copy_and_a_signature_are_noticed():
    plain = outcome("")
    assert kinds(Mode.REWRITE, plain, plain) == set()
    assert kinds(Mode.REWRITE, outcome("copy-before-write"), plain) == {
        Kind.COSTLIER,
        Kind.SIGNATURE,
    }


def test_an_operand_out_of_place_is_noticed():
    read_only = UPDATE.replace(
        b"tensor<4xf32>,", b"tensor<4xf32> {bufferization.writable = false},"
    )
    ours, upstream = outcome("test-analysis-only", read_only), outcome("test-analysis-only")
    assert kinds(Mode.ANALYSIS, ours, upstream) == {Kind.ANNOTATIONS, Kind.OUT_OF_PLACE}


def test_a_process_that_dies_is_an_outcome():
    assert outcome("", side=lambda *_: os._exit(1)).status == "crashed"


def test_the_child_does_not_collect_the_garbage_of_its_parent():
    def collect(*_):
        gc.collect()
        assert garbage() is not None

    def cycle():
        pass

    cycle.itself, garbage = cycle, weakref.ref(cycle)
    gc.disable()
    del cycle
    try:
        assert outcome("", side=collect).status == "accepted"
    finally:
        gc.enable()


def test_each_distinct_pipeline_runs_on_each_chunk_that_parses(tmp_path):
    (path := tmp_path / "test.mlir").write_bytes(
        b'// RUN: mlir-opt %s -one-shot-bufferize="a b" -cse | FileCheck %s\n'
        b'// RUN: mlir-opt %s \\\n// RUN: -one-shot-bufferize="b a" > /dev/null\n'
        b"// RUN: mlir-opt %s -cse\n" + UPDATE + b"\n// -----\nnonsense"
    )
    assert [str(run.pipeline) for run in runs_of(path, "test.mlir")] == [
        "builtin.module(one-shot-bufferize{a b})"
    ]


def test_a_schedule_is_compared_only_if_it_bufferizes(tmp_path):
    for step, count in ((b"bufferization.one_shot_bufferize", 1), (b"structured.fuse", 0)):
        head = b"// RUN: mlir-opt %s --transform-interpreter\n// transform." + step + b"\n"
        (path := tmp_path / "test.mlir").write_bytes(head + UPDATE)
        assert len(list(runs_of(path, "test.mlir"))) == count


def test_only_the_bufferization_step_is_handed_over():
    (command,) = commands(
        "// DEFINE: %{last} = -cse\n// RUN: mlir-opt in.mlir -inline -one-shot-bufferize %{last}"
    )
    steps = [stage.split()[:2] for stage in rewritten(command, "ours").split("|")]
    assert steps == [
        ["mlir-opt-22", "--inline"],
        ["ours", "--one-shot-bufferize"],
        ["mlir-opt-22", "--cse"],
    ]


def test_the_fingerprints_of_the_drop_in_are_taken_under_its_options():
    assert Options(**UPSTREAM) == Options(**DROP_IN)
