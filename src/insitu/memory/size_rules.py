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
from insitu.program.indices import Index, split
from insitu.program.lengths import Dim, sized_like
from insitu.program.models import traits_of
from insitu.program.nodes import HIDDEN, Flow, Function, Op, Origin, Value
from insitu.program.ranges import (
    ANY,
    Range,
    anything,
    applied,
    counter,
    either,
    exactly,
    remade,
    trip_count,
    up_to,
)
from insitu.program.scalar_ops import meaning_of, width_of
from insitu.program.size_terms import DimOf, ElementOf, Product, Sum, Term, Told
from insitu.program.traits import Scalar
from insitu.program.types import Shape, extents
from insitu.program.views import Memref, Slice
from insitu.support.bindings import IrOperation, IrValue, bindings_of
from insitu.support.editing import entry_of, is_memref, producer_of, terminator_of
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


class TripCount(NamedTuple):
    loop: Op
    counter: int


Subject: TypeAlias = int | Integer | Dim | MemrefDim | Element | TripCount
ResultShapes: TypeAlias = Callable[[Function], Mapping[int, tuple[Size, ...]]]


class Rule(NamedTuple):
    """How the range of one subject follows from those of others."""

    sources: Sequence[Subject]
    compute: Callable[..., Range]  # from the range of each source
    is_sum: bool = False  # It only adds up its sources.
    trips: TripCount | None = None  # of the loop that carries it, from its first source on

    @property
    def is_phi(self) -> bool:
        return self.compute is either


def _given(value: Range) -> Rule:
    return Rule((), lambda: value)


def _one_of(*sources: Subject) -> Rule:
    return Rule(sources, either, is_sum=len(sources) == 1) if sources else UNKNOWN


def _folded(function: Callable[..., Size], sources: Sequence[Subject]) -> Rule:
    fold = partial(reduce, partial(applied, function))
    return Rule(sources, lambda *ranges: fold(ranges), is_sum=function is integers.add)


def subject_of(mixed: IrValue | int) -> Subject:
    return mixed if isinstance(mixed, int) else Integer(mixed)


def countings(loop: IrOperation) -> list[tuple[IrValue | int, ...]]:
    """The lower bound, the upper bound and the step of each counter, if they are known."""
    bounds = traits_of(loop.name).bounds
    return list(zip(*bounds(loop), strict=True)) if bounds else []


def _counting_of(argument: IrValue) -> tuple[IrValue | int, ...] | None:
    loop = argument.owner.owner.operation
    number, found = bindings_of(loop).BlockArgument(argument).arg_number, countings(loop)
    return found[number] if number < len(found) and argument.owner == entry_of(loop) else None


def _of_while_counter(argument: IrValue) -> Rule | None:
    """For a number that each trip adds to, and that gets into the body only below a limit.

    %goes_on = arith.cmpi slt, %i, %n
    scf.condition(%goes_on) %i
    """
    regions = [list(region.blocks) for region in argument.owner.owner.operation.regions]
    if [*map(len, regions)] != [1, 1] or argument.owner != regions[1][0]:
        return None
    (head,), (body,) = regions
    end, back = terminator_of(head), terminator_of(body)
    test = producer_of(end.operands[0]) if end and traits_of(end.name).goes_on_if else None
    predicate_of = traits_of(test.name).predicate if test else None
    if not (test and predicate_of) or predicate_of(test) not in ("slt", "sle", "sgt", "sge"):
        return None
    side, equality = predicate_of(test)[1], predicate_of(test)[2]
    number, limit = list(test.operands)[:: 1 if side == "l" else -1]
    passed = end.operands[1 + bindings_of(argument).BlockArgument(argument).arg_number]
    following = dict(zip(head.arguments, back.operands, strict=False)).get(number)
    step = producer_of(following) if number == passed and following is not None else None
    if step is None or traits_of(step.name).computes is not Scalar.SUM:
        return None
    return Rule([Integer(number), Integer(limit)], up_to if equality == "e" else counter)


