"""Finds the functions whose signatures may change, and removes results from them and their calls.

A signature may change only if every use of the function is a `func.call` that we can update.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from insitu.support.bindings import IrAttribute, IrOperation, IrType, IrValue, bindings_of
from insitu.support.editing import attributes_of, insert_before, producer_of


@dataclass(slots=True)
class Function:
    op: IrOperation
    arguments: list[IrValue]
    result_types: list[IrType]
    returns: list[IrOperation]
    is_private: bool

    def argument_index(self, value: IrValue) -> int | None:
        if producer_of(value) is None and value.owner == self.op.regions[0].blocks[0]:
            return int(bindings_of(value).BlockArgument(value).arg_number)
        return None


def changeable_functions(
    module: IrOperation, *, include_public: bool
) -> tuple[dict[str, Function], list[IrOperation]]:
    """The module's own such functions by name, and the calls to them, both in program order."""
    calls, otherwise_used = _symbol_uses(module)
    visibilities = {"private"}
    if include_public or module.parent is None:  # Only then are no `nested` uses out of sight.
        visibilities.add("nested")
    if include_public:
        visibilities.add("public")
    functions = {}
    for view in module.regions[0].blocks[0].operations:
        op = view.operation
        if op.name != "func.func" or not len(op.regions[0].blocks):
            continue
        attributes = op.attributes
        name = attributes["sym_name"].value
        is_marked = "sym_visibility" in attributes
        visibility = attributes["sym_visibility"].value if is_marked else "public"
        if visibility in visibilities and name not in otherwise_used:
            blocks = list(op.regions[0].blocks)
            terminators = [block.operations[-1].operation for block in blocks]
            functions[name] = Function(
                op,
                list(blocks[0].arguments),
                list(attributes["function_type"].value.results),
                [terminator for terminator in terminators if terminator.name == "func.return"],
                visibility == "private",
            )
    return functions, [call for call in calls if callee_of(call) in functions]


def callee_of(call: IrOperation) -> str:
    return str(call.attributes["callee"].value)


def result_attributes(function: IrOperation, result: int) -> dict[str, IrAttribute]:
    if "res_attrs" not in function.attributes:
        return {}
    return {named.name: named.attr for named in function.attributes["res_attrs"][result]}


def mark_argument(function: Function, index: int, marks: dict[str, Any]) -> None:
    ir, context, attributes = bindings_of(function.op), function.op.context, function.op.attributes
    empty = ir.DictAttr.get({}, context)
    has_some = "arg_attrs" in attributes
    all_marks = list(attributes["arg_attrs"]) if has_some else [empty] * len(function.arguments)
    old = {named.name: named.attr for named in all_marks[index]}
    all_marks[index] = ir.DictAttr.get(old | marks, context)
    attributes["arg_attrs"] = ir.ArrayAttr.get(all_marks, context)


def remove_results(function: Function, removed: Collection[int]) -> None:
    """Also brings the function's type up to date with the arguments of its entry block."""
    ir, op = bindings_of(function.op), function.op
    for old in function.returns:
        operands = _without(list(old.operands), removed)
        insert_before(old, "func.return", operands, attributes=attributes_of(old))
        old.erase()
    inputs = [argument.type for argument in op.regions[0].blocks[0].arguments]
    results = _without(function.result_types, removed)
    function_type = ir.FunctionType.get(inputs, results, op.context)
    op.attributes["function_type"] = ir.TypeAttr.get(function_type, op.context)
    _remove_result_attributes(op, removed)


def replace_call(
    call: IrOperation,
    replacements: Mapping[int, IrValue],
    more_operands: Sequence[IrValue] = (),
) -> None:
    """Calls anew, without the results whose uses `replacements` take over."""
    results = list(call.results)
    kept = _without(results, replacements)
    operands = [*call.operands, *more_operands]
    types = [result.type for result in kept]
    new = insert_before(call, "func.call", operands, types, attributes_of(call))
    _remove_result_attributes(new, replacements)
    append_argument_attributes(new, len(call.operands), [{} for _ in more_operands])
    for old_result, new_result in zip(kept, new.results, strict=True):
        old_result.replace_all_uses_with(new_result)
    for index, replacement in replacements.items():
        results[index].replace_all_uses_with(replacement)
    call.erase()


def append_argument_attributes(
    op: IrOperation, old_count: int, added: Sequence[dict[str, IrAttribute]]
) -> None:
    ir, context = bindings_of(op), op.context
    if "arg_attrs" in op.attributes:
        old = list(op.attributes["arg_attrs"])
    elif any(added):
        old = [ir.DictAttr.get({}, context)] * old_count
    else:
        return
    new = [ir.DictAttr.get(attributes, context) for attributes in added]
    op.attributes["arg_attrs"] = ir.ArrayAttr.get(old + new, context)


def _remove_result_attributes(op: IrOperation, removed: Collection[int]) -> None:
    if "res_attrs" not in op.attributes:
        return
    kept = _without(list(op.attributes["res_attrs"]), removed)
    if any(len(attributes) for attributes in kept):
        op.attributes["res_attrs"] = bindings_of(op).ArrayAttr.get(kept, op.context)
    else:
        del op.attributes["res_attrs"]


def _without(items: list[Any], removed: Collection[int]) -> list[Any]:
    return [item for index, item in enumerate(items) if index not in removed]


def _symbol_uses(module: IrOperation) -> tuple[list[IrOperation], set[str]]:
    """The calls that resolve in this module, and the symbols that anything else refers to."""
    ir = bindings_of(module)
    calls = []
    inner_tables = set()
    attributes: set[IrAttribute] = set()

    def visit(op: IrOperation) -> Any:
        name = op.name
        found = attributes_of(op)
        if name == "func.call":
            calls.append(op)
            del found["callee"]
        elif name == "func.func" and op.parent != module:
            inner_tables.add(op.parent)
        attributes.update(found.values())
        is_inner_module = name == "builtin.module" and op != module
        return ir.WalkResult.SKIP if is_inner_module else ir.WalkResult.ADVANCE

    def resolves_here(op: IrOperation) -> bool:
        while op != module and op not in inner_tables:
            op = op.parent
        return bool(op == module)

    module.walk(visit, ir.WalkOrder.PRE_ORDER)
    if inner_tables:
        calls = list(filter(resolves_here, calls))
    return calls, _symbols_in(ir, list(attributes))


def _symbols_in(ir: Any, pending: list[IrAttribute]) -> set[str]:
    symbols = set()
    while pending:
        attribute = pending.pop().maybe_downcast()
        if isinstance(attribute, ir.FlatSymbolRefAttr):
            symbols.add(attribute.value)
        elif isinstance(attribute, ir.ArrayAttr):
            pending += attribute
        elif isinstance(attribute, ir.DictAttr):
            pending += [attribute[index].attr for index in range(len(attribute))]
    return symbols
