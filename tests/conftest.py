"""Keeps tests from depending on their order."""

import pytest
from mlir._mlir_libs._mlir import globals as bindings


@pytest.fixture(autouse=True)
def _op_classes():
    """A command turns the dialects' op classes off, and many tests run one in this process."""
    packages = list(bindings.dialect_search_modules)
    yield
    bindings.dialect_search_modules = packages
