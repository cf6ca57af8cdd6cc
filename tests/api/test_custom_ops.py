"""Users' op models: what they can say, and how a wrong one is refused."""

import re
import runpy

import pytest
from mlir import ir

import insitu
from insitu import InsituError, model, overwrite, read, retype, update, view
from insitu.program.models import REGISTRY
from tests.support import (
    ROOT,
    Compiled,
    allocations,
    bufferized,
    copies,
    ops_in,
    own_registry,
    parse,
)


@pytest.fixture(autouse=True)
def _forget_models():
    with own_registry():
        yield


def function(line, results="%r : !T"):
    """The op under test stands on line 2."""
    types = results.partition(":")[2]
    return f"""func.func @main(%a: !T, %b: !T, %x: i32) -> ({types}) {{
      {line}
      return {results}
    }}"""


BINARY = function('%r = "my.op"(%a, %b) {mode = 3} : (!T, !T) -> !T')


@pytest.mark.parametrize(("effect", "count"), [(update, 1), (overwrite, 0)])
def test_a_retyped_op_takes_one_line(effect, count):
    model("my.op", outs=effect())(retype)
    assert copies(BINARY) == count
    assert allocations(BINARY, donate=True) == 0
    assert '"my.op"(%arg0, %arg1) {mode = 3 : i64} : (memref<4xi32>, memref<4xi32>) -> ()' in str(
        bufferized(BINARY, donate=True)
    )


def test_the_last_operands_are_the_destinations_however_many():
    model("my.*", outs=update())(retype)
    text = function(
        """%p, %n, %q = "my.two"(%x, %a, %b) : (i32, !T, !T) -> (!T, i32, !T)
        %r = "my.one"(%p, %n, %n, %q) : (!T, i32, i32, !T) -> !T
        "my.none"(%r) : (!T) -> ()""",
        "%r, %p, %n : !T, !T, i32",
    )
    module = parse(text)
    results = insitu.bufferize(module, donate=True, verify=True).summary("main").results
    assert [results[0].equivalent, results[1].equivalent] == [1, 0]
    assert "tensor" not in str(module) and not ops_in(module)["memref.alloc"]


def test_a_retyped_op_keeps_its_region():
    model("my.op", outs=update())(retype)
    text = function("""%r = "my.op"(%a) ({
      ^bb0(%i: index):
        %e = tensor.extract %b[%i] : !T
        "my.yield"(%e) : (i32) -> ()
      }) : (!T) -> !T""")
    assert {"my.op", "my.yield", "memref.load"} <= ops_in(bufferized(text)).keys()


@pytest.mark.parametrize(("elementwise", "count"), [(False, 1), (True, 0)])
def test_only_an_elementwise_op_may_overwrite_its_own_input(elementwise, count):
    effects = {0: read(elementwise=elementwise), -1: update(elementwise=elementwise)}
    model("my.op", effects=effects)(retype)
    assert copies(BINARY.replace("(%a, %b)", "(%a, %a)"), donate=True) == count


def test_an_operand_that_must_be_in_place_is_never_copied():
    model("my.op", outs=update(must_be_in_place=True))(retype)
    assert copies(BINARY, donate=True) == 0
    with pytest.raises(InsituError, match="must work in its operand's buffer"):
        bufferized(BINARY)


def test_a_write_through_a_view_spares_the_source():
    @model("my.view", effects={0: view()})
    def lower(op, b):
        (result,) = op.results
        b.define(result, b.cast(b.operands(op)[0], result.layout))

    text = function(
        """%v = "my.view"(%a) : (!T) -> !T
        %c0 = arith.constant 0 : index
        %r = tensor.insert %x into %v[%c0] : !T""",
        "%r, %a : !T, !T",
    )
    results = Compiled(text, donate=True)([1, 2, 3, 4], [0] * 4, 9)
    assert results == ([9, 2, 3, 4], [1, 2, 3, 4])


def test_a_retyped_view_takes_any_layout():
    model("my.op", effects={0: view()})(retype)
    assert "-> memref<4xi32, strided<[?], offset: ?>>" in str(bufferized(BINARY))


@pytest.mark.parametrize(("mode", "count"), [(3, 1), (0, 0)])
def test_effects_may_depend_on_attributes(mode, count):
    def describe(op, reader):
        reader.apply_effect(
            op.operands[1], update() if op.ir.attributes["mode"].value else overwrite()
        )

    model("my.op", describe=describe)(retype)
    assert copies(BINARY.replace("mode = 3", f"mode = {mode}")) == count


def test_new_results_of_dynamic_shape_and_scalar_results():
    runpy.run_path(str(ROOT / "examples/custom_ops.py"))

    @model("demo.first")
    def lower(op, b):
        b.replace(op.ir.result, b.load(b.operands(op)[0], [0]))

    program = Compiled("""func.func @main(%t: tensor<?xi32>) -> (tensor<?xi32>, i32) {
      %s = "demo.running_sum"(%t) : (tensor<?xi32>) -> tensor<?xi32>
      %r = "demo.reverse"(%s) : (tensor<?xi32>) -> tensor<?xi32>
      %x = "demo.first"(%r) : (tensor<?xi32>) -> i32
      return %r, %x : tensor<?xi32>, i32
    }""")
    assert program([1, 2, 3]) == ([6, 3, 1], 6)


