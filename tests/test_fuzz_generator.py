"""The random programs are valid, repeatable, defined, and cover what they claim to."""

import re

import pytest
from hypothesis import HealthCheck, find, settings
from mlir import ir

from tests.fuzz.generator import FEATURES, MODIFIERS, programs, sample_from_seed

# What each feature puts into the text of a program.
MARKS = {
    "affine": ["affine.for", "affine.if", "affine.apply"],
    "alloc_tensor": [r"alloc_tensor\(\) copy", r"alloc_tensor\(\) :"],
    "arith": ["math.absi", "arith.extsi", "arith.cmpi .* : tensor"],
    "bitcast": ["tensor.bitcast"],
    "calls": ["func.call @"],
    "casts": ["tensor.cast"],
    "cf": ["cf.switch", r"cf.br \^join"],
    "cf_loops": [r"cf.br \^header"],
    "concat": ["tensor.concat"],
    "dynamic_shapes": [r"tensor<\?"],
    "dynamic_strides": [r"_slice .*\] \[.*\] \[[^]]*%c"],
    "early_exits": [r"\^leave"],
    "elements": ["tensor.insert ", "tensor.from_elements"],
    "execute_region": ["scf.execute_region"],
    "forall": ["tensor.parallel_insert_slice"],
    "gather_scatter": ["tensor.gather", "tensor.scatter"],
    "generate": ["tensor.generate"],
    "generic": ["linalg.index", '"reduction"', r"-> \(d0, d0\)"],
    "globals": ["global_load ", "global_load_const", "global_store"],
    "growing_loops": [r"scf.for .* -> \(tensor<\?"],
    "index_switch": ["scf.index_switch"],
    "indirect_calls": ["func.call_indirect"],
    "linalg": [
        f"linalg.{name} "
        for name in ("fill", "copy", "add", "map", "matmul", "transpose", "broadcast", "reduce")
    ],
    "materialize": [r"materialize_in_destination .* -> tensor", r"in restrict writable"],
    "pack": ["linalg.pack", "linalg.unpack"],
    "pad": ["tensor.pad"],
    "producers": ["tensor.empty"],
    "public_callees": ["func.func @f"],
    "recursion": [r"(?s)func.func private @(f\d+)\((?:(?!func\.func).)*func.call @\1\("],
    "reshapes": ["tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape"],
    "scf_for": [r"scf.for .* -> \(tensor"],
    "scf_if": ["scf.if"],
    "scf_while": ["scf.while"],
    "select": [r"arith.select .* : tensor<\w+>\n"],
    "shape": ["shape.assuming"],
    "slices": ["tensor.extract_slice", "tensor.insert_slice"],
    "tile_loops": [r"(?s)scf.for .*tensor.insert_slice"],
    "tiles": ["tensor.insert_slice"],
    "to_buffer": ["bufferization.to_buffer"],
    "to_tensor": ["restrict :", "restrict writable :"],
    "unranked": [r"tensor<\*", "tensor.rank"],
    "vector": ["vector.transfer_read", "vector.transfer_write"],
    "vector_gather": ["vector.gather", "vector.scatter"],
    "vector_mask": ["vector.mask"],
    "zero_size": ["tensor<0x"],
}


@pytest.fixture(scope="module")
def samples():
    return [sample_from_seed(seed) for seed in range(200)]


def test_samples_verify(samples):
    context = ir.Context()
    for sample in samples:
        assert ir.Module.parse(sample.text, context).operation.verify()


def test_a_seed_gives_one_sample(samples):
    for seed in range(20):
        assert repr(sample_from_seed(seed)) == repr(samples[seed])


def test_results_do_not_depend_on_uninitialised_elements(samples):
    for seed, sample in enumerate(samples[:100]):
        assert repr(sample_from_seed(seed, garbage=1)) == repr(sample)


def test_every_feature_appears(samples):
    assert set(MARKS) == FEATURES
    for feature, marks in MARKS.items():
        for mark in marks:
            assert any(re.search(mark, sample.text) for sample in samples), (feature, mark)


@pytest.mark.parametrize("feature", sorted(FEATURES - MODIFIERS))
def test_a_feature_works_alone(feature):
    context = ir.Context()
    for seed in range(5):
        ir.Module.parse(sample_from_seed(seed, size=4, features={feature}).text, context)


def test_features_can_be_switched_off():
    for seed in range(20):
        text = sample_from_seed(seed, features={"elements", "slices"}).text
        assert not re.search(r"linalg\.|cf\.br|scf\.if|func\.call|\?", text)


def test_an_unknown_feature_is_named():
    with pytest.raises(ValueError, match="slises"):
        sample_from_seed(0, features={"slises"})


def test_the_strategy_shrinks():
    quick = settings(database=None, derandomize=True, suppress_health_check=list(HealthCheck))
    strategy = programs(size=6, features={"elements", "slices", "scf_if"})
    smallest = find(strategy, lambda sample: "insert_slice" in sample.text, settings=quick)
    assert smallest.text.count("\n") <= 10
