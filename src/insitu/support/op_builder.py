"""The one place that creates ops, for the rewrite, the passes and the runtime.

Ops are built by name, in generic form, so that any project's build of the bindings will do and no
dialect's Python module is imported. Each op is built exactly where and as it is asked for.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from insitu.support.bindings import (
    IrAttribute,
    IrBlock,
    IrLocation,
    IrOperation,
    IrType,
    IrValue,
    bindings_of,
)
from insitu.support.errors import lacking

Mixed = int | IrValue  # an index that is a constant in the op, or one of its operands
EQUAL, NOT_EQUAL, AT_MOST, UNSIGNED_LESS = 0, 1, 3, 6  # arith.cmpi eq, ne, sle and ult


class OpBuilder:
    """New ops go in at `ip`, with the location `loc`. If `ip` is False, they go in no block."""

    def __init__(self, context: Any, ip: Any = None, loc: IrLocation = None) -> None:
        self.ir = ir = bindings_of(context)
        self.ip = ip
        self.loc = loc
        self.index_type: IrType = ir.IndexType.get(context)
        self.bit_type: IrType = ir.IntegerType.get_signless(1, context)
        self.i64_type: IrType = ir.IntegerType.get_signless(64, context)
        self._context = context
        self._create = ir.Operation.create
        self._attributes: dict[Any, IrAttribute] = {}
        self._record: tuple[Any, list[IrOperation]] | None = None

    def create(
        self,
        name: str,
        operands: Sequence[IrValue] = (),
        types: Sequence[IrType] = (),
        attributes: dict[str, IrAttribute] | None = None,
        regions: int = 0,
        successors: Sequence[IrBlock] | None = None,
    ) -> IrOperation:
        op = self._create(name, types, operands, attributes, successors, regions, self.loc, self.ip)
        if self._record is not None and self._record[0] is self.ip:
            self._record[1].append(op)
        return op

    def value(self, name: str, type_: IrType, /, *operands: IrValue, **attributes: Any) -> IrValue:
        """Creates an op with one result, and gives that."""
        return self.create(name, operands, (type_,), attributes).result

    def convert(self, name: str, value: IrValue, type_: IrType) -> IrValue:
        """The value as that type, through the cast op `name` unless it has the type already."""
        return value if value.type == type_ else self.value(name, type_, value)

    def is_registered(self, name: str) -> bool:
        return bool(self._context.is_registered_operation(name))

    def load_dialects(self, *names: str) -> None:
        """An op can be built only once its dialect is loaded, and the input may not use it."""
        for name in names:
            try:
                self._context.get_dialect_descriptor(name)
            except ValueError:
                raise lacking(self._context, f"the dialect '{name}'") from None

    @contextmanager
    def recording(self) -> Iterator[list[IrOperation]]:
        """Lists the ops that the block builds at the current `ip`, without those nested in them."""
        self._record = (self.ip, [])
        yield self._record[1]
        self._record = None

    @contextmanager
    def inside(self, block: IrBlock) -> Iterator[None]:
        """Builds at the end of `block` until the `with` ends."""
        outer, self.ip = self.ip, self.ir.InsertionPoint(block)
        yield
        self.ip = outer

    def new_block(self, op: IrOperation, types: Sequence[IrType] = (), region: int = 0) -> IrBlock:
        return op.regions[region].blocks.append(*types, arg_locs=[self.loc] * len(types))

    def attribute(self, kind: str, *arguments: Any) -> IrAttribute:
        """`ir.<kind>.get(*arguments)`, which is slow enough to be worth remembering."""
        key = (kind, *arguments)
        made = self._attributes.get(key)
        if made is None:
            with self._context:
                made = self._attributes[key] = getattr(self.ir, kind).get(*arguments)
        return made

    def parsed(self, text: str) -> IrAttribute:
        """An attribute from its spelling."""
        if text not in self._attributes:
            self._attributes[text] = self.ir.Attribute.parse(text, self._context)
        return self._attributes[text]

    def segments(self, *sizes: int) -> IrAttribute:
        """An `operandSegmentSizes` attribute."""
        return self.attribute("DenseI32ArrayAttr", sizes)

    def integer(self, number: int, type_: IrType | None = None) -> IrAttribute:
        return self.attribute("IntegerAttr", type_ or self.i64_type, number)

    def constant(self, number: IrAttribute) -> IrValue:
        return self.value("arith.constant", number.type, value=number)

    def index(self, index: Mixed) -> IrValue:
        if not isinstance(index, int):
            return index
        number = self.integer(index, self.index_type)
        return self.value("arith.constant", self.index_type, value=number)

    def bit(self, is_set: bool) -> IrValue:
        return self.constant(self.attribute("BoolAttr", is_set))

    def compare(self, predicate: int, left: Mixed, right: Mixed) -> IrValue:
        operands = self.index(left), self.index(right)
        return self.value("arith.cmpi", self.bit_type, *operands, predicate=self.integer(predicate))

    def assert_any(self, tests: Sequence[IrValue], message: str) -> None:
        """Asserts at run time that at least one of the tests holds."""
        holds = reduce(lambda one, other: self.value("arith.ori", self.bit_type, one, other), tests)
        self.create("cf.assert", [holds], attributes={"msg": self.attribute("StringAttr", message)})

    def sizes(self, memref: IrValue, shape: Sequence[int | None]) -> list[Mixed]:
        """The sizes in `shape`, with a `memref.dim` for each that is None."""
        ask = partial(self.value, "memref.dim", self.index_type, memref)
        return [ask(self.index(dim)) if size is None else size for dim, size in enumerate(shape)]

    def load(self, memref: IrValue, indices: Sequence[Mixed]) -> IrValue:
        operands = memref, *map(self.index, indices)
        return self.value("memref.load", memref.type.element_type, *operands)

    def store(self, scalar: IrValue, memref: IrValue, indices: Sequence[Mixed]) -> None:
        self.create("memref.store", [scalar, memref, *map(self.index, indices)])

    def move_elements(
        self,
        name: str,
        source: IrValue,
        target: IrValue,
        attributes: dict[str, IrAttribute] | None = None,
    ) -> IrOperation:
        """A linalg.fill or linalg.copy, whose body just yields the source's element."""
        attributes = {**(attributes or {}), "operandSegmentSizes": self.segments(1, 1)}
        results = [target.type] if isinstance(target.type, self.ir.RankedTensorType) else []
        op = self.create(name, (source, target), results, attributes, regions=1)
        body = self.new_block(op, [target.type.element_type] * 2)
        with self.inside(body):
            self.create("linalg.yield", [body.arguments[0]])
        return op

    def enter(self, op: IrOperation, types: Sequence[IrType] = ()) -> IrBlock:
        """Gives an scf op a body that yields nothing, and builds in there from now on."""
        body = self.new_block(op, types)
        with self.inside(body):
            end = self.create("scf.yield")
        self.ip = self.ir.InsertionPoint(end)
        return body

    @contextmanager
    def loops(self, sizes: Sequence[Mixed]) -> Iterator[list[IrValue]]:
        """Builds inside a nest of loops from zero to each size, and gives their counters."""
        outer, counters = self.ip, []
        bounds = [self.index(0), self.index(1), *map(self.index, sizes)] if sizes else []
        for size in bounds[2:]:
            loop = self.create("scf.for", [bounds[0], size, bounds[1]], regions=1)
            counters.append(self.enter(loop, [self.index_type]).arguments[0])
        yield counters
        self.ip = outer

    def fold(self, size: Mixed, first: IrValue, step: Callable[..., IrValue]) -> IrValue:
        """A loop from zero to `size` that carries a value. `step(counter, value)` is the next."""
        bounds = map(self.index, (0, size, 1))
        loop = self.create("scf.for", [*bounds, first], [first.type], regions=1)
        body = self.new_block(loop, [self.index_type, first.type])
        with self.inside(body):
            self.create("scf.yield", [step(*body.arguments)])
        return loop.result

    def branch(
        self, condition: IrValue, types: Sequence[IrType], *arms: Callable[[], Sequence[IrValue]]
    ) -> list[IrValue]:
        """An scf.if. Each arm builds its code and gives what it yields."""
        op = self.create("scf.if", [condition], types, regions=2)
        for region, arm in enumerate(arms):
            with self.inside(self.new_block(op, region=region)):
                self.create("scf.yield", arm())
        return list(op.results)


def before(anchor: IrOperation) -> OpBuilder:
    """A builder whose ops go in just before `anchor`, and take its location."""
    return OpBuilder(anchor.context, bindings_of(anchor).InsertionPoint(anchor), anchor.location)