@pytest.mark.parametrize(
    ("declare", "reason"),
    [
        (lambda: model()(retype), "names no op"),
        (lambda: model("my.fine", "op")(retype), "not of the form"),
        (lambda: model("my.a*")(retype), "not of the form"),
        (lambda: model(retype)(retype), "not of the form"),
        (lambda: model("my.fine", "tensor.insert")(retype), "has a model already"),
        (lambda: model("my.op")(None), "must be a function"),
        (lambda: model("my.op", describe=3)(retype), "must be a function"),
        (lambda: model("my.op", effects=[update()])(retype), "maps operand numbers"),
        (lambda: model("my.op", effects={0: update})(retype), "maps operand numbers"),
        (lambda: model("my.op", effects={0: update(), 1: view()})(retype), "the same result"),
        (lambda: model("my.op", effects={0: update(-1)})(retype), "not the number of a result"),
        (lambda: model("my.op", effects={0: update(None)})(retype), "a write needs the number"),
        (lambda: model("my.op", outs=read())(retype), "update() or overwrite()"),
        (lambda: model("my.op", outs=update(1))(retype), "no result number"),
        (lambda: model("my.op", outs=update(), effects={0: view()})(retype), "can claim none"),
    ],
)
def test_an_inconsistent_model_is_refused_when_it_is_declared(declare, reason):
    with pytest.raises(InsituError, match=f"inconsistent op model: .*{re.escape(reason)}"):
        declare()
    assert REGISTRY.find("my.fine") is None and REGISTRY.find("my.op") is None


def assert_refused(text, message):
    module = parse(text)
    with pytest.raises(InsituError, match=message) as caught:
        insitu.bufferize(module, verify=True)
    assert caught.value.place.line == 2
    assert str(module) == str(parse(text))
    module.operation.verify()


@pytest.mark.parametrize(
    ("declaration", "line", "message"),
    [
        ({"effects": {2: update()}}, "(%a, %b) : (!T, !T)", "names operand 2, but the op has 2"),
        ({"effects": {0: update(1)}}, "(%a) : (!T)", "no tensor result of that number"),
        ({"effects": {0: update(), -1: read()}}, "(%a) : (!T)", "two effects"),
        ({"effects": {-1: read()}, "outs": update()}, "(%a) : (!T)", "two effects"),
        ({"outs": update()}, "(%a, %x) : (!T, i32)", "operand 1, which is no tensor"),
        ({"outs": update()}, "() : ()", "needs a destination"),
        ({"describe": lambda op, reader: op.wrong}, "() : ()", "describing 'my.op' raised Attr"),
    ],
)
def test_a_model_that_does_not_fit_its_op_is_refused(declaration, line, message):
    model("my.op", **declaration)(retype)
    assert_refused(function(f'%r = "my.op"{line} -> !T'), message)


def forgets_the_scalar(op, b):
    b.result_buffer(op)


def gives_another_type(op, b):
    b.replace(op.ir.results[1], b.index(0))


def uses_the_old_result(op, b):
    b.result_buffer(op)
    b.replace(op.ir.results[1], op.inputs[0])
    b.create("my.use", [op.ir.results[0]])


def allocates_for_itself(op, b):
    b.define(op.results[0], b.allocate(op.results[0].layout))


def builds_an_invalid_op(op, b):
    b.result_buffer(op)
    b.replace(op.ir.results[1], b.value("arith.addi", op.inputs[0].type))


def leaves_a_detached_user(op, b):
    stray = ir.Operation.create("my.use", operands=[b.result_buffer(op)], ip=False)
    raise ValueError(stray.name)


@pytest.mark.parametrize(
    ("lower", "message"),
    [
        (retype, "leaves result 0 undefined"),
        (forgets_the_scalar, "leaves result 1 undefined"),
        (gives_another_type, "type i32 cannot be replaced with index"),
        (uses_the_old_result, "'my.use' still uses a result of 'my.op'"),
        (allocates_for_itself, "another buffer than the planned one"),
        (builds_an_invalid_op, "not valid"),
        (leaves_a_detached_user, "the lowering of 'my.op' raised ValueError"),
        (lambda op, b: b.result_buffer(op, 1), "result 1, which is no tensor"),
        (lambda op: None, "raised TypeError"),
    ],
)
def test_a_faulty_lowering_is_located_and_changes_nothing(lower, message):
    model("my.op")(lower)
    line = '%r, %n = "my.op"(%x) : (i32) -> (!T, i32)'
    assert_refused(function(line, "%r, %n : !T, i32"), message)


def test_a_view_must_be_defined():
    model("my.op", effects={0: view()})(lambda op, b: None)
    assert_refused(BINARY, "does not define result 0")


@pytest.mark.parametrize(
    "lower", [lambda op, b: b.keep(), lambda op, b: b.create("my.new", op.inputs)]
)
def test_a_lowering_cannot_stay_on_tensors(lower):
    model("my.op", outs=update())(lower)
    assert_refused(BINARY, "leaves it on tensors|leaves result 0 undefined")
