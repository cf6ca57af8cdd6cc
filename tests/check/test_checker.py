"""The checker accepts right plans, and rejects each wrong one that changes what a program does."""

import random
import sys
from dataclasses import replace

import numpy as np
import pytest
from mlir import ir

import insitu
from benchmarks.shapes import SHAPES
from insitu.api.steps import make_plan
from insitu.check import check_plan
from insitu.check.shared_map import SharedMap
from insitu.plan import edits
from insitu.program.nodes import Splat
from insitu.program.views import CAST
from insitu.support.options import UPSTREAM_CONVENTIONS, Options
from tests.check import corruptions as bad
from tests.check.corruptions import behaviour, complaint, corrupt, corruptions
from tests.fuzz.generator import sample_from_seed
from tests.fuzz.harness import ORDERS
from tests.support import ROOT

CASES = sorted((ROOT / "tests" / "cases").glob("*.mlir"))
BOUNDARIES = {**UPSTREAM_CONVENTIONS, "bufferize_function_boundaries": True}
CONVENTIONS = {
    "default": {},
    "donate-arena": {"donate": True, "arena": True},
    "private-copies": {"private_copies": True},
    "no-boundaries": {"bufferize_function_boundaries": False},
    "upstream": UPSTREAM_CONVENTIONS,
    "upstream-boundaries": BOUNDARIES,
    "upstream-unknown-ops": {**BOUNDARIES, "allow_unknown_ops": True},
    "upstream-copy-before-write": {**BOUNDARIES, "copy_before_write": True},
}

OLD_VALUE = """\
func.func @main(%t: tensor<4xi32>, %x: i32, %i: index) -> (i32, i32) {
  %a = arith.addi %t, %t : tensor<4xi32>
  %b = tensor.insert %x into %a[%i] : tensor<4xi32>
  %old = tensor.extract %a[%i] : tensor<4xi32>
  %new = tensor.extract %b[%i] : tensor<4xi32>
  return %old, %new : i32, i32
}"""
UPDATE = """\
func.func @main(%t: tensor<4xi32>, %x: i32, %i: index) -> tensor<4xi32> {
  %u = tensor.insert %x into %t[%i] : tensor<4xi32>
  return %u : tensor<4xi32>
}"""
TILES_IN_LOOP = """\
func.func @main(%t: tensor<8xi32>) {{
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c6 = arith.constant 6 : index
  scf.for %i = %c0 to %c6 step %c2 {{
    %tile = tensor.extract_slice %t[%i] [{size}] [1] : tensor<8xi32> to tensor<{size}xi32>
    %twice = linalg.add ins(%tile, %tile : tensor<{size}xi32>, tensor<{size}xi32>) outs(%tile : tensor<{size}xi32>) -> tensor<{size}xi32>
    %e = tensor.extract %twice[%c0] : tensor<{size}xi32>
    vector.print %e : i32
  }}
  return
}}"""
PARALLEL = """\
func.func @main(%t: tensor<4xi32>, %x: i32) {
  scf.forall (%i) in (4) {
    %u = linalg.map outs(%t : tensor<4xi32>) (%unused: i32) { linalg.yield %x : i32 }
    %e = tensor.extract %u[%i] : tensor<4xi32>
    vector.print %e : i32
  }
  return
}"""
UNUSED_FILL = """\
func.func @main(%x: tensor<1xi32>, %k: i32) -> tensor<2xi32> {
  %empty = tensor.empty() : tensor<4xi32>
  %init = tensor.extract_slice %empty[0] [2] [1] : tensor<4xi32> to tensor<2xi32>
  %r = scf.forall (%i) in (2) shared_outs(%out = %init) -> (tensor<2xi32>) {
    %unused = linalg.fill ins(%k : i32) outs(%empty : tensor<4xi32>) -> tensor<4xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %x into %out[%i] [1] [1] : tensor<1xi32> into tensor<2xi32>
    }
  }
  return %r : tensor<2xi32>
}"""
BORROWING_SELECT = """\
func.func @main(%t: tensor<4xi32>, %c: i1, %i: index) -> (i32, i32) {
  %a = arith.addi %t, %t : tensor<4xi32>
  %either = arith.select %c, %a, %t : tensor<4xi32>
  %first = tensor.extract %a[%i] : tensor<4xi32>
  %second = tensor.extract %either[%i] : tensor<4xi32>
  return %first, %second : i32, i32
}"""
LATE_READ_OF_DESTINATION = """\
func.func @main(%t: tensor<4xi32>, %u: tensor<2xi32>, %i: index) -> (tensor<4xi32>, i32) {
  %sum = arith.addi %u, %u : tensor<2xi32>
  %old = tensor.extract %t[%i] : tensor<4xi32>
  %r = tensor.insert_slice %sum into %t[0] [2] [1] : tensor<2xi32> into tensor<4xi32>
  return %r, %old : tensor<4xi32>, i32
}"""
CALL = """\
func.func private @set(%t: tensor<4xi32>, %x: i32, %i: index) -> i32 {
  %u = tensor.insert %x into %t[%i] : tensor<4xi32>
  %c0 = arith.constant 0 : index
  %e = tensor.extract %u[%c0] : tensor<4xi32>
  return %e : i32
}
func.func @main(%t: tensor<4xi32>, %x: i32, %i: index) -> i32 {
  %e = call @set(%t, %x, %i) : (tensor<4xi32>, i32, index) -> i32
  return %e : i32
}"""


