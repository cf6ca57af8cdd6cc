"""Spells a formula for people, such as `3072 * %arg0[0] * %arg0[1]`."""

from collections.abc import Iterable

from insitu.program.formula_nodes import Formula, Kind, Size

_WIDTH = 100
_SIGNS = {
    **{Kind.ADD: "+", Kind.SUBTRACT: "-", Kind.MULTIPLY: "*", Kind.PRODUCT: "*", Kind.DIVIDE: "/"},
    **{Kind.AND: "&", Kind.OR: "|", Kind.XOR: "^", Kind.SHIFT_LEFT: "<<", Kind.SHIFT_RIGHT: ">>"},
    **{Kind.EQUAL: "==", Kind.LESS: "<"},
}

Pieces = list[str | Size]


def spell(size: Size, width: int = _WIDTH) -> str:
    """Cut off if it is longer than `width`."""
    text = ""
    pending: Pieces = [size]
    for _ in range(100 * width):  # A deep formula may begin with more brackets than fit.
        if not pending:
            return text
        if isinstance(piece := pending.pop(), Formula):
            pending += reversed(_pieces(piece, width))
        elif len(text) + len(str(piece)) > width:
            break
        else:
            text += str(piece)
    return text + "..."


def _pieces(formula: Formula, width: int) -> Pieces:
    kind, operands, numbers = formula.kind, formula.operands[:width], formula.numbers
    if kind is Kind.INPUT:
        argument, dim = formula.input
        return [f"%arg{argument}" if dim is None else f"%arg{argument}[{dim}]"]
    if kind is Kind.SUM:
        pairs = zip(operands, numbers, strict=False)
        terms = [[n, " * ", *_factor(term)] if n > 1 else _factor(term) for term, n in pairs]
        return _joined(" + ", [*terms, [numbers[-1]]] if numbers[-1] else terms)
    if kind in _SIGNS:
        bracketed = _factor if _SIGNS[kind] == "*" else _bracketed
        return _joined(f" {_SIGNS[kind]} ", map(bracketed, operands))
    name = "max" if kind is Kind.LARGEST else kind.name.lower()
    return [f"{name}(", *_joined(", ", [[each] for each in (*operands, *numbers)]), ")"]


def _factor(size: Size) -> Pieces:
    is_product = isinstance(size, Formula) and _SIGNS.get(size.kind) == "*"
    return [size] if is_product else _bracketed(size)


def _bracketed(size: Size) -> Pieces:
    is_infix = isinstance(size, Formula) and (size.kind in _SIGNS or size.kind is Kind.SUM)
    return ["(", size, ")"] if is_infix else [size]


def _joined(separator: str, parts: Iterable[Pieces]) -> Pieces:
    return [piece for part in parts for piece in (separator, *part)][1:]
