"""What keeps the checker linear among many buffers changes none of its verdicts."""

from itertools import chain

import numpy as np
import pytest

import insitu
from benchmarks.shapes import SHAPES
from insitu.check import owners, sharing
from insitu.support.limits import SEARCH
from insitu.support.options import Options
from tests.check import corruptions
from tests.check.corruptions import changed, complaint
from tests.memory.test_many_exits import random_graph
from tests.support import NO_HEAP, Compiled, parse, work_of

OF_OWNERSHIP = (corruptions.free_too_early, corruptions.move_changed, corruptions.flag_dropped)


@pytest.mark.parametrize("seed", range(6))
def test_bundles_of_lenders_hide_no_fault_and_add_none(seed, monkeypatch):
    plan = insitu.analyze(parse(random_graph(seed)))
    (main,) = (each for each in plan.functions.values() if each.function.name == "main")
    for planned in chain([main], *(kind(main) for kind in OF_OWNERSHIP)):
        plan.functions[main.function], verdicts = planned, set()
        for few in (0, 10**6):
            monkeypatch.setattr(owners, "FEW_LENDERS", few)
            verdicts.add(complaint(plan) is None)
        assert len(verdicts) == 1


@pytest.mark.parametrize("seed", range(6))
def test_the_sharers_that_are_left_out_hide_no_fault(seed, monkeypatch):
    text = "!T = tensor<4xi32>" + random_graph(seed)
    for _, plan in corruptions.corruptions(text, Options(), corruptions.copy_in_place, 6):
        is_accepted = complaint(plan) is None
        with monkeypatch.context() as patch:
            patch.setattr(sharing._Sharing, "_is_written", lambda *_: True)
            patch.setattr(sharing._Sharing, "_may_hurt", lambda *_: True)
            assert (complaint(plan) is None) == is_accepted


def test_the_first_lender_of_a_long_chain_must_outlive_it():
    plan = insitu.analyze(parse(SHAPES["tournament"].text(60)), verify=True)
    (main,) = (each for each in plan.functions.values() if each.function.name == "main")
    first = next(iter(main.edits.allocs))
    (free,) = (each for each in corruptions.frees_of(main) if each.buffer is first)
    plan.functions[main.function] = changed(main, free, at=main.function.calls[20])
    assert "after it is freed" in str(complaint(plan))


def updated_select(count):
    """Many selects are live at once, and the one that outlives the others is then written."""
    text = SHAPES["live-selects"].text(4 * count)
    update = "%u = tensor.insert %x into %b0[%i] : !V %e = tensor.extract %u[%i] : !V return"
    return "!V = tensor<64xf32>" + text.replace("return", update)


def rotating_loop(count):
    return SHAPES["rotating-loop"].text(3 * count)


def sized_chain(count):
    """Each link needs a new buffer, whose size only the first one is told."""
    links = "".join(
        f"""%r{n + 1} = linalg.exp ins(%t : !D) outs(%r{n} : !D) -> !D
        %x{n} = tensor.extract %r{n}[%n] : !D
        vector.print %x{n} : f32
        """
        for n in range(count)
    )
    return f"""!D = tensor<?xf32>
    func.func @main(%t: !D, %n: index) {{ %r0 = tensor.empty(%n) : !D {links} return }}"""


def pooled_results(count):
    """Each result ends in one of the two slots of its loop, of which one is its out param."""
    loops = "".join(
        f"""%init{n} = arith.addi %t, %t : !T
        %r{n} = scf.for %i = %zero to %n step %one iter_args(%a = %init{n}) -> !T {{
          %b = linalg.matvec ins(%m, %a : tensor<4x4xi32>, !T) outs(%t : !T) -> !T
          scf.yield %b : !T
        }}"""
        for n in range(count)
    )
    results, types = ", ".join(f"%r{n}" for n in range(count)), ", ".join(["!T"] * count)
    return f"""func.func @main(%t: !T, %m: tensor<4x4xi32>, %n: index) -> ({types}) {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      {loops}
      return {results} : {types}
    }}"""


@pytest.mark.parametrize(
    ("program", "options"),
    [
        (updated_select, {}),
        (rotating_loop, NO_HEAP),
        (sized_chain, {"reorder": False}),
        (pooled_results, NO_HEAP),
    ],
)
def test_work_grows_linearly(program, options):
    def calls(count):
        return work_of(insitu.analyze, parse(program(count)), verify=True, **options)

    calls(20)
    assert calls(400) < 4.5 * calls(100)


@pytest.mark.parametrize("trips", [0, 1, 13])
def test_a_crowd_in_a_workspace_takes_slots_by_number(trips):
    arguments = (np.zeros(64, np.float32), trips, 2.0, False)
    assert Compiled(rotating_loop(12), **NO_HEAP)(*arguments) == 26


@pytest.mark.parametrize(("slot", "problem"), [(0, "still live"), (12, "no vacant slot")])
def test_a_slot_that_is_named_must_be_vacant(slot, problem):
    plan = insitu.analyze(parse(rotating_loop(12)), verify=True, **NO_HEAP)
    (main,) = (each for each in plan.functions.values() if each.function.name)
    draws = list(main.edits.draws.values())
    assert [draw.slot for draw in draws] == list(range(12))
    plan.functions[main.function] = changed(main, draws[5], slot=slot)
    assert problem in str(complaint(plan))


@pytest.mark.parametrize("seed", range(4))
def test_slots_by_number_mix_with_those_chosen_at_run_time(seed, monkeypatch):
    text = random_graph(seed)
    reference = Compiled(text, private_copies=True)
    monkeypatch.setattr(SEARCH, "pool_slots", 0)
    compiled = Compiled(text, **NO_HEAP)
    for path in (0, 5, 130, 1057, 2730):
        assert compiled([1, 2, 3, 4], 1, path) == reference([1, 2, 3, 4], 1, path)
