"""The builder that the passes and the runtime share works with no context entered."""

from mlir import ir

from insitu.support.editing import children_of, entry_of, replace_op, terminator_of
from insitu.support.op_builder import NOT_EQUAL, before

DOUBLE = """func.func @f(%n: index) -> index {
  %twice = arith.addi %n, %n : index loc("here":3:4)
  return %twice : index
}"""


def function_of(module):
    (function,) = children_of(module.operation)
    return function


def test_new_ops_stand_before_their_anchor_and_take_its_location():
    module = ir.Module.parse(DOUBLE, ir.Context())
    function = function_of(module)
    old, _ = children_of(function)
    b, size = before(old), entry_of(function).arguments[0]
    b.load_dialects("scf")
    total = b.fold(size, b.index(0), lambda i, sum_: b.value("arith.addi", b.index_type, sum_, i))
    replace_op(old, [total])
    module.operation.verify()
    *constants, loop, end = children_of(function)
    assert {op.name for op in constants} == {"arith.constant"}
    assert [op.name for op in children_of(loop)] == ["arith.addi", "scf.yield"]
    assert end.operands[0] == loop.result
    assert {str(op.location) for op in (*constants, loop)} == {'loc("here":3:4)'}


def test_a_value_is_cast_only_to_another_type():
    module = ir.Module.parse(DOUBLE, ir.Context())
    end = terminator_of(entry_of(function_of(module)))
    b, value = before(end), end.operands[0]
    assert b.convert("arith.index_cast", value, b.index_type) == value
    assert b.convert("arith.index_cast", value, b.i64_type).owner.name == "arith.index_cast"


def test_entered_bodies_nest():
    module = ir.Module.parse(DOUBLE, ir.Context())
    end = terminator_of(entry_of(function_of(module)))
    b = before(end)
    b.load_dialects("scf")
    for number in (1, 2):
        b.enter(b.create("scf.if", [b.compare(NOT_EQUAL, end.operands[0], number)], regions=2))
    innermost = b.index(7).owner.operation
    module.operation.verify()
    assert (innermost.parent.name, innermost.parent.parent.name) == ("scf.if", "scf.if")
