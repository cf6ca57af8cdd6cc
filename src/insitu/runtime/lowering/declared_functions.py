"""Spells the functions, calls and returns of other dialects as those of func, to compile them."""

from insitu.program.models import REGISTRY, is_function, is_return_like, traits_of
from insitu.read.callees import callee_name
from insitu.support.bindings import IrAttribute, IrOperation, bindings_of, items
from insitu.support.editing import all_ops, children_of, replace_op, terminator_of
from insitu.support.op_builder import before

_KEPT = ("sym_name", "sym_visibility", "arg_attrs", "res_attrs")


def spell_as_func(module: IrOperation) -> None:
    ir = bindings_of(module)
    declared = [op for op in children_of(module) if is_function(op) and op.name != "func.func"]
    for old in declared:
        attributes = {name: old.attributes[name] for name in _KEPT if name in old.attributes}
        attributes["function_type"] = old.attributes[traits_of(old.name).signature]
        new = _replace(old, "func.func", attributes, regions=1)
        for block in items(new.regions[0].blocks):
            end = terminator_of(block)
            if is_return_like(end.name):
                _replace(end, "func.return", {})
    if not (declared or REGISTRY.users_names):
        return
    for op in all_ops(module):
        traits = traits_of(op.name)
        if traits.callee:
            callee = ir.FlatSymbolRefAttr.get(callee_name(op, traits.callee))
            _replace(op, "func.call", {"callee": callee})
        elif traits.call_like:
            _replace(op, "func.call_indirect", {})


def _replace(
    old: IrOperation, name: str, attributes: dict[str, IrAttribute], regions: int = 0
) -> IrOperation:
    new = before(old).create(name, list(old.operands), list(old.results.types), attributes, regions)
    if regions:
        for block in items(old.regions[0].blocks):
            block.append_to(new.regions[0])
    replace_op(old, new.results)
    return new