def parse(text):
    context = ir.Context()
    context.enable_multithreading(False)
    return ir.Module.parse(text, context)


def first_of(plan):
    return next(iter(plan.functions.values()))


def lines_named(error):
    places = [error.place, *(note.place for note in error.notes)]
    return [place.line for place in places if place]


@pytest.mark.parametrize("name", CONVENTIONS)
def test_right_plans_are_accepted(name):
    first = 20 * list(CONVENTIONS).index(name)
    samples = [sample_from_seed(seed, size=15).text for seed in range(first, first + 20)]
    for number, text in enumerate([*samples, *(path.read_text() for path in CASES)]):
        order = {"analysis_heuristic": ORDERS[number % 4], "analysis_fuzzer_seed": number}
        insitu.analyze(parse(text), verify=True, **order, **CONVENTIONS[name])


@pytest.mark.parametrize(
    ("text", "options", "kind", "number", "message", "lines"),
    [
        (OLD_VALUE, {}, bad.copy_in_place, 0, "'tensor.extract' reads a tensor that 'tensor.insert' has overwritten", [4, 3]),
        (OLD_VALUE, {}, bad.contents_dropped, 0, "reads a tensor that was not copied for 'tensor.insert'", [5, 3]),
        (OLD_VALUE, {}, bad.free_dropped, 0, "a buffer leaks", [6, 2]),
        (OLD_VALUE, {}, bad.free_repeated, 0, "a buffer is freed after it is freed", [4, 4, 2]),
        (OLD_VALUE, {}, bad.free_too_early, 0, "'tensor.extract' uses a buffer after it is freed", [4, 3, 2]),
        (OLD_VALUE, {}, bad.live_buffer_reused, 0, "reuses a buffer that is not dead", [3, 2]),
        (OLD_VALUE, {"arena": True}, bad.tenants_overlapped, 0, "overlaps one that is still live", [3, 2]),
        (UPDATE, {}, bad.copy_in_place, 0, "'tensor.insert' writes read-only memory", [2, 1]),
        (UPDATE, {}, bad.move_changed, 0, "passes a buffer that is never owned", [3, 2]),
        (TILES_IN_LOOP.format(size=3), {"donate": True}, bad.copy_in_place, 0, "'linalg.add' reads a tensor that 'linalg.add' has overwritten", [7, 7]),
        (PARALLEL, {"donate": True}, bad.copy_in_place, 0, "writes memory that parallel iterations share", [3, 1]),
        (UNUSED_FILL, {}, bad.copy_in_place, 0, "writes memory that parallel iterations share", [5, 2]),
        (BORROWING_SELECT, {}, bad.free_too_early, 0, "'tensor.extract' uses a buffer after it is freed", [5, 4, 3]),
        (CALL, {}, bad.false_summaries, 0, "reads a tensor that callers need not pass", [4, 1]),
        (CALL, {}, bad.false_summaries, 1, "writes argument 0 of @set, but the summary does not", [2]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)  # fmt: skip
def test_a_fault_is_named_with_its_places(text, options, kind, number, message, lines):
    as_written = Options(reorder=False, **options)
    assert complaint(corrupt(text, as_written)[1]) is None
    error = complaint(corrupt(text, as_written, kind, number)[1])
    assert message in error.message
    assert lines_named(error) == lines


def test_tiles_that_no_later_trip_reads_may_be_overwritten():
    _, plan = corrupt(TILES_IN_LOOP.format(size=2), Options(donate=True, verify=True))
    assert not first_of(plan).edits.allocs


def test_parallel_writes_pass_where_the_options_allow_them():
    _, plan = corrupt(PARALLEL, Options(donate=True, check_parallel_regions=False, verify=True))
    assert not first_of(plan).edits.allocs


def complaint_about(text, make_wrong, **options):
    _, plan = corrupt(text, Options(verify=True, reorder=False, **options))
    wrong = make_wrong(first_of(plan))
    plan.functions[wrong.function] = wrong
    return complaint(plan).message


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda copy: edits.Fill(copy.at, Splat(copy.at.op, 0, None)), "is no such splat"),
        (lambda copy: edits.Omit(copy.at.op), "is left out"),
        (lambda copy: edits.View(copy.at.op, CAST), "is not run"),
        (lambda copy: edits.Skip(copy.at.op), "is not run"),
        (lambda copy: edits.Drop(copy.at), "gets no buffer"),
    ],
)
def test_an_edit_that_the_program_does_not_allow_is_seen(edit, message):
    def with_edit(planned):
        return bad.edited(planned, more=map(edit, planned.edits.copies.values()))

    assert message in complaint_about(OLD_VALUE, with_edit)


