"""State that a dialect or a user attaches to the analysis."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from insitu.program.nodes import Function, Op
from insitu.support.blame import blame
from insitu.support.errors import InsituError, Note


@dataclass(frozen=True, slots=True)
class Decided:
    """A tensor operand, as an extension is told of it."""

    op: Op
    index: int
    reads: bool
    writes: bool
    is_in_place: bool


class Extension:
    """Subclass this to keep state beside a plan. It is made with no arguments, on first use.

    Decisions are final when they are announced, callees before callers. An extension that is first
    asked for later is told of all earlier decisions then.
    """

    _all: "Extensions"

    def extension(self, kind: "type[E]") -> "E":
        """Another extension of the same analysis. It cannot be asked for in `__init__`."""
        return self._all.get(kind)

    def on_in_place(self, operand: Decided) -> None:
        """`operand` uses the buffer of its value."""

    def on_out_of_place(self, operand: Decided) -> None:
        """`operand` gets another buffer."""


E = TypeVar("E", bound=Extension)
_SILENT = (Extension.on_in_place, Extension.on_out_of_place)


class Extensions:
    def __init__(self, decisions: Callable[[Function], Iterable[Decided]]) -> None:
        """`decisions` is asked only if somebody listens."""
        self._decisions = decisions
        self._by_type: dict[type[Extension], Extension] = {}
        self._decided: list[Function] = []

    def __contains__(self, kind: type[Extension]) -> bool:
        return kind in self._by_type

    def get(self, kind: type[E]) -> E:
        if kind not in self._by_type:
            self._make(kind)
        found = self._by_type[kind]
        assert isinstance(found, kind)
        return found

    def _make(self, kind: type[Extension]) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Extension)):
            way_out = Note("name a subclass of insitu.Extension")
            raise InsituError(f"{kind!r} is no type of extension", notes=[way_out])
        try:
            made = self._by_type[kind] = kind()
        except Exception as error:
            raise blame(f"making the extension {kind.__name__}", error, None) from error
        made._all = self
        try:
            for function in self._decided:
                self._tell(made, function)
        except InsituError:
            del self._by_type[kind]  # It has missed decisions.
            raise

    def announce(self, function: Function) -> None:
        self._decided.append(function)
        for extension in list(self._by_type.values()):
            self._tell(extension, function)

    def _tell(self, extension: Extension, function: Function) -> None:
        kind = type(extension)
        is_deaf = (kind.on_in_place, kind.on_out_of_place) == _SILENT
        for operand in () if is_deaf else self._decisions(function):
            tell = extension.on_in_place if operand.is_in_place else extension.on_out_of_place
            try:
                tell(operand)
            except Exception as error:
                raise blame(f"the extension {kind.__name__}", error, operand.op.place) from error
