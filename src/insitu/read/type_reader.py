"""Turns MLIR's types into the Program's, once for each."""

from dataclasses import replace
from math import prod
from typing import Any

from insitu.program.indices import MAX_INDEX
from insitu.program.strides import why_not_allocatable
from insitu.program.types import BufferType, Mark, Shape, TensorType, element_bytes, extents, mark
from insitu.read.hooked_types import ask_buffer_type, bad_answer, is_of_a_dialect
from insitu.support.bindings import IrType, allow_complex_constants
from insitu.support.editing import is_memref
from insitu.support.errors import InsituError, Note
from insitu.support.options import Options


class TypeReader(dict[IrType, TensorType | bool | None]):
    """Maps a tensor type to its `TensorType`, and a memref type to None.

    Any other type maps to whether it is a function type with tensors in it.
    """

    def __init__(self, ir: Any, options: Options) -> None:
        self.ir = ir
        self.options = options
        self.memo: dict[Any, Any] = {}  # for models, keyed by types and attributes
        self.pointers: set[IrType] = set()  # the `!llvm.ptr` types met so far
        self.has_users_types = False  # among those met so far
        self._hook = options.hooks and options.hooks.buffer_type

    def __missing__(self, type_: IrType) -> TensorType | bool | None:
        found: TensorType | bool | None = False
        if self._hook and (hooked := self._hooked(type_)):
            found = hooked
        elif isinstance(type_, self.ir.RankedTensorType):
            found = self._tensor(type_, extents(type_.shape), type_.encoding)
        elif isinstance(type_, self.ir.UnrankedTensorType):
            found = self._tensor(type_, None, None)
        elif isinstance(type_, self.ir.MemRefType | self.ir.UnrankedMemRefType):
            found = None
        elif isinstance(type_, self.ir.FunctionType):
            found = any(self[inner] for inner in (*type_.inputs, *type_.results))
        elif str(type_).startswith("!llvm.ptr"):
            self.pointers.add(type_)
        self[type_] = found
        return found

    def _hooked(self, type_: IrType) -> TensorType | None:
        """The tensor type with the buffer type that the user's hook gives it, if any."""
        is_tensor = isinstance(type_, self.ir.RankedTensorType | self.ir.UnrankedTensorType)
        if not self._hook or not (is_tensor or is_of_a_dialect(type_)):
            return None
        answer = ask_buffer_type(self._hook, type_)
        if answer is None:
            return None
        self.has_users_types |= not (is_tensor and is_memref(answer))
        if not is_memref(answer):
            opaque = BufferType(None, answer, is_opaque=True)
            return TensorType(type_, None, opaque, False, None, is_hooked=True, is_users=True)
        with type_.context, self.ir.Location.unknown():
            wanted = self.buffer_type(answer)
        tensor = self._tensor(answer, wanted.shape, getattr(type_, "encoding", None))
        plain = wanted.contiguous(wanted.shape)
        layout = None if wanted.shape is None or wanted == plain else wanted
        if problem := layout and why_not_allocatable(layout):
            raise bad_answer(type_, answer, f"no new buffer can have: {problem}")
        tensor = replace(tensor, ir=type_, plain=plain, layout=layout)
        return replace(tensor, is_hooked=True, is_users=not is_tensor)

    def _tensor(self, type_: IrType, shape: Shape | None, encoding: Any) -> TensorType:
        if encoding is not None and str(encoding).startswith("#sparse_tensor"):
            note = Note("lower them first, for example with mlir-opt --sparsification")
            raise InsituError("sparse tensors cannot be bufferized", notes=[note])
        element = type_.element_type
        if isinstance(element, self.ir.ComplexType):
            allow_complex_constants(element)
        try:
            self.ir.MemRefType.get([], element, loc=self.ir.Location.unknown(type_.context))
        except self.ir.MLIRError:
            message = f"a memref cannot hold elements of type {element}"
            note = Note("convert the elements to a built-in type first")
            raise InsituError(message, notes=[note]) from None
        space = self.memory_space(encoding) if self.options.use_encoding_for_memory_space else None
        item = element_bytes(element)
        least = prod(size for size in shape or () if size is not None)
        if least * (item or self._least_bytes(element)) > MAX_INDEX:
            raise InsituError(
                f"{type_} is too large for a buffer: no 64-bit index can hold its size in bytes",
                notes=[Note("make it smaller, for example by tiling the ops that use it")],
            )
        is_static = shape is not None and None not in shape
        size = least * item if is_static and item is not None else None
        return TensorType(type_, shape, BufferType(shape, element, space), is_static, size)

    def _least_bytes(self, element: IrType) -> int:
        if not isinstance(element, self.ir.VectorType):
            return 1
        return int(prod(element.shape)) * (element_bytes(element.element_type) or 1)

    def memory_space(self, attribute: Any) -> Mark | None:
        """MLIR spells space 0 as no space at all."""
        is_default = isinstance(attribute, self.ir.IntegerAttr) and attribute.value == 0
        return None if is_default else mark(attribute)

    def buffer_type(self, type_: IrType) -> BufferType:
        """The Program's form of a memref type."""
        if isinstance(type_, self.ir.UnrankedMemRefType):
            return BufferType(None, type_.element_type, mark(type_.memory_space), (), None)
        plain = BufferType(extents(type_.shape), type_.element_type, mark(type_.memory_space))
        layout = type_.layout
        if isinstance(layout, self.ir.StridedLayoutAttr):
            return plain.strided(plain.shape, extents(layout.strides), *extents([layout.offset]))
        if type_ == self.ir.MemRefType.get(type_.shape, plain.element, None, type_.memory_space):
            return plain
        plain = plain._replace(spelling=mark(layout))  # The layout is an affine map.
        try:
            strides, offset = type_.get_strides_and_offset()
        except RuntimeError:
            return plain._replace(strides=(None,) * type_.rank, offset=None, is_strided=False)
        return plain._replace(strides=extents(strides), offset=extents([offset])[0])
