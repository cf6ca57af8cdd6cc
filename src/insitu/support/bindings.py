"""Finds the build of MLIR's Python bindings that an object came from.

Every project ships its own build (`mlir`, `torch_mlir`, `iree.compiler`), and their objects do not
mix. So the library imports none by name, and to the type checker their objects are `Any`.
"""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import islice
from operator import attrgetter
from typing import Any, TypeAlias

IrModule: TypeAlias = Any
IrOperation: TypeAlias = Any
IrBlock: TypeAlias = Any
IrValue: TypeAlias = Any
IrType: TypeAlias = Any
IrAttribute: TypeAlias = Any
IrLocation: TypeAlias = Any

_OPERATION = attrgetter("operation")


def bindings_of(ir_object: Any, submodule: str = "ir") -> Any:
    """The submodule (`ir`, `passmanager`, ...) of the bindings that made `ir_object`."""
    return _bindings_of_class(type(ir_object), submodule)  # type: ignore[arg-type]


@cache
def _bindings_of_class(kind: type, submodule: str) -> Any:
    for cls in kind.__mro__:
        package, marker, _ = cls.__module__.partition("._mlir_libs")
        if marker:
            return import_module(f"{package}.{submodule}")
    raise TypeError(f"expected an MLIR object such as ir.Module, got {kind.__name__}")


def package_of(ir_object: Any) -> str:
    """The Python package of the bindings that made `ir_object`, such as `iree.compiler`."""
    return str(bindings_of(ir_object).__name__.removesuffix(".ir"))


def can_load(op: IrOperation, dialect: str) -> bool:
    """Loads the dialect into the op's context, unless this build of MLIR lacks it."""
    try:
        op.context.get_dialect_descriptor(dialect)
    except ValueError:
        return False
    return True


def allow_complex_constants(ir_object: Any) -> None:
    """Replaces the bindings' downcast of dense attributes, for the whole process.

    Their own raises or aborts on an attribute of complex numbers.
    """
    ir = bindings_of(ir_object)

    def downcast(attribute: IrAttribute) -> IrAttribute:
        element = attribute.type.element_type
        if isinstance(element, ir.ComplexType):
            return ir.DenseElementsAttr(attribute)
        is_integer = isinstance(element, ir.IntegerType | ir.IndexType)  # f80 has no class.
        return (ir.DenseIntElementsAttr if is_integer else ir.DenseFPElementsAttr)(attribute)

    dense = ir.Attribute.parse("dense<0> : tensor<1xi8>", ir_object.context).typeid
    bindings_of(ir_object, "_mlir_libs._mlir").register_type_caster(dense, replace=True)(downcast)


def ops_in(block: IrBlock) -> Iterator[IrOperation]:
    """The block's ops. They are counted first: running off the end throws a slow C++ exception."""
    ops = block.operations
    return map(_OPERATION, islice(ops, len(ops)))


def items(sequence: Any) -> list[Any]:
    """Lists regions, blocks or an array without the slow C++ exception that ends their iteration.

    Indexing would avoid that too, but each index takes linear time in a list of blocks or ops.
    """
    return list(islice(sequence, len(sequence)))
