"""Renames the program's symbols, so that none can be taken for `free`, `exp` or `printI64`."""

import re
from typing import Any

from insitu.runtime.descriptors import PROCESS
from insitu.runtime.printing import PRINTERS
from insitu.runtime.utilities import UTILITIES
from insitu.support.bindings import IrOperation
from insitu.support.editing import OpsByName, has_body, visibility_of
from insitu.support.errors import InsituError, Note, place_of

PREFIX = "program."

_REFERENCES = {"func.call": "callee", "func.constant": "value", "memref.get_global": "name"}
_MATH_SIGNATURE = re.compile(r"\((f32|f64)(, \1)*\) -> \1")


def rename_symbols(ops: OpsByName, ir: Any) -> None:
    """Also refuses the use of a symbol that nothing defines, which LLVM could not link."""
    first_use: dict[str, IrOperation] = {}
    for op_name, key in _REFERENCES.items():
        for op in ops[op_name]:
            name = op.attributes[key].value
            first_use.setdefault(name, op)
            op.attributes[key] = ir.FlatSymbolRefAttr.get(PREFIX + name)

    internal = ir.Attribute.parse("#llvm.linkage<internal>")
    for op in ops["func.func"] + ops["memref.global"]:
        attributes = op.attributes
        name = attributes["sym_name"].value
        attributes["sym_name"] = ir.StringAttr.get(PREFIX + name)
        if "llvm.emit_c_interface" in attributes:
            del attributes["llvm.emit_c_interface"]
        if name in first_use and not _is_defined(op, name):
            way_out = "it is declared here; define it in the module"
            if expected := _runtime_signature(name):
                way_out += f", or declare it as the runtime has it: {expected}"
            raise InsituError(
                f"cannot run a use of @{name}, which has no definition",
                place_of(first_use[name].location),
                [Note(way_out, place_of(op.location))],
            )
        if op.name == "func.func" and has_body(op) and visibility_of(op) != "public":
            attributes["llvm.linkage"] = internal


def _is_defined(op: IrOperation, name: str) -> bool:
    """Whether the module, the runtime or the math library defines the symbol.

    The signature must fit too, since a name alone could match a C function by accident.
    """
    if op.name == "memref.global":
        return "initial_value" in op.attributes
    if has_body(op):
        return True
    signature = str(op.attributes["function_type"].value)
    if expected := _runtime_signature(name):
        return signature == expected
    return bool(_MATH_SIGNATURE.fullmatch(signature)) and hasattr(PROCESS, name)


def _runtime_signature(name: str) -> str | None:
    if name in PRINTERS:
        return f"({PRINTERS[name].mlir_arguments}) -> ()"
    return UTILITIES[name].signature if name in UTILITIES else None
