"""The ops of torch-mlir and IREE in generic form, where MLIR does not know them."""

import re

import pytest

import insitu
from insitu.cli.catalog import catalog
from insitu.program.models import REGISTRY, traits_of
from insitu.program.side_effects import DECLARED
from tests.dialects.foreign_ops import EXAMPLES, IREE, LESS, TM
from tests.plan.networks import outcome
from tests.support import DROP_IN, bufferized, copies, ops_in, parse

ALL = {f"{d}.{name}": each for d, examples in EXAMPLES.items() for name, each in examples.items()}
each_example = pytest.mark.parametrize("example", ALL.values(), ids=ALL)
SORT = EXAMPLES[IREE]["sort"]


@pytest.fixture(autouse=True)
def _forget_models(monkeypatch):
    monkeypatch.setattr(REGISTRY, "by_name", dict(REGISTRY.by_name))
    monkeypatch.setattr(REGISTRY, "by_dialect", dict(REGISTRY.by_dialect))
    monkeypatch.setattr(REGISTRY, "has_users_models", False)


@each_example
@pytest.mark.parametrize("options", [{"donate": True}, DROP_IN], ids=["donated", "drop-in"])
def test_it_works_in_its_outputs_and_keeps_its_properties(example, options):
    text = str(bufferized(example.function(), **options))
    assert not re.search(r"tensor<|memref\.(alloc|copy)", text)
    assert f'"{example.op}"' in text and example.properties in text


@each_example
def test_only_an_output_whose_elements_matter_is_copied(example):
    ops = ops_in(bufferized(example.function(keeps=True), donate=True))
    assert (ops["memref.alloc"], ops["memref.copy"]) == (len(example.outs), example.updates)


@pytest.mark.parametrize("dialect", EXAMPLES)
def test_an_input_does_not_share_its_buffer_with_an_output(dialect):
    scan, scatter = (EXAMPLES[dialect][name] for name in ("exclusive_scan", "scatter"))
    # The output leaves argument 0 to the input, and takes the idle one.
    assert outcome(scan.function(operands=[0, 0, 2]), donate=True).homes == [1, 2]
    assert copies(scatter.function(operands=[0, 1, 0]), donate=True) == 1


def test_the_sort_of_an_older_iree_sorts_its_outputs():
    older = EXAMPLES[TM]["sort"]._replace(op=SORT.op)
    assert copies(older.function(keeps=True), donate=True) == 2


def test_an_op_with_no_result_reads_its_tensors_and_writes_its_memref():
    text = """func.func @main(%u: !T, %at: tensor<4x1xi32>, %m: memref<4xi32>) -> !T {
      %old = bufferization.to_tensor %m restrict : memref<4xi32> to !T
      "tm_tensor.scatter"(%old, %at, %m) : (!T, tensor<4x1xi32>, memref<4xi32>) -> ()
      return %u : !T
    }"""
    printed = str(bufferized(text, donate=True))
    assert '"tm_tensor.scatter"(%alloc, %arg1, %arg2)' in printed


@pytest.mark.parametrize(
    "op",
    [
        '"tm_tensor.sort"() : () -> !T',
        '"tm_tensor.scatter"(%t, %u) : (!T, tensor<2xi32>) -> !T',
        '"tm_tensor.sort"(%t) ({ ^bb0(%x: !T): "tm_tensor.yield"() : () -> () }) : (!T) -> !T',
    ],
)
def test_an_op_of_another_shape_has_no_model(op):
    text = f"func.func @main(%t: !T, %u: tensor<2xi32>) -> !T {{\n%r = {op}\nreturn %r : !T }}"
    with pytest.raises(insitu.InsituError, match="no bufferization model for 'tm_t") as caught:
        bufferized(text)
    assert caught.value.place.line == 2
    assert "-> tensor<4xi32>" in str(bufferized(text, allow_unknown_ops=True))


def test_a_tensor_that_the_body_reads_is_not_sorted_in_place():
    reads = "%c = arith.constant 0 : index %e = tensor.extract %a0[%c] : tensor<4xf32> %z ="
    sort = EXAMPLES[TM]["sort"]
    assert copies(sort._replace(body=sort.body.replace("%z =", reads)).function(), donate=True) == 1


def test_a_scalar_may_follow_the_outputs():
    text = f"""func.func @main(%t: tensor<4xf32>, %v: tensor<f32>, %at: tensor<i32>, %base: index) -> tensor<i32> {{
      %r:2 = "{IREE}.arg_compare"(%t, %v, %at, %base) ({{{LESS.replace("YIELD", f'"{IREE}.yield"')}}})
        : (tensor<4xf32>, tensor<f32>, tensor<i32>, index) -> (tensor<f32>, tensor<i32>)
      return %r#1 : tensor<i32>
    }}"""
    assert "return %arg2" in str(bufferized(text, donate=True))


@pytest.mark.parametrize("name", [SORT.op, f"{IREE}.*"])
def test_a_users_model_replaces_ours_once(name):
    insitu.model(name, outs=insitu.update())(insitu.retype)
    assert copies(SORT.function(keeps=True), donate=True) == 2
    assert traits_of(SORT.op).side_effects == DECLARED
    assert catalog()[name].startswith("updates its last operands")
    with pytest.raises(insitu.InsituError, match="has a model already"):
        insitu.model(name)(insitu.retype)


def test_a_refused_model_replaces_none_of_ours():
    with pytest.raises(insitu.InsituError, match=r"'tensor\.insert' has a model already"):
        insitu.model(f"{IREE}.*", SORT.op, "tensor.insert")(insitu.retype)
    assert copies(SORT.function(keeps=True), donate=True) == 0


def test_compiling_names_the_bindings_that_can():
    with pytest.raises(insitu.InsituError, match="only torch-mlir's bindings can lower") as caught:
        insitu.compile(parse(EXAMPLES[TM]["scatter"].function()))
    assert caught.value.place.line == 2
