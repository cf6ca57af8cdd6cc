"""Buffers of dynamic size in an arena or a workspace, in programs that run."""

from functools import cache

import numpy as np
import pytest

from benchmarks.dynamic import usages
from benchmarks.inputs import MODELS
from insitu import InsituError, analyze
from insitu.api.compiling import compile_module
from insitu.runtime.heap import CheckingHeap
from insitu.support.limits import SEARCH
from insitu.support.options import Options
from tests.fuzz.size_programs import SETTINGS, outcomes, sample
from tests.support import ROOT, Compiled, allocations, parse

NO_HEAP = {"out_params": True, "workspace": True}
BERT = ROOT / "examples/models/bert_dynamic.mlir"
SHAPES = [(1, 16), (4, 77), (1, 256)]


@pytest.mark.parametrize("seed", range(14))
def test_random_programs_are_right_at_every_size(seed):
    text, runs = sample(seed, tries=12)
    arena, *others = (outcomes(text, runs, options) for options in SETTINGS)
    assert arena["right"] == len(runs)
    assert all(each["refused"] or each.total() == len(runs) for each in others)


@pytest.mark.parametrize("path", [BERT, MODELS / BERT.name], ids=["tiny", "full"])
def test_bert_takes_one_allocation_and_little_more_than_its_peak(path):
    if not path.exists():
        pytest.skip("the full-size models are absent")
    columns = (usages(path.read_text(), SHAPES, **each) for each in ({}, {"arena": True}, NO_HEAP))
    for plain, arena, provided in zip(*columns, strict=True):
        assert (arena.allocations, provided.allocations) == (3, 0)  # It has two results.
        assert max(arena.bytes, provided.bytes) <= 1.15 * plain.bytes


@cache
def bert(**options):
    heap = CheckingHeap()
    return compile_module(parse(BERT.read_text()), Options(**options), heap=heap, opt_level=0)


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (2, 33)], ids=str)
@pytest.mark.parametrize("options", [{"arena": True}, NO_HEAP], ids=str)
def test_bert_computes_the_same_in_planned_memory(options, shape):
    tokens, mask = np.arange(np.prod(shape)).reshape(shape) % 11, np.ones(shape, np.int64)
    program, wanted = bert(**options), bert().forward(tokens, mask)
    assert all(map(np.array_equal, program.forward(tokens, mask), wanted))
    assert np.isfinite(wanted[0]).all() and program.heap.report().is_clean
    if "out_params" in options:
        assert program["forward_result_sizes"](*shape, *shape) == (*shape, shape[0])


def guarded(opening, size, closing="}", shape="?"):
    """Prints the first element of a tensor that is made only within `opening`."""
    return f"""func.func @main(%v: tensor<?xi32>, %n: index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %big = arith.constant 2147483647 : index
      %seven = arith.constant 7 : i32
      %d = tensor.dim %v, %c0 : tensor<?xi32>
      %is_long = arith.cmpi uge, %d, %c4 : index
      {opening}
        {size}
        %t = tensor.splat %seven[{", ".join(["%size"] * shape.count("?"))}] : tensor<{shape}xi32>
        %u = tensor.cast %t : tensor<{shape}xi32> to tensor<*xi32>
        func.call @keep(%u) : (tensor<*xi32>) -> ()
      {closing}
      return
    }}
    func.func private @keep(%u: tensor<*xi32>) {{
      %t = tensor.cast %u : tensor<*xi32> to tensor<{shape}xi32>
      %c0 = arith.constant 0 : index
      %x = tensor.extract %t[{", ".join(["%c0"] * shape.count("?"))}] : tensor<{shape}xi32>
      vector.print %x : i32
      return
    }}"""


def workspace_size(main, length, number):
    return main.program.main.workspace_size(np.ones(length, np.int32), number)


WINDOWS = """%less = arith.subi %d, %c4 : index
  %steps = arith.divui %less, %n : index
  %size = arith.addi %steps, %c1 : index"""
