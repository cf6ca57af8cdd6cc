"""`insitu.fit`: what it changes, what it leaves, and what it refuses."""

import numpy as np
import pytest

import insitu
from insitu.fitting.outcome import Kind
from tests.fitting.programs import TYPES, feed_forward, fitted
from tests.fuzz.fitted import peak_of
from tests.fuzz.trials import Outcome, Trial, run
from tests.support import Compiled, ops_in, parse
from tests.whole_programs.test_models import NO_HEAP, TINY, assert_matches_pytorch

SUM = """
func.func @main(%x: tensor<4096xf32>) -> tensor<f64> {
  %square = arith.mulf %x, %x fastmath<nnan> : tensor<4096xf32>
  %wide = arith.extf %square : tensor<4096xf32> to tensor<4096xf64>
  %zero = arith.constant dense<0.0> : tensor<f64>
  %sum = linalg.reduce { arith.addf } ins(%wide : tensor<4096xf64>) outs(%zero : tensor<f64>)
    dimensions = [0]
  return %sum : tensor<f64>
}"""
# Each whole tensor is looked at, so none can be cut.
KEPT = f"""{TYPES}
func.func @main(%x: !Wide) -> f32 {{
  %c = arith.constant 3 : index
  %a = arith.mulf %x, %x : !Wide
  %first = tensor.extract %a[%c, %c] : !Wide
  %all = tensor.splat %first : !Wide
  %b = arith.addf %x, %all : !Wide
  %second = tensor.extract %b[%c, %c] : !Wide
  %n = arith.fptoui %second : f32 to i1
  %i = arith.index_castui %n : i1 to index
  %third = tensor.extract %a[%i, %c] : !Wide
  return %third : f32
}}"""


def kinds(outcome):
    return {change.kind for change in outcome.changes}


def test_elementwise_ops_fuse_into_a_sum():
    module, outcome = fitted(SUM)
    assert kinds(outcome) == {"fusion"} and outcome.peak == 8 and outcome.added_arithmetic == 0
    assert ops_in(module)["linalg.generic"] == 1 and "fastmath<nnan>" in str(module)


def test_an_op_with_an_attribute_is_not_fused():
    module, outcome = fitted(SUM.replace("dimensions = [0]", "dimensions = [0] {my.tag}"))
    assert outcome.peak >= 4096 * 8 and "my.tag" in str(module)


def test_a_cheap_tensor_is_made_again():
    _, outcome = fitted(KEPT, 8000)
    assert kinds(outcome) == {"recomputation"} and outcome.added_arithmetic > 0.1


@pytest.mark.parametrize("lower", [0, -(2**63) + 1])
def test_the_arithmetic_of_a_loop_may_pass_64_bits(lower):
    head, body = feed_forward().split("-> !X {\n")
    loop = f"""%lower = arith.constant {lower} : index
      %upper = arith.constant {2**63 - 1} : index
      %one = arith.constant 1 : index
      %r = scf.for %i = %lower to %upper step %one iter_args(%x = %first) -> !X {{
        {body.replace("return", "scf.yield")}"""
    text = f"{head.replace('%x:', '%first:')} -> !X {{ {loop} return %r : !X }}"
    outcome = insitu.fit(parse(text), 6000)
    assert outcome.peak <= 6000 < outcome.peak_before
    assert outcome.arithmetic_before == (2**63 - 1 - lower) * 30 * 64 * (2 * 8 + 1 + 2 * 8)


def test_min_adds_no_more_than_a_tenth():
    assert not fitted(KEPT)[1].changes


@pytest.mark.parametrize("options", [{}, {"donate": True, "arena": True}, NO_HEAP], ids=str)
def test_the_peak_that_it_reports_is_that_of_the_plan(options):
    module, outcome = fitted(feed_forward(), "4KiB", **options)
    assert kinds(outcome) == {"strips"}
    assert peak_of(module, **options) == outcome.peak <= 4096 < outcome.peak_before


def test_a_running_program_stays_within_the_size():
    compiled = Compiled(str(fitted(feed_forward(), 3000)[0]))
    compiled(*(np.ones(shape, np.float32) for shape in ((30, 8), (8, 64), (64, 8))))
    assert compiled.heap.report().peak_bytes <= 3000


def test_a_larger_size_takes_fewer_strips():
    (few,), (many,) = (fitted(feed_forward(), size)[1].changes for size in (6000, 2500))
    assert few.strips == 2 < many.strips


