"""Chooses and imports the build of MLIR's bindings that a command runs on."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from insitu.support.errors import InsituError, Note
from insitu.support.torch_dialects import load_tm_tensor

OWN = "mlir"
VARIABLE = "INSITU_BINDINGS"
BINDINGS_HELP = (
    f"the build of MLIR to run on, such as iree.compiler (default: ${VARIABLE}, or {OWN})"
)

_DISTRIBUTIONS = {
    OWN: "xtc-mlir-python-bindings",
    "iree.compiler": "iree-base-compiler",
    "torch_mlir": "torch-mlir",
}


class Build(NamedTuple):
    """One project's bindings: their package, and its `ir` module."""

    package: str
    ir: Any

    @property
    def title(self) -> str:
        return "MLIR 22" if self.package == OWN else f"the MLIR of {self.package}"

    def new_context(self, **keywords: Any) -> Any:
        context = self.ir.Context(**keywords)
        if self.package == "torch_mlir":  # Its contexts start without its own dialects.
            import_module("torch_mlir._mlir_libs._torchMlir").register_dialect(context)
            load_tm_tensor(context)
        return context

    def skip_op_classes(self) -> None:
        """Generic handles serve as well as each dialect's classes, which are slow to import.

        This holds for the whole process, so it is for commands and not for the library.
        """
        import_module(f"{self.package}._mlir_libs._mlir").globals.dialect_search_modules = []


def load_build(option: str | None = None) -> Build:
    """The build that `--bindings` names, else the environment, else insitu's own."""
    package = option or os.environ.get(VARIABLE) or OWN
    try:
        if not all(part.isidentifier() for part in package.split(".")):
            raise ImportError("that is not the name of a Python package")
        with _numpy_on_first_use() if package == OWN else nullcontext():
            ir = import_module(f"{package}.ir")
        import_module(f"{package}._mlir_libs._mlir")
    except (ImportError, OSError) as error:
        raise _unusable(package, error, is_inherited=not option and package != OWN) from None
    return Build(package, ir)


class _LateNumpy(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("numpy"), name)


@contextmanager
def _numpy_on_first_use() -> Iterator[None]:
    """`mlir.ir` imports NumPy only to call it later, and that takes a quarter of a short run.

    The standard `LazyLoader` is no help, since an `import` statement already sets it off.
    """
    stand_in = _LateNumpy("numpy")
    sys.modules.setdefault("numpy", stand_in)
    try:
        yield
    finally:
        if sys.modules["numpy"] is stand_in:
            del sys.modules["numpy"]


def describe_build(option: str | None = None) -> str:
    """The build's name and version, for `--version`. Looking them up is slow."""
    from importlib.metadata import PackageNotFoundError, version

    package = load_build(option).package
    distribution = _DISTRIBUTIONS.get(package, package)
    try:
        number = version(distribution)
    except PackageNotFoundError:
        return f"the MLIR of {package}"
    mlir = f"MLIR {'.'.join(number.split('.')[:3])}" if package == OWN else f"the MLIR of {package}"
    return f"{mlir}, {distribution} {number}"


def _unusable(package: str, error: Exception, *, is_inherited: bool) -> InsituError:
    if package in _DISTRIBUTIONS:
        notes = [Note(f"install it beside insitu: pip install {_DISTRIBUTIONS[package]}")]
    else:
        known = ", ".join(_DISTRIBUTIONS)
        notes = [Note(f"name an installed package that holds MLIR's `ir` module, such as {known}")]
    if is_inherited:
        notes.append(Note(f"{VARIABLE} names it; unset that to use insitu's own"))
    return InsituError(f"cannot load the MLIR bindings '{package}': {error}", notes=notes)