LENGTH = "%size = arith.addi %d, %c0 : index"
BY_DATA = """%word = tensor.extract %v[%c0] : tensor<?xi32>
  %data = arith.index_cast %word : i32 to index
  %is_wanted = arith.cmpi ne, %data, %c0 : index"""


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("opening", ["scf.if %is_long {", "scf.for %i = %c4 to %d step %big {"])
def test_a_size_that_only_its_guard_makes_sensible_takes_no_room_without_it(opening, options):
    text = guarded(opening, WINDOWS)
    assert allocations(text, **options) == ("arena" in options)
    main = Compiled(text, **options)
    for length, step in [(0, 0), (1, 1), (3, 2), (3, -1)]:
        main([1] * length, step)
        assert "arena" in options or workspace_size(main, length, step) == 0
    assert (main.printed, main.heap.report().peak_bytes) == ([], 0)
    main([1] * 9, 2)
    assert "".join(main.printed).split() == ["7"]


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_the_arm_for_short_inputs_takes_no_room_for_a_long_one(options):
    main = Compiled(guarded("scf.if %is_long {} else {", LENGTH, shape="?x?x?"), **options)
    main([1] * 300, 0)
    assert "arena" in options or workspace_size(main, 300, 0) == 0
    assert main.heap.report().peak_bytes == 0
    main([1] * 3, 0)
    assert "".join(main.printed).split() == ["7"]


def test_a_guard_counts_though_data_has_a_say_in_it():
    opening = f"{BY_DATA}\n %both = arith.andi %is_wanted, %is_long : i1\n scf.if %both {{"
    main = Compiled(guarded(opening, WINDOWS), workspace=True)
    assert [workspace_size(main, n, 2) for n in (3, 8)] == [0, 12]


def test_what_outgrows_the_arguments_in_an_arm_that_data_chooses_stays_out_of_the_arena():
    main = Compiled(guarded(BY_DATA + "\nscf.if %is_wanted {", LENGTH, shape="?x?"), arena=True)
    main([0] * 300, 0)
    assert main.heap.report().allocations == 0


def test_the_largest_integer_is_no_bound_to_multiply_by():
    size = "%least = arith.minsi %data, %big : index\n %size = arith.muli %least, %d : index"
    text = guarded(f"{BY_DATA}\n %floor = arith.maxsi %data, %c0 : index", size, "")
    main = Compiled(text := text.replace("minsi %data", "minsi %floor"), arena=True)
    main([2, 0, 0], 0)
    assert main.heap.report().peak_bytes == 24
    with pytest.raises(InsituError, match="its size does not follow"):
        Compiled(text, workspace=True)


def test_an_out_param_of_a_constant_dynamic_size_holds_no_longer_temporary():
    text = """!V = tensor<?xi32>
    func.func @main(%v: !V) -> !V {
      %c1 = arith.constant 1 : index
      %c5 = arith.constant 5 : index
      %long = arith.addi %v, %v : !V
      %x = tensor.extract %long[%c5] : !V
      %short = tensor.splat %x[%c1] : !V
      return %short : !V
    }"""
    assert Compiled(text, verify=False, **NO_HEAP)([*range(9)]) == [10]


@pytest.mark.parametrize(("terms", "limits"), [(256, []), (2, ["scratch_terms"])])
def test_an_out_param_of_a_long_sum_is_not_searched_for_each_temporary(terms, limits, monkeypatch):
    text = """!V = tensor<?xi32>
    func.func @main(%a: !V, %b: !V, %i: index) -> (!V, i32) {
      %square = arith.muli %a, %a : !V
      %x = tensor.extract %square[%i] : !V
      %both = tensor.concat dim(0) %a, %b : (!V, !V) -> !V
      return %both, %x : !V, i32
    }"""
    monkeypatch.setattr(SEARCH, "scratch_terms", terms)
    (main,) = (each for f, each in analyze(parse(text), **NO_HEAP).functions.items() if f.name)
    assert list(main.limits_reached) == limits
    assert any(arena.bytes for arena in main.edits.arenas) == bool(limits)
    assert Compiled(text, **NO_HEAP)([2, 3], [4], 1) == ([2, 3, 4], 9)