def _of_phi(op: Op | None, sources: Sequence[Subject], *, is_result: bool) -> Rule:
    """`op` is the one that gives the phi, or whose block takes it."""
    if op is not None and len(sources) == 2:
        if is_result and op.model.traits.chooses:
            return Rule(
                [Integer(op.anchor.operands[0]), *sources], partial(applied, integers.select)
            )
        is_carried = not is_result and op.flow is Flow.LOOP and len(op.regions[0]) == 1
        if is_carried and len(countings(op.anchor)) == 1:
            return Rule(sources, either, trips=TripCount(op, 0))
    return _one_of(*sources)


UNKNOWN = _given(ANY)


class Rules:
    def __init__(self, function: Function, result_shapes: ResultShapes) -> None:
        self._function, self._result_shapes = function, result_shapes

    def of(self, subject: Subject) -> Rule:
        if isinstance(subject, int):
            return _given(exactly(subject))
        if isinstance(subject, Integer):
            return self._of_integer(subject.ir)
        if isinstance(subject, TripCount):
            return Rule(
                [*map(subject_of, countings(subject.loop.anchor)[subject.counter])], trip_count
            )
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
    def _phis(self) -> dict[IrValue, tuple[Op | None, list[IrValue]]]:
        """Each block argument or result that edges lead to: its op, and what they pass to it."""
        phis: dict[IrValue, tuple[Op | None, list[IrValue]]] = {}
        for op in self._function.ops:
            owner = op if op.regions or op.results else op.block.parent
            for edge in op.edges:
                passed = op.inputs[edge.span.start : edge.span.stop] if edge.span else []
                for block in edge.destinations if passed else ():
                    ends = block.ir.arguments if block else owner.anchor.results if owner else ()
                    for phi, value in zip(list(ends)[::-1], passed[::-1], strict=False):
                        phis.setdefault(phi, (owner, []))[1].append(value)
        return phis

    @cached_property
    def _knows_all_edges(self) -> bool:
        """An op with no model may pass integers to a phi along an edge that nobody sees."""
        ops = self._function.ops
        lasts = (block for op in ops if op.edges for region in op.regions for block in region)
        return all(
            block.ops and block.ops[-1].edges and block.ops[-1].anchor == terminator_of(block.ir)
            for block in (*self._function.blocks, *lasts)
            if block.successors or block.parent is not None
        )

    def _of_passed(self, value: IrValue, subject: Callable[[IrValue], Subject]) -> Rule | None:
        """For a phi that is no tensor."""
        if value not in self._phis or not self._knows_all_edges:
            return None
        op, passed = self._phis[value]
        return _of_phi(op, [*map(subject, passed)], is_result=producer_of(value) is not None)

    def _argument_number(self, value: IrValue) -> int | None:
        function = self._function
        if producer_of(value) is None and function.name and value.owner == function.blocks[0].ir:
            return int(bindings_of(value).BlockArgument(value).arg_number)
        return None

    def _dim_of(self, shaped: IrValue, dim: int) -> Subject:
        if is_memref(shaped.type) or shaped not in self._tensors:
            return MemrefDim(shaped, dim)
        return Dim(self._tensors[shaped], dim)

    def _subject_of(self, term: Term) -> Subject | None:
        if isinstance(term, DimOf):
            return self._dim_of(*term)
        if not isinstance(term, ElementOf):
            return subject_of(term)
        tensor = self._tensors.get(term.tensor)
        position = constant_of(term.position, bindings_of(term.tensor))
        return None if tensor is None or position is None else Element(tensor, position)

    def _as_told(self, tell: Told | None, op: IrOperation, number: int) -> Rule | None:
        """What the op's dialect says of a size or an element of its result."""
        told = tell(op, number) if tell else None
        if told is None:
            return None
        terms = told.terms if isinstance(told, Sum | Product) else [told]
        sources = [each for each in map(self._subject_of, terms) if each is not None]
        if len(sources) < len(terms):
            return None
        return _folded(integers.multiply if isinstance(told, Product) else integers.add, sources)

    def _of_integer(self, value: IrValue) -> Rule:
        ir, op, width = bindings_of(value), producer_of(value), width_of(value.type)
        if width is None:
            return UNKNOWN
        if (constant := constant_of(value, ir)) is not None:
            return _one_of(signed(constant, width))
        if (number := self._argument_number(value)) is not None:
            return _given(exactly(formula_of(Input(number, None), width)))
        if op is None and (counting := _counting_of(value)):
            return Rule([*map(subject_of, counting[:2])], counter)
        if op is None and (rule := _of_while_counter(value)):
            return rule
        if op is not None and traits_of(op.name).computes is Scalar.SIZE:
            dim = constant_of(op.operands[1], ir)
            return UNKNOWN if dim is None or dim < 0 else _one_of(self._dim_of(op.operands[0], dim))
        if op is not None and (rule := self._as_told(traits_of(op.name).result_element, op, 0)):
            return rule
        if op is not None and (meaning := meaning_of(op)):
            is_sum = width == 64 and traits_of(op.name).computes is Scalar.SUM
            return Rule([*map(Integer, op.operands)], meaning, is_sum)
        if op is not None and (rule := self._of_returned(op, value)):
            return rule
        return self._of_passed(value, Integer) or _given(anything(width))

    @cached_property
    def _calls(self) -> dict[IrOperation, Op]:
        return {call.anchor: call for call in self._function.calls}

    def _of_returned(self, op: IrOperation, integer: IrValue) -> Rule | None:
        call = self._calls.get(op)
        if call is None or (callee := self._function.callee(call)) is None:
            return None
        told = self._result_shapes(callee).get(bindings_of(op).OpResult(integer).result_number)
        return self.at_call(call, told[0]) if told else None

    def _of_element(self, tensor: Value, position: int) -> Rule:
        op, shape, width = tensor.op, tensor.type.shape, width_of(tensor.type.plain.element)
        if op is None or shape is None or len(shape) > 1 or width is None or position < 0:
            return UNKNOWN
        if op.ir is not None and (
            rule := self._as_told(op.model.traits.result_element, op.ir, position)
        ):
            return rule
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
        if op is None or memref in self._phis:
            return self._of_passed(memref, partial(MemrefDim, number=dim)) or UNKNOWN
        return self._as_told(traits_of(op.name).result_size, op, dim) or UNKNOWN

    def _of_tensor(self, tensor: Value, dim: int) -> Rule:
        shape, view, op = tensor.type.shape, tensor.view, tensor.op
        if shape is not None and dim >= len(shape):
            return UNKNOWN
        if shape is not None and (static := shape[dim]) is not None:
            return _one_of(static)
        if tensor.origin is Origin.ARGUMENT and shape is not None:
            return _given(exactly(formula_of(Input(tensor.index, dim))))
        if tensor.origin is Origin.PHI and not tensor.read_only:
            sources = [Dim(operand.value, dim) for operand in tensor.incoming]
            return _of_phi(op or tensor.block.parent, sources, is_result=op is not None)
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
        if tensor.origin is Origin.RETURNED:
            callee = self._function.callee(op)
            sizes = self._result_shapes(callee).get(tensor.index) if callee else None
            return self.at_call(op, sizes[dim]) if sizes and dim < len(sizes) else UNKNOWN
        is_ranked = tensor.type.shape is not None
        return self._as_told(op.model.traits.result_size, op.anchor, dim) if is_ranked else None

    def _of_slice(self, tensor: Value, view: Slice, dim: int) -> Rule:
        span = view.box[view.dims[dim]]
        size = _of_index(span.size)
        if span.may_overlap or tensor.source is None:
            return size

        def within(whole: Range, *ranges: Range) -> Range:
            found = size.compute(*ranges)
            if found.exact is not None or not whole.is_bounded:
                return found
            return Range(found.low, applied(integers.minimum, found, whole).high)

        return Rule([Dim(tensor.source.value, view.dims[dim]), *size.sources], within)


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
