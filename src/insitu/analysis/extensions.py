"""State that a dialect or a user attaches to the analysis."""

from typing import TypeVar

from insitu.graph.nodes import HIDDEN, Function, Operand


class Extension:
    """Subclass this to keep state beside a plan. It is made with no arguments, on first use.

    Decisions are final when they are announced, callees before callers. An extension that is first
    asked for later is told of all earlier decisions then.
    """

    def on_in_place(self, operand: Operand) -> None:
        """`operand` uses the buffer of its value."""

    def on_out_of_place(self, operand: Operand) -> None:
        """`operand` gets another buffer."""


E = TypeVar("E", bound=Extension)


class Extensions:
    def __init__(self) -> None:
        self._by_type: dict[type[Extension], Extension] = {}
        self._decided: list[Function] = []

    def get(self, kind: type[E]) -> E:
        if kind not in self._by_type:
            made = self._by_type[kind] = kind()
            for function in self._decided:
                _announce(function, made)
        found = self._by_type[kind]
        assert isinstance(found, kind)
        return found

    def announce(self, function: Function) -> None:
        self._decided.append(function)
        for extension in list(self._by_type.values()):
            _announce(function, extension)


def _announce(function: Function, extension: Extension) -> None:
    kind = type(extension)
    if kind.on_in_place is Extension.on_in_place and (
        kind.on_out_of_place is Extension.on_out_of_place
    ):
        return
    for op in function.ops:
        for operand in op.operands:
            if operand.index == HIDDEN:
                continue
            if operand.keeps_buffer:
                extension.on_in_place(operand)
            else:
                extension.on_out_of_place(operand)
