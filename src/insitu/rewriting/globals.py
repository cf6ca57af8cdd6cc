"""The memref.global ops that hold tensor constants, and the data of those that are folded."""

from collections import defaultdict
from collections.abc import Hashable

from insitu.plan.edits import Fold
from insitu.plan.result import Plan
from insitu.program.nodes import Op
from insitu.program.types import BufferType
from insitu.program.weights import laid_out, movable_data, read_data, rearranged
from insitu.rewriting.builder import Builder
from insitu.rewriting.view_ops import get_global, global_type
from insitu.support.bindings import IrAttribute, IrOperation, IrValue
from insitu.support.conventions import WORKSPACE
from insitu.support.editing import Marks
from insitu.support.errors import InsituError, Note, place_of


def folded_constants(plan: Plan) -> dict[Op, IrAttribute]:
    """The data that each folded op gives. Only one weight is being read at any time."""
    by_weight: defaultdict[IrAttribute, list[Fold]] = defaultdict(list)
    for planned in plan.functions.values():
        for fold in planned.edits.folds.values():
            by_weight[fold.recipe.constant.detail].append(fold)
    made: dict[Hashable, IrAttribute] = {}
    for weight, folds in by_weight.items():
        data = read_data(weight)
        assert data is not None
        for op, recipe in folds:
            if (key := recipe.key(op)) not in made:
                made[key] = rearranged(weight, data, recipe.steps, op.results[0].type.ir)
        del data
    return {op: made[recipe.key(op)] for folds in by_weight.values() for op, recipe in folds}


def global_data(b: Builder, value: IrAttribute, type_: BufferType) -> IrAttribute:
    """The initial value of a global that holds `value` as a buffer of this type."""
    flat = global_type(type_)
    if flat is type_:
        return value
    if (data := movable_data(value)) is None:
        message = "the data of this global cannot be read, so it cannot be given its layout"
        way_out = Note("give it dense data, or let the buffer_type hook keep it contiguous")
        raise InsituError(message, place_of(b.loc), [way_out])
    return laid_out(value, data, type_, b.ir.RankedTensorType.get(flat.shape, flat.element))


class Globals:
    """Adds globals to modules, under names that are not taken. Equal constants share one."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._tables: dict[IrOperation, _SymbolTable] = {}

    def _table(self, module: IrOperation) -> "_SymbolTable":
        if module not in self._tables:
            self._tables[module] = _SymbolTable(module)
        return self._tables[module]

    def unused_name(self, module: IrOperation, stem: str) -> str:
        return self._table(module).unused_name(stem)

    def workspace(
        self, module: IrOperation, stem: str, type_: BufferType, alignment: int
    ) -> IrValue:
        """The memref of a new global with no contents."""
        b, name = self._builder, self.unused_name(module, stem)
        marks = {"initial_value": b.ir.UnitAttr.get(), "alignment": b.integer(alignment)}
        self._declare(module, name, type_, marks | {WORKSPACE: b.integer(alignment)})
        return get_global(b, name, type_)

    def _declare(self, module: IrOperation, name: str, type_: BufferType, marks: Marks) -> None:
        b = self._builder
        attributes = {
            "sym_name": b.ir.StringAttr.get(name),
            "sym_visibility": b.ir.StringAttr.get("private"),
            "type": b.ir.TypeAttr.get(b.memref_type(type_)),
        }
        outer, b.ip = b.ip, b.ir.InsertionPoint.at_block_begin(self._table(module).body)
        b.create("memref.global", attributes=attributes | marks)
        b.ip = outer

    def constant(self, module: IrOperation, value: IrAttribute, type_: BufferType) -> IrAttribute:
        """The symbol of a global that holds `value`. Its data is read only to give it a layout."""
        b, table = self._builder, self._table(module)
        if (value, type_) not in table.constants:
            shape = "x".join(map(str, type_.shape or ()))
            element = "".join(letter for letter in str(type_.element) if letter.isalnum())
            name = table.unused_name(f"__constant_{shape}x{element}")
            marks = {"initial_value": global_data(b, value, type_), "constant": b.ir.UnitAttr.get()}
            if b.options.buffer_alignment:
                marks["alignment"] = b.integer(b.options.buffer_alignment)
            self._declare(module, name, global_type(type_), marks)
            table.constants[value, type_] = b.ir.FlatSymbolRefAttr.get(name)
        return table.constants[value, type_]


class _SymbolTable:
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
