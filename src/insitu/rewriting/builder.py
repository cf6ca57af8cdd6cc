"""Builds the ops that allocate, view, copy and free buffers, at one point of a module.

It adds to `OpBuilder` what needs a `BufferType`, the options or the user's hooks. Allocations,
copies and frees go through the hooks, if there are any. Index arithmetic folds constants, so a
static size costs no op.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from math import gcd
from typing import Any

from insitu.program.indices import Index, Symbol, split, wrap
from insitu.program.marks import SEGMENTS
from insitu.program.strides import flat_type
from insitu.program.types import DYNAMIC, SLICE_LISTS, BufferType, Extent, TensorType
from insitu.support.bindings import IrOperation, IrType, IrValue
from insitu.support.copy_ops import build_copy, is_memcpy
from insitu.support.editing import Marks, attributes_of, is_memref
from insitu.support.errors import InsituError, Note, place_of
from insitu.support.hooks import Hooks
from insitu.support.op_builder import AT_MOST, Mixed, OpBuilder
from insitu.support.options import Options

Memory = Callable[[BufferType, Sequence[IrValue]], IrValue]  # takes a type and its dynamic sizes
# Joins a user's own tensor type to its buffer type. `to_tensor` and `to_buffer` take only types
# that have certain C++ interfaces, and the bindings cannot tell whether a type has those.
_ANY_CAST = "builtin.unrealized_conversion_cast"


class Builder(OpBuilder):
    """The module's context must be entered while it is in use."""

    def __init__(self, ir: Any, options: Options) -> None:
        super().__init__(ir.Context.current)
        self.options = options
        self.point = 0  # the program point that `ip` stands for
        self._hooks = options.hooks or Hooks()
        self._types: dict[BufferType, IrType] = {}

    def memref_type(self, type_: BufferType) -> IrType:
        made = self._types.get(type_)
        if made is None:
            made = self._types[type_] = type_.in_mlir()
        return made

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
        """Builds the ops for a linear expression of the input's index values."""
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
            attributes = attributes_of(symbol.op)
            clones[symbol] = self.value(symbol.op.name, symbol.ir.type, *inputs, **attributes)
        return clones[symbol]

    def dynamic(self, sizes: Sequence[Mixed], shape: Sequence[Extent]) -> list[IrValue]:
        """Those of `sizes` that are dynamic in `shape`, as values."""
        return [self.index(size) for size, known in zip(sizes, shape, strict=True) if known is None]

    def cast(self, memref: IrValue, type_: BufferType) -> IrValue:
        return self.convert("memref.cast", memref, self.memref_type(type_))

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
        for key, column in zip(SLICE_LISTS, columns, strict=True):
            dynamic = [index for index in column if not isinstance(index, int)]
            static = tuple([index if isinstance(index, int) else DYNAMIC for index in column])
            attributes[key] = self.attribute("DenseI64ArrayAttr", static)
            operands += dynamic
            counts.append(len(dynamic))
        attributes[SEGMENTS] = self.segments(*counts)
        return self.create(name, operands, (self.memref_type(type_),), attributes).result

    def metadata(self, memref: IrValue, type_: BufferType) -> list[IrValue]:
        """The base buffer, the offset, the sizes and the strides."""
        types = [self.memref_type(type_.contiguous(()))]
        types += [self.index_type] * (1 + 2 * len(type_.shape or ()))
        return list(self.create("memref.extract_strided_metadata", [memref], types).results)

    def _hooked(self, name: str, type_: IrType, *arguments: Any) -> Any:
        """Calls the user's hook of this name for a buffer of this type.

        It gives NotImplemented if there is no hook, or the hook leaves the buffer to us.
        """
        if self.options.hooks is None:
            return NotImplemented
        answer, hook = NotImplemented, getattr(self._hooks, name)
        if hook is not None:
            with self.ip, self.loc:
                answer = hook(*arguments)
        if answer is NotImplemented and not is_memref(type_):
            way_out = Note(f"give insitu.Hooks a function `{name}` for it (docs/buffer-types.md)")
            message = f"this needs to {name} a {type_}, and no {name} hook takes that type"
            raise InsituError(message, place_of(self.loc), [way_out])
        return answer

    def to_buffer(self, tensor: IrValue, kind: TensorType, type_: BufferType) -> IrValue:
        """The buffer behind a value that stays a tensor, only to be read."""
        if kind.is_users:
            return self.value(_ANY_CAST, self.memref_type(type_), tensor)
        mark = self.ir.UnitAttr.get()
        return self.value(
            "bufferization.to_buffer", self.memref_type(type_), tensor, read_only=mark
        )

    def to_tensor(self, memref: IrValue, kind: TensorType) -> IrValue:
        return self.value(
            _ANY_CAST if kind.is_users else "bufferization.to_tensor", kind.ir, memref
        )

    def lay_over(self, flat: IrValue, type_: BufferType) -> IrValue:
        """A flat buffer as one of a strided type whose numbers are all static."""
        numbers = [type_.offset], type_.shape or (), type_.explicit_strides()
        strided = type_._replace(spelling=None)
        return self.cast(self.strided_op("memref.reinterpret_cast", flat, strided, *numbers), type_)

    def allocate(
        self, type_: BufferType, sizes: Sequence[IrValue] = (), memory: Memory | None = None
    ) -> IrValue:
        """A new buffer with these dynamic sizes. `memory`, if given, replaces the heap."""
        if type_.shape is None and not type_.is_opaque:  # Any rank will do.
            return self.cast(self.allocate(type_.contiguous(()), (), memory), type_)
        if type_.strides is not None and type_.is_strided:
            return self._allocate_strided(type_, sizes, memory)
        if memory is not None:
            return memory(type_, sizes)
        memref_type, alignment = self.memref_type(type_), self.options.buffer_alignment
        made = self._hooked("allocate", memref_type, memref_type, sizes, alignment)
        if made is not NotImplemented:
            return made
        if self.options.has_no_heap:  # Only a user's lowering asks for what is not planned.
            message = f"the workspace cannot hold a {memref_type} that this op's lowering allocates"
            way_out = Note("make it an operand or a result of the op, or build a memref.alloca")
            raise InsituError(message, place_of(self.loc), [way_out])
        attributes = {SEGMENTS: self.segments(len(sizes), 0)}
        if alignment:
            attributes["alignment"] = self.integer(alignment)
        return self.create("memref.alloc", sizes, (memref_type,), attributes).result

    def _allocate_strided(
        self, type_: BufferType, dynamic: Sequence[IrValue], memory: Memory | None
    ) -> IrValue:
        """An allocation has no layout of its own, so this is a view of a large enough flat one.

        %flat = memref.alloc(%extent) : memref<?xf32>
        memref.reinterpret_cast %flat to offset: [0], sizes: [4], strides: [2]
        """
        if type_.is_static:
            return self.lay_over(self.allocate(flat_type(type_), (), memory), type_)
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
        flat = self.allocate(
            type_.contiguous((None,)), [self.index(self.add(extent, offset))], memory
        )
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
        """Asserts that the dynamic sizes are small enough for a layout's static numbers.

        In `memref<?x?xf32, strided<[4, 1]>>`, rows overlap unless there is one row or each has at
        most 4 elements. And negative strides must not reach further back than the offset.
        """
        # Each demand lists (index, limit) pairs, and is met if one index is within its limit.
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

    def free(self, memref: IrValue, type_: BufferType) -> None:
        if type_.strides is not None and type_.shape is not None and type_.is_strided:
            memref = self.metadata(memref, type_)[0]
        if self._hooked("free", memref.type, memref) is NotImplemented:
            self.create("memref.dealloc", (memref,))

    def copy(self, source: IrValue, target: IrValue) -> None:
        if self._hooked("copy", target.type, source, target) is NotImplemented:
            # A memref.copy with strides calls a library, which code with a workspace must not need.
            as_loops = self.options.workspace and not is_memcpy(source, target)
            build_copy(self, "linalg.copy" if as_loops else self.options.copy_op, source, target)

    def fill(self, scalar: IrValue, target: IrValue, attributes: Marks | None = None) -> None:
        """The scalar must have the target's element type."""
        self.move_elements("linalg.fill", scalar, target, attributes)

    def generic(
        self, inputs: Sequence[IrValue], outputs: Sequence[IrValue], rank: int, **attributes: Any
    ) -> IrOperation:
        """An elementwise linalg.generic with no body yet."""
        ir = self.ir
        identity = ir.AffineMapAttr.get(ir.AffineMap.get_identity(rank))
        parallel = self.parsed("#linalg.iterator_type<parallel>")
        attributes["indexing_maps"] = ir.ArrayAttr.get([identity] * (len(inputs) + len(outputs)))
        attributes["iterator_types"] = ir.ArrayAttr.get([parallel] * rank)
        attributes[SEGMENTS] = self.segments(len(inputs), len(outputs))
        return self.create("linalg.generic", [*inputs, *outputs], (), attributes, regions=1)