def test_a_plan_must_keep_every_op():
    def without_an_op(planned):
        return replace(planned, ops=planned.ops[1:], values=planned.values[:1])

    assert "does not have the ops" in complaint_about(UPDATE, without_an_op)


def test_a_phi_must_get_the_buffer_that_it_is_said_to_keep():
    def keeping_the_first(planned):
        (phi,) = (value for value in planned.values if value.incoming)
        return replace(
            planned, buffers={**planned.buffers, phi: planned.buffer_of(phi.incoming[0])}
        )

    assert "is said to keep" in complaint_about(BORROWING_SELECT, keeping_the_first)


def test_a_region_must_follow_from_the_program():
    def with_the_tile_as_the_whole(planned):
        whole, tile, _ = planned.values
        planned.regions[tile] = planned.regions[whole]
        return planned

    text = TILES_IN_LOOP.format(size=2)
    assert "region" in complaint_about(text, with_the_tile_as_the_whole, donate=True)


def test_a_tenant_must_fit_in_the_arena():
    def beyond_the_end(planned):
        return bad.changed(planned, [*planned.edits.allocs.values()][-1], offset=1024)

    assert "does not fit in the arena" in complaint_about(OLD_VALUE, beyond_the_end, arena=True)


def test_a_hoisted_buffer_must_lie_in_storage_around_it():
    def without_storage(planned):
        return bad.edited(planned, *planned.edits.storages.values())

    text = TILES_IN_LOOP.format(size=3)
    assert "outlives the storage that it lies in" in complaint_about(
        text, without_storage, stack_limit=0
    )


def test_a_call_must_allow_for_its_callees_summary():
    text = CALL.replace(
        "%u = tensor.insert %x into %t[%i]", "%u = tensor.cast %t : tensor<4xi32> to"
    )
    _, plan = corrupt(text.replace("to : ", "to "), Options(verify=True))
    callee = plan.program.functions[0]
    plan.summaries[callee] = replace(plan.summaries[callee], writes=frozenset([0]))
    assert "'func.call' writes read-only memory" in complaint(plan).message


def test_a_public_function_may_not_return_an_argument_that_it_only_borrows():
    text = "func.func private @f(%t: tensor<4xi32> {bufferization.writable = false}) -> tensor<4xi32> { return %t : tensor<4xi32> }"
    _, plan = corrupt(text, Options(verify=True))
    plan.program.functions[0].is_private = False
    assert "neither a whole new buffer nor a donated argument" in complaint(plan).message


@pytest.fixture(scope="module")
def programs():
    """Each with its options and the inputs to run it on."""
    found = [
        (path.read_text(), Options(arena=n % 2 == 0), [[]])
        for n, path in enumerate(CASES)
        if "EXPECT:" in path.read_text()
    ]
    arrays = [np.arange(size, dtype=np.int32) + 1 for size in (4, 2)]
    found.append((LATE_READ_OF_DESTINATION, Options(donate=True), [[*arrays, 1]]))
    for seed in range(10):
        sample = sample_from_seed(seed, size=10)
        options = Options(analysis_heuristic=ORDERS[seed % 4], donate=seed % 3 == 0, arena=seed < 5)
        found.append((sample.text, options, [inputs for inputs, _ in sample.runs]))
    return found


@pytest.mark.parametrize("kind", bad.KINDS, ids=lambda kind: kind.__name__)
def test_every_harmful_corruption_is_rejected(kind, programs):
    shown_harmful = False
    for text, options, runs in programs:
        right = None
        for module, plan in corruptions(text, options, kind, limit=2):
            is_rejected = complaint(plan) is not None
            if is_rejected and shown_harmful:
                continue
            right = right or behaviour(*corrupt(text, options), runs)
            assert right is not None
            is_harmful = behaviour(module, plan, runs) != right
            assert is_rejected or not is_harmful, text
            shown_harmful |= is_harmful
    assert shown_harmful, "no corruption of this kind changed anything, so nothing was tested"


def calls_to_check(text):
    """Unlike seconds, this measure of work is the same on every run."""
    module = parse(text)
    plan = make_plan(module.operation, Options(donate=True, arena=True))
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        check_plan(plan)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("name", SHAPES)
def test_work_grows_linearly(name):
    small, large = (calls_to_check(SHAPES[name].text(ops)) for ops in (300, 1200))
    assert large < 5 * small


def test_copies_of_a_shared_map_are_independent():
    draw = random.Random(0).randrange
    maps = [(SharedMap(), {})]
    for _ in range(3000):
        shared, plain = maps[draw(len(maps))]
        key, item = draw(4) * 3000 + draw(3) * 50, draw(3)
        if draw(50) == 0:
            maps.append((shared.copy(), dict(plain)))
        shared.put(key, item)
        plain[key] = item
        other_shared, other = maps[draw(len(maps))]
        assert dict(other_shared.items()) == {k: v for k, v in other.items() if v}
        assert bool(other_shared) == any(other.values())
        assert dict(shared.beyond(other_shared)) == {
            k: v for k, v in plain.items() if v and other.get(k) != v
        }
