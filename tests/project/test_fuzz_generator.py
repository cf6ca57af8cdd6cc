"""The random programs are valid, repeatable, defined, and cover what they claim to."""

import re
from itertools import takewhile

import numpy as np
import pytest
from hypothesis import HealthCheck, find, settings
from mlir import ir

from tests.fuzz.generator import ALL_FEATURES, FEATURES, MODIFIERS, programs, sample_from_seed
from tests.fuzz.memory import UnspecifiedRead, allocate, lend, read, specified, write
from tests.fuzz.trials import Trial

# What each feature puts into the text of a program.
MARKS = {
    "affine": ["affine.for", "affine.if", "affine.apply"],
    "alloc_tensor": [r"alloc_tensor\(\) copy", r"alloc_tensor\(\) :"],
    "alternation": ["%turn_at"],
    "arith": ["math.absi", "arith.extsi", "arith.cmpi .* : tensor"],
    "bitcast": ["tensor.bitcast"],
    "calls": ["func.call @"],
    "casts": ["tensor.cast"],
    "cf": ["cf.switch", r"cf.br \^join"],
    "cf_loops": [r"cf.br \^header"],
    "chosen_parts": [r"(?s)(%t\d+) = scf.if .*tensor.insert_slice \1 into"],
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
    "reductions": [r"scf.reduce.return .* : tensor"],
    "reshapes": ["tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape"],
    "scf_for": [r"scf.for .* -> \(tensor"],
    "scf_if": ["scf.if"],
    "scf_while": ["scf.while"],
    "select": [r"arith.select .* : tensor<\w+>\n"],
    "shape": ["shape.assuming"],
    "slices": ["tensor.extract_slice", "tensor.insert_slice"],
    "sweeps": [r"scf.for .*\n.*vector.broadcast .*\n.*vector.transfer_write"],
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
WIDER_MARKS = {
    "accesses": [
        "affine.load", "affine.store", "memref.copy", "memref.atomic_rmw", "vector.load",
        "vector.store", r"func.func @main\(.*memref<",
    ],
    "aliases": [r"\{\n  return %m\d+ : memref"],
    "assertions": ["cf.assert", "arith.div[su]i", "constant 100000000000 "],
    "boxes": [r"alloca\(\) : memref<memref", "memref.global .* memref<memref"],
    "carried_memrefs": [
        r"arith.select .* : memref", r"scf.if .* -> .*memref", r"scf.for .* -> .*memref",
        r"scf.while .*memref", r"scf.execute_region .*memref", r"\^\w+\(.*memref",
    ],
    "chains": [r"\^next", r"(tensor.insert .*\n *%\w+ = ){3}"],
    "exposed_tensors": [r"to_buffer %\w+ :"],
    "frees": [r"func.func private @\w+\(.*\{\n  memref.dealloc", r"memref.alloca\(\) : memref<\d"],
    "landings": [r"in writable %m"],
    "memory_spaces": ["memory_space_cast", "memory_space = ", r"xi32, 3>"],
    "memref_calls": [r"func.call @\w+\(.*(%m\d+), \1\b", r"func.func @f.* -> .*memref"],
    "memref_globals": ["memref.get_global", '"private" constant'],
    "memref_views": ["memref.subview", "memref.cast"],
    "parallel_memrefs": ["scf.parallel", r"\n *scf.forall \("],
    "pointers": ["llvm.store", "llvm.load"],
    "poison": [r"ub.poison : tensor<\?"],
    "shared_windows": [r"scf.forall .* in \(\d, 2\)"],
    "snapshots": [r"to_tensor %\w+  :"],
    "tensor_landings": [r"restrict writable .*\n.*materialize_in_destination .* -> tensor"],
    "unfreed": [r"(?s)\A(?!.*memref\.dealloc).*memref\.alloc\("],
    "wrapping": [str(2**62), str(-(2**63))],
    "writable_tensors": [r"to_tensor %arg\d restrict writable"],
    "zero_strides": [r"extract_slice .*\] \[.*\] \[0\b", r"insert_slice .*\] \[.*\] \[%v"],
}  # fmt: skip


@pytest.fixture(scope="module")
def samples():
    return [sample_from_seed(seed) for seed in range(200)]


@pytest.fixture(scope="module")
def wider_samples():
    return [Trial(seed).sample() for seed in range(400)]


def test_samples_verify(samples, wider_samples):
    context = ir.Context()
    for sample in samples + wider_samples:
        assert ir.Module.parse(sample.text, context).operation.verify()


def test_a_seed_gives_one_sample(samples, wider_samples):
    for seed in range(20):
        assert repr(Trial(seed).sample()) == repr(wider_samples[seed])
        assert repr(sample_from_seed(seed)) == repr(samples[seed])


def test_results_do_not_depend_on_uninitialised_elements(samples):
    for seed, sample in enumerate(samples[:100]):
        assert repr(sample_from_seed(seed, garbage=1)) == repr(sample)
    for seed in range(50):
        one, other = (sample_from_seed(seed, 8, ALL_FEATURES, garbage) for garbage in (1, 2))
        assert repr((one, one.endings)) == repr((other, other.endings))


def missing_marks(table, samples):
    """Takes only as many samples as it needs."""
    missing = [(feature, mark) for feature, marks in table.items() for mark in marks]
    for sample in takewhile(lambda _: missing, samples):
        missing[:] = [pair for pair in missing if not re.search(pair[1], sample.text)]
    return missing


def test_every_feature_appears():
    assert set(MARKS) == FEATURES and set(WIDER_MARKS) == ALL_FEATURES - FEATURES
    assert missing_marks(MARKS, map(sample_from_seed, range(2000))) == []
    assert missing_marks(WIDER_MARKS, (Trial(seed).sample() for seed in range(2000))) == []


def test_assertions_fail_on_some_runs_and_leave_arguments_to_compare(wider_samples):
    failed = [end for sample in wider_samples for end in sample.endings if end.assertion]
    assert sum(bool(ending.arguments) for ending in failed) >= 10
    assert all(any(not end.assertion for end in sample.endings) for sample in wider_samples)


def test_views_of_memory_alias_and_a_lent_cell_cannot_be_read():
    cells = allocate(np.arange(4))
    before = read(cells)
    write(cells[1::2], 9)
    assert (before.tolist(), read(cells).tolist()) == ([0, 1, 2, 3], [0, 9, 2, 9])
    lend(cells[:2])
    assert specified(cells).tolist() == [None, None, 2, 9]
    with pytest.raises(UnspecifiedRead):
        read(cells[1:])


@pytest.mark.parametrize("feature", sorted(ALL_FEATURES - MODIFIERS))
def test_a_feature_works_alone(feature):
    context = ir.Context()
    for seed in range(5):
        text = sample_from_seed(seed, size=4, features={feature}).text
        assert ir.Module.parse(text, context).operation.verify()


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
