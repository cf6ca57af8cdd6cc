"""Finds the functions whose signatures may change, and removes results from them and their calls.

A signature may change only if every use of the function is a `func.call` that we can update.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from insitu.read.callees import named_elsewhere
from insitu.support.bindings import (
    IrAttribute,
    IrOperation,
    IrType,
    IrValue,
    allow_complex_constants,
    bindings_of,
)
from insitu.support.editing import (
    Marks,
    attributes_of,
    blocks_of,
    callee_of,
    defined_functions,
    entry_of,
    producer_of,
    replace_op,
    set_signature_marks,
    signature_marks,
    terminator_of,
    visibility_of,
)
from insitu.support.op_builder import OpBuilder, before


class Function:
    """A function with a body, as it was before the pass. A pass may edit the two lists of marks."""

    def __init__(self, op: IrOperation) -> None:
        self.op = op
        self.is_private = visibility_of(op) == "private"
        self.arguments: list[IrValue] = list(entry_of(op).arguments)
        self.result_types: list[IrType] = op.attributes["function_type"].value.results
        ends = map(terminator_of, blocks_of(op))
        self.returns = [end for end in ends if end.name == "func.return"]
        self.argument_marks = signature_marks(op, "arg_attrs", len(self.arguments))
        self.result_marks = signature_marks(op, "res_attrs", len(self.result_types))

    def argument_index(self, value: IrValue) -> int | None:
        if producer_of(value) is None and value.owner == entry_of(self.op):
            return int(bindings_of(value).BlockArgument(value).arg_number)
        return None

    def update_signature(self, removed: Collection[int]) -> None:
        """Removes these results. Also takes in the marks, and any new arguments of the entry."""
        ir, op = bindings_of(self.op), self.op
        for old in self.returns:
            before(old).create(old.name, _without(old.operands, removed), (), attributes_of(old))
            old.erase()
        results = _without(self.result_types, removed)
        function_type = ir.FunctionType.get(entry_of(op).arguments.types, results, op.context)
        op.attributes["function_type"] = ir.TypeAttr.get(function_type, op.context)
        _set_marks(op, self.argument_marks, _without(self.result_marks, removed))


def changeable_functions(
    module: IrOperation, *, include_public: bool
) -> tuple[dict[str, Function], list[IrOperation]]:
    """The functions whose signatures may change, by name, and their calls. In program order."""
    calls, otherwise_used = _symbol_uses(module)
    # A `nested` function may be called from outside its module, unless that is the outermost.
    visibilities = ("private", "nested") if module.parent is None else ("private",)
    functions = {
        name: Function(op)
        for name, op in defined_functions(module).items()
        if (include_public or visibility_of(op) in visibilities) and name not in otherwise_used
    }
    return functions, [call for call in calls if callee_of(call) in functions]


def replace_call(
    call: IrOperation, buffers: Mapping[int, IrValue], equal_arguments: Mapping[int, int]
) -> None:
    """Replaces the call with one that lacks two kinds of result, each given by result number.

    Those in `buffers` become further operands. Those in `equal_arguments` are operands already.
    """
    b, types = before(call), call.results.types
    known = dict(buffers)
    for result, argument in equal_arguments.items():
        known[result] = b.convert("memref.cast", call.operands[argument], types[result])
    operands = [*call.operands, *buffers.values()]
    new = b.create("func.call", operands, _without(types, known), attributes_of(call))
    argument_marks = signature_marks(call, "arg_attrs") + [{} for _ in buffers]
    _set_marks(new, argument_marks, _without(signature_marks(call, "res_attrs"), known))
    kept = iter(new.results)
    replace_op(call, [known[i] if i in known else next(kept) for i in range(len(types))])


def casts_to(buffer: IrValue, to: IrType) -> bool:
    """Whether a single memref.cast is valid. Two in a row may join types that one cannot."""
    if buffer.type == to:
        return True
    b = OpBuilder(buffer.context, ip=False, loc=buffer.location)
    trial = b.create("memref.cast", [buffer], [to]).operation
    try:
        return bool(trial.verify())
    except b.ir.MLIRError:
        return False
    finally:
        trial.erase()


def _set_marks(op: IrOperation, arguments: list[Marks], results: list[Marks]) -> None:
    """As in mlir-opt, an `arg_attrs` that the input had stays even if it says nothing."""
    set_signature_marks(op, "arg_attrs", arguments, keep="arg_attrs" in op.attributes)
    set_signature_marks(op, "res_attrs", results)


def _without(items: Iterable[Any], removed: Collection[int]) -> list[Any]:
    return [item for index, item in enumerate(items) if index not in removed]


def _symbol_uses(module: IrOperation) -> tuple[list[IrOperation], set[str]]:
    """The calls that resolve in this module, and the symbols that anything else refers to."""
    ir = bindings_of(module)
    allow_complex_constants(module)  # Every attribute is looked at.
    calls = []
    inner_tables = set()
    names = set()
    attributes: set[IrAttribute] = set()

    def visit(op: IrOperation) -> Any:
        names.add(name := op.name)
        found = attributes_of(op)
        if name == "func.call":
            calls.append(op)
            del found["callee"]
        elif name == "func.func" and op.parent != module:
            inner_tables.add(op.parent)  # A gpu.module, say, whose calls mean its own functions.
        attributes.update(found.values())
        is_inner_module = name == "builtin.module" and op != module
        return ir.WalkResult.SKIP if is_inner_module else ir.WalkResult.ADVANCE

    def resolves_here(op: IrOperation) -> bool:
        while op != module and op not in inner_tables:
            op = op.parent
        return bool(op == module)

    module.walk(visit, ir.WalkOrder.PRE_ORDER)
    symbols = _symbols_in(ir, list(attributes))
    if not all(map(module.context.is_registered_operation, names)):
        counts = Counter(map(callee_of, calls))
        symbols |= named_elsewhere(module, defined_functions(module), counts)
    return list(filter(resolves_here, calls)) if inner_tables else calls, symbols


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
