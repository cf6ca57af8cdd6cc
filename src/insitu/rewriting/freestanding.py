"""Keeps MLIR's lowerings from calling a library, in a module with out params and a workspace.

A `memref.copy` with strides would call `memrefCopy`, so it becomes a `linalg.copy`.

A `cf.assert` calls `puts` and `abort`, which MLIR declares only where the module has none. So the
module gets its own, which trap. The assertions stay, with their messages, for `insitu run` and for
back ends that lower them otherwise.

Invariant: those two are internal to the object file, and neither replaces a symbol of the input's.
"""

from collections.abc import Iterable

from insitu.program.nodes import Function
from insitu.rewriting.builder import Builder
from insitu.rewriting.globals import Globals
from insitu.support.bindings import IrOperation, can_load
from insitu.support.copy_ops import build_copy, is_memcpy
from insitu.support.editing import all_ops, entry_of
from insitu.support.op_builder import before

# The parameters of each, as MLIR's lowering calls it, and the ops of its body.
_STAND_INS = {
    "puts": (["!llvm.ptr"], ["llvm.return"]),
    "abort": ([], ["llvm.intr.trap", "llvm.unreachable"]),
}


def make_freestanding(functions: Iterable[Function], b: Builder, globals_: Globals) -> None:
    """Must run once the bodies are rewritten, since rewriting adds assertions too."""
    # With a copy hook, a memref.copy may be what the user has asked for.
    keeps_copies = bool(b.options.hooks and b.options.hooks.copy)
    asserting: dict[IrOperation, None] = {}  # the modules, in order
    for function in (each for each in functions if each.ir is not each.module):
        for op in all_ops(function.ir, ("cf.assert", "memref.copy")):
            if op.name == "cf.assert":
                asserting[function.module] = None
            elif not (keeps_copies or is_memcpy(*op.operands)):
                build_copy(before(op), "linalg.copy", *op.operands)
                op.erase()
    if b.options.print_assertions:
        return
    for module in asserting:
        # The lowering for a `gpu.module` calls neither.
        if module is not None and module.name == "builtin.module" and can_load(module, "llvm"):
            for name in _STAND_INS:
                if globals_.unused_name(module, name) == name:
                    _define(name, module, b)


def _define(name: str, module: IrOperation, b: Builder) -> None:
    ir, (parameters, body) = b.ir, _STAND_INS[name]
    type_ = ir.Type.parse(f"!llvm.func<void ({', '.join(parameters)})>")
    attributes = {
        "sym_name": ir.StringAttr.get(name),
        "function_type": ir.TypeAttr.get(type_),
        "linkage": b.parsed("#llvm.linkage<internal>"),
    }
    b.ip, b.loc = ir.InsertionPoint(entry_of(module)), module.location
    function = b.create("llvm.func", attributes=attributes, regions=1)
    with b.inside(b.new_block(function, [*map(ir.Type.parse, parameters)])):
        for op_name in body:
            b.create(op_name)
