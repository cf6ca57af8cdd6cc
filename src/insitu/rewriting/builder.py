"""Builds ops on memrefs at one point of a module."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import combinations
from math import gcd
from typing import Any

from insitu.program.indices import Index, Symbol, split, wrap
from insitu.program.types import DYNAMIC, BufferType, Extent
from insitu.support.bindings import IrAttribute, IrBlock, IrLocation, IrOperation, IrType, IrValue
from insitu.support.hooks import Hooks
from insitu.support.options import Options

Mixed = int | IrValue  # an index that is a constant in the op, or one of its operands
EQUAL, NOT_EQUAL, AT_MOST, UNSIGNED_LESS = 0, 1, 3, 6  # arith.cmpi eq, ne, sle and ult


def spelled(extents: Sequence[Extent]) -> list[int]:
    return [DYNAMIC if extent is None else extent for extent in extents]


class Builder:
    """New ops go in at `ip`, with the location `loc`."""

    def __init__(self, ir: Any, options: Options) -> None:
        self.ir = ir
        self.options = options
        self.ip: Any = None
        self.loc: IrLocation = None
        self.point = 0  # where `ip` is in the graph
        self.index_type: IrType = ir.IndexType.get()
        self.bit_type: IrType = ir.IntegerType.get_signless(1)
        self._create = ir.Operation.create
        self._hooks = options.hooks or Hooks()
        self._types: dict[BufferType, IrType] = {}
        self._attributes: dict[tuple[Any, ...], IrAttribute] = {}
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

    @contextmanager
    def recording(self) -> Iterator[list[IrOperation]]:
        """Lists the ops that are built at this point meanwhile, without those inside them."""
        self._record = (self.ip, [])
        yield self._record[1]
        self._record = None

    def value(self, name: str, type_: IrType, /, *operands: IrValue, **attributes: Any) -> IrValue:
        """Creates an op with one result, and gives that."""
        return self.create(name, operands, (type_,), attributes).result

    @contextmanager
    def inside(self, block: IrBlock) -> Iterator[None]:
        """Builds at the end of `block` for a while."""
        outer, self.ip = self.ip, self.ir.InsertionPoint(block)
        yield
        self.ip = outer

    def new_block(self, op: IrOperation, types: Sequence[IrType] = (), region: int = 0) -> IrBlock:
        return op.regions[region].blocks.append(*types, arg_locs=[self.loc] * len(types))

    def memref_type(self, type_: BufferType) -> IrType:
        made = self._types.get(type_)
        if made is None:
            ir, layout = self.ir, type_.spelling and type_.spelling.ir
            space = type_.space and type_.space.ir
            if type_.shape is None:
                made = ir.UnrankedMemRefType.get(type_.element, space)
            else:
                if layout is None and type_.strides is not None:
                    layout = ir.StridedLayoutAttr.get(
                        *spelled([type_.offset]), spelled(type_.strides)
                    )
                made = ir.MemRefType.get(spelled(type_.shape), type_.element, layout, space)
            self._types[type_] = made
        return made

    def _attribute(self, kind: str, *arguments: Any) -> IrAttribute:
        key = (kind, *arguments)
        made = self._attributes.get(key)
        if made is None:
            made = self._attributes[key] = getattr(self.ir, kind).get(*arguments)
        return made

    def segments(self, *sizes: int) -> IrAttribute:
        """An `operandSegmentSizes` attribute."""
        return self._attribute("DenseI32ArrayAttr", sizes)

    def integer(self, number: int, type_: IrType | None = None) -> IrAttribute:
        return self._attribute("IntegerAttr", type_ or self.ir.IntegerType.get_signless(64), number)

    def index(self, index: Mixed) -> IrValue:
        if not isinstance(index, int):
            return index
        return self.value(
            "arith.constant", self.index_type, value=self.integer(index, self.index_type)
        )

    def bit(self, is_set: bool) -> IrValue:
        return self.value(
            "arith.constant", self.bit_type, value=self._attribute("BoolAttr", is_set)
        )

    def add(self, left: Mixed, right: Mixed) -> Mixed:
        if isinstance(left, int) and isinstance(right, int):
            return wrap(left + right)
        if isinstance(left, int) and left == 0:
            return right
        if isinstance(right, int) and right == 0:
            return left
        return self.value("arith.addi", self.index_type, self.index(left), self.index(right))

    def multiply(self, left: Mixed, right: Mixed) -> Mixed:
        if isinstance(left, int) and isinstance(right, int):
            return wrap(left * right)
        if isinstance(left, int) and left == 1:
            return right
        if isinstance(right, int) and right == 1:
            return left
        return self.value("arith.muli", self.index_type, self.index(left), self.index(right))

    def compute(self, index: Index) -> Mixed:
        terms, constant = split(index)
        total: Mixed = constant
        clones: dict[Symbol, IrValue] = {}
        for symbol, scale in terms:
            total = self.add(total, self.multiply(self._available(symbol, clones), scale))
        return total

    def _available(self, symbol: Symbol, clones: dict[Symbol, IrValue]) -> IrValue:
        """The symbol's value, computed again if its own op comes later."""
        if symbol.op is None or symbol.point < self.point or symbol.earliest == symbol.point:
            return symbol.ir
        if symbol not in clones:
            inputs = [self._available(each, clones) for each in symbol.inputs]
            attributes = dict(symbol.op.attributes.items())
            clones[symbol] = self.create(
                symbol.op.name, inputs, [symbol.ir.type], attributes
            ).result
        return clones[symbol]

    def sizes(self, memref: IrValue, shape: Sequence[Extent]) -> list[Mixed]:
        return [
            self.value("memref.dim", self.index_type, memref, self.index(dim))
            if size is None
            else size
            for dim, size in enumerate(shape)
        ]

    def dynamic(self, sizes: Sequence[Mixed], shape: Sequence[Extent]) -> list[IrValue]:
        """Those of `sizes` that `shape` leaves open."""
        return [self.index(size) for size, known in zip(sizes, shape, strict=True) if known is None]

    def load(self, memref: IrValue, indices: Sequence[Mixed]) -> IrValue:
        return self.value(
            "memref.load", memref.type.element_type, memref, *map(self.index, indices)
        )

    def store(self, scalar: IrValue, memref: IrValue, indices: Sequence[Mixed]) -> None:
        self.create("memref.store", [scalar, memref, *map(self.index, indices)])

    def cast(self, memref: IrValue, type_: BufferType) -> IrValue:
        wanted, have = self.memref_type(type_), memref.type
        if have == wanted:
            return memref
        return self.value("memref.cast", wanted, memref)

    def strided_op(
        self,
        name: str,
        source: IrValue,
        type_: BufferType,
        *columns: Sequence[Mixed],
        **attributes: Any,
    ) -> IrValue:
        """An op that takes offsets, sizes and strides: memref.subview or reinterpret_cast."""
        operands, counts = [source], [1]
        for key, column in zip(
            ("static_offsets", "static_sizes", "static_strides"), columns, strict=True
        ):
            dynamic = [index for index in column if not isinstance(index, int)]
            static = tuple([index if isinstance(index, int) else DYNAMIC for index in column])
            attributes[key] = self._attribute("DenseI64ArrayAttr", static)
            operands += dynamic
            counts.append(len(dynamic))
        attributes["operandSegmentSizes"] = self.segments(*counts)
        return self.create(name, operands, (self.memref_type(type_),), attributes).result

    def metadata(self, memref: IrValue, type_: BufferType) -> list[IrValue]:
        """The base buffer, the offset, the sizes and the strides."""
        types = [self.memref_type(type_.contiguous(()))]
        types += [self.index_type] * (1 + 2 * len(type_.shape or ()))
        return list(self.create("memref.extract_strided_metadata", [memref], types).results)

    def allocate(self, type_: BufferType, sizes: Sequence[IrValue] = ()) -> IrValue:
        if type_.shape is None:  # Any rank will do.
            return self.cast(self.allocate(type_.contiguous(())), type_)
        if type_.strides is not None and type_.is_strided:
            return self._allocate_strided(type_, sizes)
        memref_type, alignment = self.memref_type(type_), self.options.buffer_alignment
        if self._hooks.allocate is not None:
            with self.ip, self.loc:
                return self._hooks.allocate(memref_type, sizes, alignment)
        attributes = {"operandSegmentSizes": self.segments(len(sizes), 0)}
        if alignment:
            attributes["alignment"] = self.integer(alignment)
        return self.create("memref.alloc", sizes, (memref_type,), attributes).result

    def _allocate_strided(self, type_: BufferType, dynamic: Sequence[IrValue]) -> IrValue:
        """No allocation has a layout of its own, so this is a view of one that is large enough."""
        given = iter(dynamic)
        sizes: list[Mixed] = [next(given) if size is None else size for size in type_.shape or ()]
        static = [(n, by) for n, by in zip(sizes, type_.explicit_strides(), strict=True) if by]
        extent: Mixed = 1
        backwards: Mixed = 0  # how far negative strides reach before the first element
        for size, step in static:
            reach = self.multiply(self._last_index(size), abs(step))
            extent = self.add(extent, reach)
            backwards = self.add(backwards, reach) if step < 0 else backwards
        self._assert_fit(static, backwards, type_.offset)
        # A stride that is ours to choose steps over all that is laid out so far.
        strides: list[Mixed] = []
        for size, stride in zip(reversed(sizes), reversed(type_.explicit_strides()), strict=True):
            strides.insert(0, self.index(extent) if stride is None else stride)
            extent = self.multiply(extent, size) if stride is None else extent
        offset = self.index(backwards) if type_.offset is None else type_.offset
        flat = self.allocate(type_.contiguous((None,)), [self.index(self.add(extent, offset))])
        strided = type_._replace(spelling=None)
        view = self.strided_op("memref.reinterpret_cast", flat, strided, [offset], sizes, strides)
        return self.cast(view, type_)

    def _last_index(self, size: Mixed) -> Mixed:
        if isinstance(size, int):
            return max(size - 1, 0)
        return self.value("arith.maxsi", self.index_type, self.add(size, -1), self.index(0))

    def _assert_fit(
        self, static: list[tuple[Mixed, int]], backwards: Mixed, offset: Extent
    ) -> None:
        """Static strides and a static offset leave room for only so many elements."""
        # Of each list, one index must be within its limit.
        demands = [[(backwards, offset)]] if offset is not None else []
        for (size, step), (other_size, other_step) in combinations(static, 2):
            unit = gcd(step, other_step)
            demands.append([(size, abs(other_step) // unit), (other_size, abs(step) // unit)])
        for limits in demands:
            dynamic = [(index, limit) for index, limit in limits if not isinstance(index, int)]
            if not dynamic or any(isinstance(n, int) and n <= limit for n, limit in limits):
                continue
            tests = [self.compare(AT_MOST, index, limit) for index, limit in dynamic]
            self.assert_any(tests, "the tensor is too large for its buffer's layout")

    def compare(self, predicate: int, left: Mixed, right: Mixed) -> IrValue:
        operands = self.index(left), self.index(right)
        return self.value("arith.cmpi", self.bit_type, *operands, predicate=self.integer(predicate))

    def assert_any(self, tests: Sequence[IrValue], message: str) -> None:
        holds = reduce(lambda one, other: self.value("arith.ori", self.bit_type, one, other), tests)
        self.create("cf.assert", [holds], attributes={"msg": self.ir.StringAttr.get(message)})

    def free(self, memref: IrValue, type_: BufferType) -> None:
        if type_.strides is not None and type_.shape is not None and type_.is_strided:
            memref = self.metadata(memref, type_)[0]
        if self._hooks.free is None:
            self.create("memref.dealloc", (memref,))
        else:
            with self.ip, self.loc:
                self._hooks.free(memref)

    def copy(self, source: IrValue, target: IrValue) -> None:
        if self._hooks.copy is None:
            self.create("memref.copy", (source, target))
        else:
            with self.ip, self.loc:
                self._hooks.copy(source, target)

    def fill(
        self, scalar: IrValue, target: IrValue, attributes: dict[str, IrAttribute] | None = None
    ) -> None:
        """The scalar must have the target's element type."""
        attributes = {**(attributes or {}), "operandSegmentSizes": self.segments(1, 1)}
        op = self.create("linalg.fill", (scalar, target), (), attributes, regions=1)
        body = self.new_block(op, [scalar.type] * 2)
        with self.inside(body):
            self.create("linalg.yield", [body.arguments[0]])

    def generic(
        self, inputs: Sequence[IrValue], outputs: Sequence[IrValue], rank: int, **attributes: Any
    ) -> IrOperation:
        """An elementwise linalg.generic with no body yet."""
        ir = self.ir
        identity = ir.AffineMapAttr.get(ir.AffineMap.get_identity(rank))
        parallel = self._attributes.get(("parallel",))
        if parallel is None:
            parallel = ir.Attribute.parse("#linalg.iterator_type<parallel>")
            self._attributes["parallel",] = parallel
        attributes["indexing_maps"] = ir.ArrayAttr.get([identity] * (len(inputs) + len(outputs)))
        attributes["iterator_types"] = ir.ArrayAttr.get([parallel] * rank)
        attributes["operandSegmentSizes"] = self.segments(len(inputs), len(outputs))
        return self.create("linalg.generic", [*inputs, *outputs], (), attributes, regions=1)

    @contextmanager
    def loops(self, sizes: Sequence[Mixed]) -> Iterator[list[IrValue]]:
        """Builds inside a nest of loops from zero to each size, and gives their counters."""
        outer, counters = self.ip, []
        bounds = [self.index(0), self.index(1), *map(self.index, sizes)] if sizes else []
        for size in bounds[2:]:
            loop = self.create("scf.for", [bounds[0], size, bounds[1]], regions=1)
            body = self.new_block(loop, [self.index_type])
            with self.inside(body):
                end = self.create("scf.yield")
            self.ip = self.ir.InsertionPoint(end)
            counters.append(body.arguments[0])
        yield counters
        self.ip = outer

    def branch(
        self, condition: IrValue, types: Sequence[IrType], *arms: Callable[[], Sequence[IrValue]]
    ) -> list[IrValue]:
        """An scf.if. Each arm builds its code and gives what it yields."""
        op = self.create("scf.if", [condition], types, regions=2)
        for region, arm in enumerate(arms):
            with self.inside(self.new_block(op, region=region)):
                self.create("scf.yield", arm())
        return list(op.results)
