"""Builds the ops on tensors that fitting adds, and erases those that it leaves unused."""

from collections.abc import Iterable, Mapping, Sequence

from insitu.fitting.survey import is_needed
from insitu.program.nodes import HIDDEN, Op, Operand, Splat
from insitu.support.bindings import IrAttribute, IrOperation, IrType, IrValue
from insitu.support.op_builder import Mixed, OpBuilder


class Builder(OpBuilder):
    """Builds ops on tensors, just before one of the input's ops."""

    def __init__(self, anchor: IrOperation) -> None:
        super().__init__(anchor.context, None, anchor.location)
        self.ip = self.ir.InsertionPoint(anchor)
        self.load_dialects("arith", "linalg", "scf", "tensor")

    def integers(self, numbers: Sequence[int], changed: Mapping[int, int] = {}) -> IrAttribute:
        listed = tuple(changed.get(position, n) for position, n in enumerate(numbers))
        return self.attribute("DenseI64ArrayAttr", listed)

    def resized(self, type_: IrType, dim: int, size: int) -> IrType:
        shape = [size if position == dim else n for position, n in enumerate(type_.shape)]
        return self.ir.RankedTensorType.get(shape, type_.element_type, loc=self.loc)

    def clone(
        self, op: IrOperation, inputs: Sequence[IrValue], types: Sequence[IrType] = ()
    ) -> IrOperation:
        """A copy of the op with other operands and result types. Its location stays."""
        made = op.clone(self.ip).operation
        for number, value in enumerate(inputs):
            made.operands[number] = value
        for result, type_ in zip(made.results, types, strict=False):
            result.set_type(type_)
        return made

    def blank(self, type_: IrType, splat: Splat | None = None) -> IrValue:
        """An empty tensor, or a filled one."""
        empty = self.value("tensor.empty", type_)
        if splat is None:
            return empty
        scalar = self.constant(splat.attribute) if splat.scalar is None else splat.scalar
        return self.move_elements("linalg.fill", scalar, empty).result

    def strip_of(self, tensor: IrValue, dim: int, start: Mixed, length: int) -> IrValue:
        if length == tensor.type.shape[dim]:
            return tensor
        type_ = self.resized(tensor.type, dim, length)
        return self._slice("tensor.extract_slice", [tensor], type_, type_, dim, start)

    def with_strip(self, tensor: IrValue, strip: IrValue, dim: int, start: Mixed) -> IrValue:
        return self._slice(
            "tensor.insert_slice", [strip, tensor], tensor.type, strip.type, dim, start
        )

    def _slice(
        self,
        name: str,
        tensors: list[IrValue],
        result: IrType,
        strip: IrType,
        dim: int,
        start: Mixed,
    ) -> IrValue:
        dynamic = [] if isinstance(start, int) else [start]
        offset = self.ir.ShapedType.get_dynamic_stride_or_offset() if dynamic else start
        window = {
            "operandSegmentSizes": self.segments(*[1] * len(tensors), len(dynamic), 0, 0),
            "static_offsets": self.integers([0] * strip.rank, {dim: offset}),
            "static_sizes": self.integers(strip.shape),
            "static_strides": self.integers([1] * strip.rank),
        }
        return self.value(name, result, *tensors, *dynamic, **window)

    def shift(self, index: IrOperation, offset: Mixed) -> None:
        """Adds an offset to a `linalg.index`, for all its users."""
        outer, self.ip = self.ip, self.ir.InsertionPoint(index)
        unshifted = self.clone(index, ()).result
        shifted = self.value("arith.addi", self.index_type, unshifted, self.index(offset))
        index.result.replace_all_uses_with(shifted)
        self.ip = outer
        index.erase()


def erase_unused(ops: Iterable[Op]) -> None:
    """Erases those of the ops whose results nothing needs. They must be pure, and of one block.

    A user that only takes its shape from such a result gets a `tensor.empty` instead.
    """
    erased: set[Op] = set()
    for op in sorted(ops, key=lambda op: -op.start):
        uses = (use for result in op.results for use in result.uses if use.op not in erased)
        # A user in an inner block may have been erased with the changes to that block.
        named = [use for use in uses if use.op.block is op.block and _only_gives_shape(use)]
        count = sum(1 for result in op.anchor.results for _ in result.uses)
        if count and (count > len(named) or op.model.traits.pure):
            continue
        for use in named:
            use.op.anchor.operands[use.index] = Builder(use.op.anchor).blank(use.value.type.ir)
        op.anchor.erase()
        erased.add(op)


def _only_gives_shape(use: Operand) -> bool:
    """Whether it is an output that is overwritten, and that no change has replaced."""
    if use.index == HIDDEN or is_needed(use) or not use.value.type.is_static:
        return False
    return bool(use.op.anchor.operands[use.index] == use.value.ir)
