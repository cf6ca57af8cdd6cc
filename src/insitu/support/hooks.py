"""Replacements for the ops that allocate, free and copy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from insitu.support.bindings import IrType, IrValue
from insitu.support.errors import InsituError


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """Each hook runs with MLIR's insertion point and location set, so it can just build ops."""

    allocate: Callable[[IrType, Sequence[IrValue], int], IrValue] | None = None
    """Takes a memref type, its dynamic sizes and an alignment. Gives a memref of that type."""

    free: Callable[[IrValue], object] | None = None
    """Takes a memref that starts where `allocate`'s did. Its shape may differ."""

    copy: Callable[[IrValue, IrValue], object] | None = None
    """Takes a source and a target of the same shape. Either may be strided."""

    def __post_init__(self) -> None:
        for name, hook in vars(self).items():
            if hook is not None and not callable(hook):
                raise InsituError(f"the {name} hook must be a function, not {hook!r}")
