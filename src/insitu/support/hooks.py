"""Users' replacements for the type of a buffer, and for the ops that allocate, free and copy it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from insitu.support.bindings import IrType, IrValue
from insitu.support.errors import InsituError


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """Each hook runs with MLIR's context and location set, and its insertion point if it builds.

    One that returns `NotImplemented` leaves the case to the next hook, or to the default.
    """

    allocate: Callable[[IrType, Sequence[IrValue], int], IrValue] | None = None
    """Takes a buffer type, its dynamic sizes and an alignment. Gives a buffer of that type."""

    free: Callable[[IrValue], object] | None = None
    """Takes a buffer that starts where `allocate`'s did. Its shape may differ."""

    copy: Callable[[IrValue, IrValue], object] | None = None
    """Takes a source and a target of the same shape. Either may be strided."""

    buffer_type: Callable[[IrType], IrType | None] | None = None
    """Takes a tensor type or a dialect's type. Gives the type of its buffers, or None."""

    def __post_init__(self) -> None:
        for name, hook in vars(self).items():
            if hook is not None and not callable(hook):
                raise InsituError(f"the {name} hook must be a function, not {hook!r}")


REGISTERED: list[Hooks] = []


def register_hooks(hooks: Hooks) -> None:
    """Applies `hooks` to every later bufferization in this process. A plugin calls it."""
    if not isinstance(hooks, Hooks):
        raise InsituError(f"register_hooks takes an insitu.Hooks, not {hooks!r}")
    if hooks not in REGISTERED:
        REGISTERED.append(hooks)


def with_registered(given: Hooks | None) -> Hooks | None:
    """Hooks that ask `given` first, and then the registered ones from the latest to the first."""
    if not REGISTERED:
        return given
    in_order = [hooks for hooks in (given, *reversed(REGISTERED)) if hooks is not None]
    combined = {}
    for name in (field.name for field in fields(Hooks)):
        if chain := [hook for hooks in in_order if (hook := getattr(hooks, name))]:
            combined[name] = partial(_first_answer, name, chain)
    return Hooks(**combined)


def _first_answer(name: str, chain: Sequence[Callable[..., Any]], *arguments: Any) -> Any:
    for hook in chain:
        answer = hook(*arguments)
        # None passes the question on only from `buffer_type`: a free or a copy has no result.
        if answer is not NotImplemented and (answer is not None or name != "buffer_type"):
            return answer
    return NotImplemented
