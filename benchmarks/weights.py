"""Folds layout ops of constant weights, as any real pipeline does before it bufferizes.

insitu reads a transposed weight through strides and upstream copies it, so a comparison that
leaves them in flatters insitu. The new constants have no data: the result is for counting only.
"""

from itertools import count
from typing import Any

from mlir import ir

from insitu.support.editing import all_ops, replace_op

# Broadcasts are not among them, since folding one grows the weights.
_VIEWS = {"tensor.collapse_shape", "tensor.expand_shape", "tensor.extract_slice"}


def fold_weights(text: str) -> str:
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        names = (f"folded_{number}" for number in count())
        blocks = [block for op in module.body for region in op.regions for block in region]
        for block in blocks:
            for op in _ops(block):
                if _only_rearranges(op) and _is_weight(op.operands[0]):
                    _replace_with_weight(op, next(names))
            for op in _ops(block):
                if op.name in ("arith.constant", "tensor.empty") and not list(op.result.uses):
                    op.erase()
        return str(module)


def pass_weights(text: str) -> tuple[str, dict[str, str], dict[str, str]]:
    """Makes the weights of a bufferized function that have no data its last arguments.

    Also gives the types of its own arguments and of the new ones, by name.
    """
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        symbols: list[Any] = list(module.body)
        (function,) = (op for op in symbols if op.operation.name == "func.func")
        block = function.entry_block
        arguments = {f"arg{n}": str(each.type) for n, each in enumerate(block.arguments)}
        weights, passed = {}, {}
        for op in () if "dialect_resources" in text else symbols:
            if op is not function and (value := str(op.initial_value)).startswith("dense_resource"):
                weights[value] = str(op.type_.value)
                passed[op.sym_name.value] = block.add_argument(op.type_.value, op.location)
                op.erase()
        for each in all_ops(function.operation, ["memref.get_global"]):
            if (name := each.attributes["name"].value) in passed:
                replace_op(each, [passed[name]])
        signature = ir.FunctionType.get(block.arguments.types, function.type.results)
        function.function_type = ir.TypeAttr.get(signature)
        if "arg_attrs" in function.attributes:
            del function.attributes["arg_attrs"]
        return str(module), arguments, weights


def _ops(block: ir.Block) -> list[ir.Operation]:
    return [op.operation for op in block]


def _only_rearranges(op: ir.Operation) -> bool:
    """A view's further operands would be offsets or sizes that are known only at run time."""
    if op.name == "linalg.transpose":
        return len(op.results) == 1 and op.result.type.has_static_shape
    return op.name in _VIEWS and len(op.operands) == 1


def _is_weight(value: ir.Value) -> bool:
    """A `dense_resource`, which the bindings give no class. Inline constants keep their data."""
    return (
        isinstance(value, ir.OpResult)
        and value.owner.name == "arith.constant"
        and not isinstance(value.owner.attributes["value"], ir.DenseElementsAttr)
    )


def _replace_with_weight(op: ir.Operation, name: str) -> None:
    value = ir.Attribute.parse(f"dense_resource<{name}> : {op.result.type}")
    weight = ir.Operation.create(
        "arith.constant", [op.result.type], attributes={"value": value}, ip=ir.InsertionPoint(op)
    )
    op.result.replace_all_uses_with(weight.result)
    op.erase()
