"""The live-bytes bound is a floor: no plan peaks below it, in any order of the ops."""

import pytest
from mlir import ir

from insitu import InsituError
from insitu.api.steps import make_plan
from insitu.explain.bound import live_bytes_bounds
from insitu.explain.stats import measure
from insitu.support.options import Options
from tests.fuzz.trials import Trial
from tests.support import ROOT, work_of

T = "tensor<256xf32>"  # 1 KiB
SETTINGS = [
    {},
    {"donate": True, "all_strided_views": True},
    {"stack_limit": 0, "reorder": False},
    {"out_params": True, "workspace": True},
]


def figures_of(text, **options):
    module = ir.Module.parse(text, ir.Context())
    return measure(make_plan(module.operation, Options(**options)))


def bound_and_peak(text, **options):
    total = figures_of(text, **options).total
    return total.bound, total.peak


def test_two_intermediates_that_one_op_reads_are_both_held():
    text = f"""
    func.func @main(%a: {T}) -> {T} {{
      %b = arith.addf %a, %a : {T}
      %c = arith.mulf %b, %b : {T}
      %d = arith.addf %c, %a : {T}
      %e = arith.mulf %d, %c : {T}
      return %e : {T}
    }}"""
    assert bound_and_peak(text) == (2048, 2048)


def test_a_part_that_can_be_built_in_its_concat_counts_once():
    text = f"""
    func.func @main(%a: {T}) -> tensor<512xf32> {{
      %b = arith.addf %a, %a : {T}
      %c = arith.mulf %a, %a : {T}
      %r = tensor.concat dim(0) %b, %c : ({T}, {T}) -> tensor<512xf32>
      return %r : tensor<512xf32>
    }}"""
    assert bound_and_peak(text) == (2048, 2048)


def test_what_another_order_would_not_hold_together_counts_once():
    text = f"""
    func.func @main(%a: {T}, %i: index) -> (f32, f32) {{
      %b = arith.addf %a, %a : {T}
      %c = arith.mulf %a, %a : {T}
      %x = tensor.extract %b[%i] : {T}
      %y = tensor.extract %c[%i] : {T}
      return %x, %y : f32, f32
    }}"""
    assert bound_and_peak(text, reorder=False) == (1024, 2048)
    assert bound_and_peak(text) == (1024, 1024)


def test_a_callee_adds_to_what_its_caller_holds():
    text = f"""
    func.func private @peek(%a: {T}, %i: index) -> f32 {{
      %b = arith.mulf %a, %a : {T}
      %x = tensor.extract %b[%i] : {T}
      return %x : f32
    }}
    func.func @main(%a: {T}, %i: index) -> {T} {{
      %b = arith.addf %a, %a : {T}
      %y = tensor.extract %b[%i] : {T}
      %n = arith.fptosi %y : f32 to i64
      %j = arith.index_cast %n : i64 to index
      %x = call @peek(%b, %j) : ({T}, index) -> f32
      %r = tensor.insert %x into %b[%i] : {T}
      return %r : {T}
    }}"""
    bound, peak = bound_and_peak(text, stack_limit=0)
    assert 1024 <= bound <= peak == 2048


@pytest.mark.parametrize("name", ["bert", "llama_step", "mlp_train", "resnet"])
def test_a_model_peaks_at_its_bound_or_a_little_above(name):
    text = (ROOT / "examples" / "models" / f"{name}.mlir").read_text()
    for options in SETTINGS[:3]:
        bound, peak = bound_and_peak(text, **options)
        assert peak / 4 < bound <= peak


def test_no_random_program_peaks_below_its_bound():
    telling = 0
    for seed in range(40):
        text = Trial(seed).sample().text
        for options in SETTINGS:
            try:
                functions = figures_of(text, **options).functions.values()
            except InsituError:  # Some need the heap, and some conflict on purpose.
                continue
            for each in (each for each in functions if each.bound and each.peak is not None):
                assert each.bound <= each.peak, (seed, options)
                telling += 1
    assert telling > 30


def test_a_limit_of_the_search_for_a_lower_peak_is_not_told_at_the_floor():
    stats = figures_of((ROOT / "examples" / "models" / "llama_step.mlir").read_text())
    (planned,) = (each for function, each in stats.plan.functions.items() if function.name)
    assert "detour_steps" in planned.limits_reached
    assert stats.total.peak == stats.total.bound
    assert not stats.total.limits_reached


def test_an_op_with_many_inputs_and_results_takes_linear_work():
    def calls(count):
        def listed(item):
            return ", ".join(item.format(n) for n in range(count))

        text = f"""
        func.func @main(%t: {T}) {{
          {" ".join(f"%a{n} = arith.addf %t, %t : {T}" for n in range(count))}
          %r:{count} = linalg.generic {{
              indexing_maps = [{listed("affine_map<(i) -> (i)>, affine_map<(i) -> (i)>")}],
              iterator_types = ["parallel"]}}
              ins({listed("%a{}")} : {listed(T)}) outs({listed("%t")} : {listed(T)}) {{
          ^bb0({listed("%in{}: f32")}, {listed("%out{}: f32")}):
            linalg.yield {listed("%in{}")} : {listed("f32")}
          }} -> ({listed(T)})
          return
        }}"""
        module = ir.Module.parse(text, ir.Context())
        return work_of(live_bytes_bounds, make_plan(module.operation, Options()))

    assert calls(200) < 4.5 * calls(50)
