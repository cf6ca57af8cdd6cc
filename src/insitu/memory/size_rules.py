"""What each size and each integer of a function follows from, one step back.

    %p = tensor.pad %t low[1] high[%n]    // its size follows from that of %t, from 1 and from %n

Invariant: a rule holds on every path and trip that makes its subject. With no rule, it may be
anything.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial, reduce
from typing import NamedTuple, TypeAlias

from insitu.program import integers
from insitu.program.formula_nodes import Input, Size, formula_of, in_order, inputs_of, signed
from insitu.program.index_ops import constant_of
from insitu.program.indices import MAX_INDEX, Index, split
from insitu.program.lengths import Dim, sized_like
from insitu.program.models import traits_of
from insitu.program.nodes import HIDDEN, Function, Op, Origin, Value
from insitu.program.ranges import ANY, Range, applied, counter, either, exactly, remade
from insitu.program.scalar_ops import meaning_of, width_of
from insitu.program.side_effects import Role
from insitu.program.traits import Scalar, Shows
from insitu.program.types import Shape, extents, mixed_lists, static_lists
from insitu.program.views import Collapse, Memref, Reshape, Slice
from insitu.read.index_reader import kept_dims
from insitu.support.bindings import IrOperation, IrValue, bindings_of, items
from insitu.support.editing import is_memref, producer_of
from insitu.support.limits import SEARCH, give_up


class Integer(NamedTuple):
    ir: IrValue


class MemrefDim(NamedTuple):
    ir: IrValue
    number: int


class Element(NamedTuple):
    """Of a tensor of one dimension, such as a list of sizes."""

    tensor: Value
    position: int
    is_element: bool = True  # keeps it apart from a `Dim`, since tuples compare by their items


Subject: TypeAlias = int | Integer | Dim | MemrefDim | Element
ResultShapes: TypeAlias = Callable[[Function], Mapping[int, tuple[Size, ...]]]


class Rule(NamedTuple):
    sources: Sequence[Subject]
    compute: Callable[..., Range]  # from the range of each source


def _given(value: Range) -> Rule:
    return Rule((), lambda: value)


def _one_of(*sources: Subject) -> Rule:
    return Rule(sources, either)


def _folded(function: Callable[..., Size], sources: Sequence[Subject]) -> Rule:
    return Rule(sources, lambda *ranges: reduce(partial(applied, function), ranges))


def subject_of(mixed: IrValue | int) -> Subject:
    return mixed if isinstance(mixed, int) else Integer(mixed)


UNKNOWN = _given(ANY)


class Rules:
    def __init__(self, function: Function, result_shapes: ResultShapes) -> None:
        self._function, self._result_shapes = function, result_shapes

    def of(self, subject: Subject) -> Rule:
        if isinstance(subject, int):
            return _given(exactly(subject))
        if isinstance(subject, Integer):
            return self._of_integer(subject.ir)
        if isinstance(subject, Element):
            return self._of_element(subject.tensor, subject.position)
        if isinstance(subject, MemrefDim):
            return self._of_memref(*subject)
        return self._of_tensor(*subject)

    def at_call(self, call: Op, size: Size) -> Rule:
        """What a formula of the callee's arguments comes to."""
        nodes = list(in_order([size]))
        if len(nodes) > SEARCH.formula_nodes:
            give_up("formula_nodes")
            return UNKNOWN
        inputs, operands = inputs_of([size]), call.inputs
        sources = [
            Integer(operands[n]) if dim is None else self._dim_of(operands[n], dim)
            for n, dim in inputs
        ]

        def compute(*ranges: Range) -> Range:
            given, found = dict(zip(inputs, ranges, strict=True)), dict[Size, Range]()
            for each in nodes:
                parts = [found.get(operand) or exactly(operand) for operand in each.operands]
                found[each] = remade(each, *parts) if parts else given[each.input]
            return found.get(size) or exactly(size)

        return Rule(sources, compute)

    def made_as(self, tensor: Value) -> Value:
        """The result that a new tensor is made for, or else `tensor` itself."""
        return self._results.get(tensor, tensor) if tensor.ir is None else tensor

    @cached_property
    def _results(self) -> dict[Value, Value]:
        made = ((value.source, value) for value in self._function.values if value.view is None)
        return {source.value: value for source, value in made if source and source.index == HIDDEN}

    @cached_property
    def _tensors(self) -> dict[IrValue, Value]:
        return {value.ir: value for value in self._function.values if value.ir is not None}

    @cached_property
    def _arrivals(self) -> dict[IrValue, list[IrValue]]:
        """What the edges pass to each block argument or result, tensor or not."""
        arrivals: dict[IrValue, list[IrValue]] = {}
        for op in self._function.ops:
            owner = op if op.regions or op.results else op.block.parent
            for edge in op.edges:
                passed = op.inputs[edge.span.start : edge.span.stop]
                for block in edge.destinations if passed else ():
                    phis = block.ir.arguments if block else owner.anchor.results if owner else ()
                    for phi, value in zip(list(phis)[::-1], passed[::-1], strict=False):
                        arrivals.setdefault(phi, []).append(value)
        return arrivals

    def _argument_number(self, value: IrValue) -> int | None:
        function = self._function
        if producer_of(value) is None and function.name and value.owner == function.blocks[0].ir:
            return int(bindings_of(value).BlockArgument(value).arg_number)
        return None

    def _dim_of(self, shaped: IrValue, dim: int) -> Subject:
        if is_memref(shaped.type) or shaped not in self._tensors:
            return MemrefDim(shaped, dim)
        return Dim(self._tensors[shaped], dim)

    def _of_integer(self, value: IrValue) -> Rule:
        ir, op, width = bindings_of(value), producer_of(value), width_of(value.type)
        if width is None:
            return UNKNOWN
        if (constant := constant_of(value, ir)) is not None:
            return _one_of(signed(constant, width))
        if (number := self._argument_number(value)) is not None:
            return _given(exactly(formula_of(Input(number, None), width)))
        if op is None and (bounds := traits_of(value.owner.owner.operation.name).bounds):
            lowers, uppers, _ = bounds(value.owner.owner.operation) or ((), (), ())
            if (number := ir.BlockArgument(value).arg_number) < len(lowers):
                return Rule([subject_of(lowers[number]), subject_of(uppers[number])], counter)
        if op is not None and traits_of(op.name).computes is Scalar.SIZE:
            dim = constant_of(op.operands[1], ir)
            return UNKNOWN if dim is None or dim < 0 else _one_of(self._dim_of(op.operands[0], dim))
        if op is not None and op.name == "tensor.extract" and len(op.operands) <= 2:
            tensor, *indices = op.operands
            position = constant_of(indices[0], ir) if indices else 0
            if position is not None and tensor in self._tensors:
                return _one_of(Element(self._tensors[tensor], position))
        if op is not None and (meaning := meaning_of(op)):
            return Rule([*map(Integer, op.operands)], meaning)
        return _given(Range(-(1 << width - 1), (1 << width - 1) - 1))

    def _of_element(self, tensor: Value, position: int) -> Rule:
        op, shape, width = tensor.op, tensor.type.shape, width_of(tensor.type.plain.element)
        if op is None or shape is None or len(shape) > 1 or width is None or position < 0:
            return UNKNOWN
        if op.name == "tensor.from_elements" and position < op.arity:
            return _one_of(Integer(op.anchor.operands[position]))
        if op.name == "tensor.cast":
            return _one_of(Element(op.operands[0].value, position))
        if op.model.traits.constant:
            is_dense = isinstance(op.detail, bindings_of(op.anchor).DenseIntElementsAttr)
            if is_dense and position < len(op.detail) and width in (8, 16, 32, 64):
                return _one_of(signed(int(op.detail[position]), width))
        return UNKNOWN

    def _of_memref(self, memref: IrValue, dim: int) -> Rule:
        shape, op = _shape_of(memref), producer_of(memref)
        if shape is None or dim >= len(shape) or not is_memref(memref.type):
            return UNKNOWN
        if (static := shape[dim]) is not None:
            return _one_of(static)
        if (number := self._argument_number(memref)) is not None:
            return _given(exactly(formula_of(Input(number, dim))))
        if op is None:
            return UNKNOWN
        traits, nth = traits_of(op.name), shape[:dim].count(None)
        if op.name in ("memref.alloc", "memref.alloca"):
            return _one_of(Integer(op.operands[nth]))
        if traits.shows is Shows.BYTES:
            return _one_of(Integer(op.operands[2 + nth]))
        if traits.shows is Shows.SLICE or op.name == "memref.reinterpret_cast":
            lists = static_lists(op)
            sizes = mixed_lists(lists, op.operands[1:])[1]
            if lists[1].count(None) == shape.count(None):
                return _one_of(subject_of(sizes[kept_dims(lists[1], shape)[dim]]))
        if op.name in _SAME_SIZES or traits.side_effects.role is Role.EXPOSE:
            return _one_of(self._dim_of(op.operands[0], dim))
        return self._of_regrouping(op, dim)

    def _of_regrouping(self, op: IrOperation, dim: int) -> Rule:
        if op.name in ("tensor.expand_shape", "memref.expand_shape"):
            (sizes,) = mixed_lists(static_lists(op, ["static_output_shape"]), op.operands[1:])
            return _one_of(subject_of(sizes[dim]))
        if op.name in ("tensor.collapse_shape", "memref.collapse_shape"):
            group = items(op.attributes["reassociation"][dim])
            parts = [self._dim_of(op.operands[0], each.value) for each in group]
            return _folded(integers.multiply, parts)
        return UNKNOWN

    def _of_tensor(self, tensor: Value, dim: int) -> Rule:
        shape, view, op = tensor.type.shape, tensor.view, tensor.op
        if shape is not None and dim >= len(shape):
            return UNKNOWN
        if shape is not None and (static := shape[dim]) is not None:
            return _one_of(static)
        if tensor.origin is Origin.ARGUMENT and shape is not None:
            return _given(exactly(formula_of(Input(tensor.index, dim))))
        if tensor.origin is Origin.PHI:
            return _one_of(*[Dim(operand.value, dim) for operand in tensor.incoming])
        if isinstance(view, Slice):
            return self._of_slice(tensor, view, dim)
        if isinstance(view, Memref):
            return UNKNOWN if view.ir is None else _one_of(MemrefDim(view.ir, dim))
        if tensor.sizes and shape is not None:
            return _one_of(Integer(tensor.sizes[shape[:dim].count(None)]))
        if op is not None and op.ir is not None and (rule := self._of_result(op, tensor, dim)):
            return rule
        if tensor.extents is not None:
            return _of_index(tensor.extents[dim])
        if (source := sized_like(tensor)) is not None:
            return _one_of(Dim(source, dim))
        if view is None and tensor.source and tensor.source.value.extents is not None:
            return _of_index(tensor.source.value.extents[dim])
        if tensor.ir is None and view is None and tensor.source:
            return _one_of(Dim(tensor.source.value, dim))
        made = self.made_as(tensor)
        return UNKNOWN if made is tensor else _one_of(Dim(made, dim))

    def _of_result(self, op: Op, tensor: Value, dim: int) -> Rule | None:
        ir_op, name = op.anchor, op.name
        if tensor.origin is Origin.RETURNED:
            callee = self._function.callee(op)
            sizes = self._result_shapes(callee).get(tensor.index) if callee else None
            return self.at_call(op, sizes[dim]) if sizes and dim < len(sizes) else UNKNOWN
        if isinstance(tensor.view, Collapse) or name == "tensor.expand_shape":
            return self._of_regrouping(ir_op, dim)
        if isinstance(tensor.view, Reshape):
            return _one_of(Element(op.operands[1].value, dim))
        if name == "tensor.pad":
            widths = mixed_lists(static_lists(ir_op, ("static_low", "static_high")), op.inputs[1:])
            added = [subject_of(each[dim]) for each in widths]
            return _folded(integers.add, [Dim(op.operands[0].value, dim), *added])
        if name == "tensor.concat":
            parts = [Dim(each.value, dim) for each in op.operands if each.index != HIDDEN]
            is_joined = dim == ir_op.attributes["dim"].value
            return _folded(integers.add, parts if is_joined else parts[:1])
        if name == "tensor.gather":
            source, indices = (each.value for each in op.operands[:2])
            batch, rank = len(indices.type.shape or ()) - 1, len(source.type.shape or ())
            is_full = len(tensor.type.shape or ()) == batch + rank
            dropped = () if is_full else items(ir_op.attributes["gather_dims"])
            dims = [Dim(indices, n) for n in range(batch)]
            return _one_of((dims + [Dim(source, n) for n in range(rank) if n not in dropped])[dim])
        return None

    def _of_slice(self, tensor: Value, view: Slice, dim: int) -> Rule:
        span = view.box[view.dims[dim]]
        sources, compute = size = _of_index(span.size)
        if span.may_overlap or tensor.source is None:
            return size

        def within(whole: Range, *ranges: Range) -> Range:
            found = compute(*ranges)
            if found.exact is not None or whole.high == MAX_INDEX:
                return found
            return Range(found.low, applied(integers.minimum, found, whole).high)

        return Rule([Dim(tensor.source.value, view.dims[dim]), *sources], within)


_SAME_SIZES = (
    *("memref.cast", "memref.memory_space_cast", "memref.assume_alignment", "bufferization.clone"),
)


def _shape_of(memref: IrValue) -> Shape | None:
    return extents(memref.type.shape) if getattr(memref.type, "has_rank", False) else None


def _of_index(index: Index) -> Rule:
    terms, constant = split(index)

    def compute(*ranges: Range) -> Range:
        found = exactly(constant)
        for value, (_, scale) in zip(ranges, terms, strict=True):
            found = applied(integers.add, found, applied(integers.multiply, value, exactly(scale)))
        return found

    return Rule([Integer(symbol.ir) for symbol, _ in terms], compute)
