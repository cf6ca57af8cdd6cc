"""Reads transform scripts: finds their sequences, and says which pass each op stands for."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from insitu.schedules.syntax import Pass
from insitu.support.bindings import IrAttribute, IrLocation, IrOperation, bindings_of, items
from insitu.support.editing import all_ops, attributes_of, children_of, entry_of, symbol_name
from insitu.support.errors import refusal

INTERPRETER = "transform-interpreter"
PRELOAD = "transform-preload-library"
SEQUENCE = "transform.named_sequence"
ENTRY_POINT = "__transform_main"
ANY_OP = "!transform.any_op"

APPLIES_PASS = "transform.apply_registered_pass"
BUFFERIZES = "transform.bufferization.one_shot_bufferize"
ELIMINATES = "transform.bufferization.eliminate_empty_tensors"
HOISTS = "transform.bufferization.buffer_loop_hoisting"
CONVERTS = "transform.apply_conversion_patterns"
_TO_LLVM = "transform.apply_conversion_patterns.dialect_to_llvm"

_LAYOUT = "function_boundary_type_conversion"
_LAYOUTS = {  # MLIR prints the number or the name, depending on its version.
    r"^0\b|Infer": "infer-layout-map",
    r"^1\b|Identity": "identity-layout-map",
    r"^2\b|FullyDynamic": "fully-dynamic-layout-map",
}

Params = Mapping[int, Sequence[IrAttribute]]
"""By the position of each param that an op takes, its values."""


class ScriptOp(NamedTuple):
    """What is kept of a transform op once it is erased."""

    name: str
    attributes: dict[str, IrAttribute]
    location: IrLocation

    @classmethod
    def of(cls, op: IrOperation) -> "ScriptOp":
        return cls(op.name, attributes_of(op), op.location)


def named_in_options(written: Pass, passes: Collection[str]) -> list[str]:
    """Those of `passes` that the options name, as `inline{default-pipeline=cse}` names `cse`."""
    return [word for word in re.findall(r"[\w./-]+", written.options) if word in passes]


def may_run(written: Pass, passes: Collection[str]) -> bool:
    """Whether the pass is one of these, or may run one."""
    return written.name in passes or bool(named_in_options(written, passes))


def steps_in(root: IrOperation, passes: Collection[str]) -> list[IrOperation]:
    """The transform ops that bufferize, or that may run one of these passes or ops."""

    def is_step(op: IrOperation) -> bool:
        if op.name == APPLIES_PASS:  # Options from params may turn out to name any pass.
            return len(op.operands) > 1 or may_run(pass_of(ScriptOp.of(op), {}), passes)
        if op.name == CONVERTS:
            dialects = [each.attributes["dialect_name"].value for each in all_ops(op, [_TO_LLVM])]
            return CONVERTS in passes and "memref" in dialects
        return True

    names = {APPLIES_PASS, BUFFERIZES, ELIMINATES, HOISTS, CONVERTS}
    return list(filter(is_step, all_ops(root, names)))


def pass_of(op: ScriptOp, params: Params) -> Pass:
    """The pass that does what the op does."""
    attributes = op.attributes
    if op.name == APPLIES_PASS:
        options = items(attributes["options"]) if "options" in attributes else []
        words = (f"{option.name}={_option_text(option.attr, params)}" for option in options)
        return Pass(attributes["pass_name"].value, " ".join(words))
    if op.name != BUFFERIZES:
        return Pass(op.name)
    # A name with a dot is some dialect's note on the op, and no option.
    values = {
        name: _option_text(value, {}) for name, value in attributes.items() if "." not in name
    }
    if _LAYOUT in values:
        found = (name for form, name in _LAYOUTS.items() if re.search(form, values[_LAYOUT]))
        values[_LAYOUT] = next(found, values[_LAYOUT])
    # MLIR fills in the default, so only another choice can overrule --copy-op.
    if (copy_op := values.pop("memcpy_op", "memref.copy")) != "memref.copy":
        values["copy_op"] = copy_op
    options = [f"{name.replace('_', '-')}={value}" for name, value in values.items()]
    return Pass("one-shot-bufferize", " ".join(options))


def _option_text(value: IrAttribute, params: Params) -> str:
    """An option's value as a command line has it."""
    ir = bindings_of(value)
    if isinstance(value, ir.StringAttr):
        return str(value.value)
    if isinstance(value, ir.ArrayAttr):
        return ",".join(_option_text(each, params) for each in items(value))
    if isinstance(value, ir.UnitAttr):
        return "true"
    if param := re.fullmatch(r"#transform\.param_operand<index *= *(\d+).*>", str(value)):
        return ",".join(_option_text(each, params) for each in params.get(int(param[1]), ()))
    is_number = isinstance(value, ir.IntegerAttr | ir.FloatAttr)
    return str(value).partition(" : ")[0] if is_number else str(value)


def sequence_named(root: IrOperation, name: str) -> IrOperation | None:
    """The sequence of that name: the root's own if it has one, else one of a nested module."""
    found = [op for op in all_ops(root, [SEQUENCE]) if symbol_name(op) == name]
    return min(found, key=lambda op: op.parent != root, default=None)


def copy_sequences(source: IrOperation, target: IrOperation) -> None:
    """Copies a module's sequences, and those of the named modules in it, but no payload."""
    ir = bindings_of(source)
    place = ir.InsertionPoint(entry_of(target))
    for op in children_of(source):
        if op.name == SEQUENCE:
            op.clone(place)
        elif op.name == "builtin.module" and "sym_name" in op.attributes:
            inner = ir.Operation.create(
                op.name, attributes=attributes_of(op), regions=1, loc=op.location, ip=place
            ).operation
            inner.regions[0].blocks.append()
            copy_sequences(op, inner)


def tagged(root: IrOperation, key: str, tag: str) -> IrOperation:
    """The one op whose attribute `key` is this string."""
    wanted = bindings_of(root).StringAttr.get(tag, root.context)
    found = [op for op in all_ops(root) if key in op.attributes and op.attributes[key] == wanted]
    if len(found) != 1:
        message = f'{len(found)} ops have {key} = "{tag}"'
        raise refusal(root, message, "give that tag to the one op that is the payload's root")
    return found[0]
