"""The arenas, workspaces and out params of a function, as numbers or else as formulas."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from insitu.explain.spaces import DEFAULT, space_name
from insitu.explain.wording import counted, exact_size_text, printable
from insitu.memory.storage import Source, Storage, alignment_of
from insitu.plan.occupancy import Occupancy, Span, Unknown
from insitu.plan.result import Plan
from insitu.program.formulas import HUGE, Formula, Input, Size, evaluate, inputs_of, spell, total
from insitu.program.nodes import Function
from insitu.program.types import element_bytes
from insitu.support.bindings import bindings_of
from insitu.support.errors import Note, UsageError

# By argument: the shape of a tensor or memref, or the one value of an integer.
ArgumentSizes = Mapping[int, Sequence[int]]
FORMULA_WIDTH = 10_000  # A formula's text may be exponential in its number of nodes.
KINDS = {Source.HEAP: "arena", Source.WORKSPACE: "workspace", Source.GLOBAL: "global workspace"}


class Amount(NamedTuple):
    size: Size | None  # None if only the target can tell
    bytes: int | None  # for the argument sizes that were given, if it depends on any

    def as_json(self) -> dict[str, Any]:
        formula = spell(self.size, FORMULA_WIDTH) if isinstance(self.size, Formula) else None
        return {"bytes": self.bytes, "formula": formula}

    def __str__(self) -> str:
        if self.bytes is not None:
            return exact_size_text(self.bytes)
        return "unknown" if self.size is None else f"{spell(self.size, FORMULA_WIDTH)} bytes"


class Needs:
    """The memory that one function sets aside. `rows` are its arenas and workspaces."""

    def __init__(self, plan: Plan, function: Function, sizes: ArgumentSizes) -> None:
        provisions, arenas = plan.provisions[function], plan.functions[function].edits.arenas
        self._given = _inputs(function, sizes)
        self._alignment = alignment_of(plan.options)
        rows = dict.fromkeys([*provisions.workspaces, *arenas])
        self.rows = {row: self._amount(row.bytes) for row in rows}
        self._outs = {index: self._out_amount(out) for index, out in provisions.outs.items()}

    def _out_amount(self, out: Storage) -> Amount:
        is_sized = element_bytes(out.type.element) is not None
        return self._amount(out.bytes) if is_sized else Amount(None, None)

    def _amount(self, size: Size) -> Amount:
        if isinstance(size, int):
            return Amount(size, size)
        if not all(each in self._given for each in inputs_of([size])):
            return Amount(size, None)
        (value,) = evaluate([size], self._given)
        return Amount(size, value if value < HUGE else None)

    def measured(self, memory: Occupancy) -> Occupancy:
        """The same memory, with a number for each dynamic size that the given sizes settle."""

        def sized(span: Span) -> Span:
            if span.storage is None or span.size is not Unknown.DYNAMIC:
                return span
            size = self._amount(span.storage.bytes).bytes
            return span if size is None else span._replace(size=size)

        return Occupancy([*map(sized, memory.spans)], memory.results, memory.scope)

    def as_json(self) -> dict[str, Any]:
        def listed(*sources: Source) -> list[dict[str, Any]]:
            return [
                {"space": space_name(row.type.space), **n.as_json(), "alignment": self._alignment}
                for row, n in self.rows.items()
                if row.source in sources
            ]

        return {
            "arenas": listed(Source.HEAP),
            "workspaces": listed(Source.WORKSPACE, Source.GLOBAL),
            "out_params": [{"result": n, **each.as_json()} for n, each in self._outs.items()],
        }

    def lines(self) -> Iterator[str]:
        for row, amount in self.rows.items():
            yield f"{printable(row_title(row))}: {amount}, aligned to {self._alignment}"
        amounts = list(self.rows.values())
        if self._outs:
            sizes = [each.size for each in self._outs.values() if each.size is not None]
            is_sized = len(sizes) == len(self._outs)
            amounts.append(self._amount(total(*sizes)) if is_sized else Amount(None, None))
            yield f"{counted(len(self._outs), 'out param')}: {amounts[-1]}"
        formulas = [each.size for each in amounts if isinstance(each.size, Formula)]
        if missing := {each.argument for each in inputs_of(formulas) if each not in self._given}:
            names = ", ".join(f"%arg{n}" for n in sorted(missing))
            yield f"for numbers, give --arg-size for {names}"


def row_title(row: Storage) -> str:
    name = space_name(row.type.space)
    return KINDS[row.source] + ("" if name == DEFAULT else f" in space {name}")


def _inputs(function: Function, sizes: ArgumentSizes) -> dict[Input, int]:
    """The values of the inputs of formulas. Sizes that fit no argument here are left out."""
    given: dict[Input, int] = {}
    for index, numbers in sizes.items():
        if not function.name or index >= len(function.type.inputs):
            continue
        ir, type_ = bindings_of(function.ir), function.type.inputs[index]
        if isinstance(type_, ir.RankedTensorType | ir.MemRefType):
            pairs = zip(type_.shape, numbers, strict=False)
            if type_.rank == len(numbers) and all(have < 0 or have == n for have, n in pairs):
                given.update((Input(index, dim), n) for dim, n in enumerate(numbers))
        elif isinstance(type_, ir.IndexType | ir.IntegerType) and len(numbers) == 1:
            given[Input(index, None)] = numbers[0]
    return given


def require_fit(functions: Sequence[Function], sizes: ArgumentSizes) -> None:
    """Refuses an `--arg-size` that fits the argument of no function."""
    for index, numbers in sizes.items():
        if not any(_inputs(f, {index: numbers}) for f in functions):
            spelled = f"{index}={'x'.join(map(str, numbers))}"
            way_out = Note("count arguments from 0, and give every dimension, static ones too")
            raise UsageError(f"--arg-size {spelled} fits no function's argument", notes=[way_out])
