"""The memref.global ops that hold tensor constants."""

from insitu.program.types import BufferType
from insitu.rewriting.builder import Builder
from insitu.support.bindings import IrAttribute, IrOperation


class Globals:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._tables: dict[IrOperation, _Table] = {}

    def constant(self, module: IrOperation, value: IrAttribute, type_: BufferType) -> IrAttribute:
        """A reference to a global of `module` that holds `value`. The data is never looked at."""
        b = self._builder
        if module not in self._tables:
            self._tables[module] = _Table(module)
        table = self._tables[module]
        if (value, type_) not in table.constants:
            shape = "x".join(map(str, type_.shape or ()))
            element = "".join(letter for letter in str(type_.element) if letter.isalnum())
            name = table.unused_name(f"__constant_{shape}x{element}")
            attributes = {
                "sym_name": b.ir.StringAttr.get(name),
                "sym_visibility": b.ir.StringAttr.get("private"),
                "type": b.ir.TypeAttr.get(b.memref_type(type_)),
                "initial_value": value,
                "constant": b.ir.UnitAttr.get(),
            }
            if b.options.buffer_alignment:
                attributes["alignment"] = b.integer(b.options.buffer_alignment)
            outer, b.ip = b.ip, b.ir.InsertionPoint.at_block_begin(table.body)
            b.create("memref.global", attributes=attributes)
            b.ip = outer
            table.constants[value, type_] = b.ir.FlatSymbolRefAttr.get(name)
        return table.constants[value, type_]


class _Table:
    def __init__(self, module: IrOperation) -> None:
        self.body = module.regions[0].blocks[0]
        self.constants: dict[tuple[IrAttribute, BufferType], IrAttribute] = {}
        named = (op.attributes for op in self.body.operations)
        self._taken = {found["sym_name"].value for found in named if "sym_name" in found}
        self._counts: dict[str, int] = {}

    def unused_name(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            count = self._counts[stem] = self._counts.get(stem, -1) + 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name