def test_a_program_that_fits_is_left_as_it_is():
    module, outcome = fitted(feed_forward(), "1MiB")
    assert str(module) == str(parse(feed_forward())) and outcome.peak == outcome.peak_before


def test_a_private_function_is_fitted():
    callee = feed_forward().replace("@main", "private @layer")
    types = "(!X, tensor<8x64xf32>, tensor<64x8xf32>) -> !X"
    text = f"""{callee}
    func.func @main(%x: !X, %up: tensor<8x64xf32>, %down: tensor<64x8xf32>) -> !X {{
      %r = func.call @layer(%x, %up, %down) : {types}
      return %r : !X
    }}"""
    assert kinds(fitted(text, 4096)[1]) == {"strips"}


@pytest.mark.parametrize(
    "text",
    [
        feed_forward().replace("x64xf32>\n#", 'x64xf32, "tiled">\n#'),
        feed_forward().replace("30x", "0x"),
        SUM.replace("4096", "?"),
        """func.func @main(%x: tensor<64xf32>, %y: tensor<64xf32>) -> tensor<64xf32> {
          %a = arith.mulf %x, %x : tensor<64xf32>
          %r = linalg.generic {library_call = "shuffle", iterator_types = ["parallel"],
            indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>]}
            ins(%a : tensor<64xf32>) outs(%y : tensor<64xf32>) {
          ^bb0(%in: f32, %out: f32):
            linalg.yield %in : f32
          } -> tensor<64xf32>
          return %r : tensor<64xf32>
        }""",
    ],
    ids=["encoding", "no elements", "dynamic", "library call"],
)
def test_it_leaves_alone(text):
    assert not insitu.fit(parse(text), "min").changes


def test_a_handle_to_a_function_stays_valid():
    module = parse(feed_forward())
    function = module.body.operations[0]
    insitu.fit(module, 4096)
    assert function == module.body.operations[0] and ops_in(function)["tensor.insert_slice"]


@pytest.mark.parametrize("arena", [False, True])
def test_a_size_out_of_reach_changes_nothing_and_names_one_in_reach(arena):
    module = parse(feed_forward())
    with pytest.raises(insitu.InsituError, match="cannot fit in 100 B: the lowest peak") as caught:
        insitu.fit(module, 100, arena=arena)
    assert str(module) == str(parse(feed_forward()))
    assert "960 B" in str(caught.value) and "tensor<1x64xf32>" in str(caught.value)
    lowest = int(str(caught.value).partition("ask for ")[2].split()[0])
    assert insitu.fit(module, lowest, arena=arena).peak <= lowest


def test_a_size_needs_a_known_peak():
    with pytest.raises(insitu.InsituError, match="the peak is unknown"):
        insitu.fit(parse(SUM.replace("4096", "?")), 4096)


@pytest.mark.parametrize("size", [-1, 1.5, True, None, "", "2MB", "max"], ids=repr)
def test_a_bad_size_is_refused(size):
    with pytest.raises(insitu.InsituError, match="size must be a number of bytes"):
        insitu.fit(parse(SUM), size)


def test_only_a_module_is_fitted():
    module = parse(SUM)
    with pytest.raises(insitu.InsituError, match="expected a module, got"):
        insitu.fit(module.body.operations[0], "min")


@pytest.mark.parametrize("path", TINY, ids=lambda path: path.stem)
def test_a_fitted_model_matches_pytorch(path):
    module, options = parse(path.read_text()), {"donate": True, "arena": True}
    outcome = insitu.fit(module, "min", **options)
    assert outcome.unknown or outcome.peak < outcome.peak_before
    assert_matches_pytorch(path, str(module), options)


@pytest.mark.parametrize(
    ("name", "seeds", "wanted"),
    [("fit", (0, 1, 2, 5, 6), {"strips"}), ("fit-steps", range(20), set(Kind))],
)
def test_random_networks_keep_their_results(name, seeds, wanted):
    verdicts = {seed: run(Trial(seed, name)) for seed in seeds}
    assert not {seed: each for seed, each in verdicts.items() if each[0].is_fault}
    steps = " ".join(line for outcome, line in verdicts.values() if outcome == Outcome.RIGHT)
    assert set(steps.split()) >= wanted


def test_the_lowest_peak_that_an_error_names_can_be_asked_for():
    """Here an attempt at the first size comes lower than any at the peak that it reaches."""
    assert run(Trial(802881, "fit"))[0] == Outcome.RIGHT
