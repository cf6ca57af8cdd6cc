"""Finds the build of MLIR's Python bindings that an object came from.

Every project ships its own build (`mlir`, `torch_mlir`, `iree.compiler`), and their objects do not
mix. So the library imports none by name, and to the type checker their objects are `Any`.
"""

from importlib import import_module
from typing import Any, TypeAlias

IrModule: TypeAlias = Any
IrOperation: TypeAlias = Any
IrBlock: TypeAlias = Any
IrValue: TypeAlias = Any
IrType: TypeAlias = Any
IrAttribute: TypeAlias = Any
IrLocation: TypeAlias = Any


def bindings_of(ir_object: Any, submodule: str = "ir") -> Any:
    """The submodule (`ir`, `passmanager`, ...) of the bindings that made `ir_object`."""
    for cls in type(ir_object).__mro__:
        package, marker, _ = cls.__module__.partition("._mlir_libs")
        if marker:
            return import_module(f"{package}.{submodule}")
    raise TypeError(f"expected an MLIR object such as ir.Module, got {type(ir_object).__name__}")
