"""Checks each summary against its function's body, and each call against its callee's summary.

What a function reads is checked with its contents, and who owns its results with its frees.
"""

from insitu.calls.summaries import ResultSummary, Summary
from insitu.check.cells import Cell, Cells, reach
from insitu.check.faults import fault, origin_note
from insitu.memory.layouts import buffer_type
from insitu.plan.result import Plan
from insitu.program.nodes import HIDDEN, Function, Op, Operand, Origin, Ownership, Value
from insitu.support.errors import InsituError, Note
from insitu.support.options import Options


def check_calls(function: Function, plan: Plan) -> None:
    for call in function.calls:
        callee = function.callee(call)
        if callee is not None and not _allows_for(call, plan.summary_of(callee)):
            message = f"this call does not allow for all that the summary of @{callee.name} says"
            raise fault(message, call.place)


def _allows_for(call: Op, summary: Summary) -> bool:
    for operand in call.operands:
        if operand.index in summary.reads and not operand.reads:
            return False
        if operand.index in summary.writes and not operand.writes:
            return False
    return all(_expects(result, summary.results[result.index]) for result in call.results)


def _expects(result: Value, promised: ResultSummary) -> bool:
    if result.source is not None:
        return result.source.index == promised.equivalent
    return (
        promised.equivalent is None
        and result.ownership is promised.ownership
        and result.read_only >= promised.read_only
        and (promised.twin is None or result.twin is not None)
        and promised.aliases <= {operand.index for operand in result.incoming}
    )


def check_summary(function: Function, summary: Summary, cells: Cells, options: Options) -> None:
    _check_writes(function, summary, cells)
    returned: dict[int, list[Operand]] = {}
    for op in function.returns:
        for operand in op.operands:
            if operand.index != HIDDEN:
                returned.setdefault(operand.index, []).append(operand)
    reached_by: dict[Cell, int] = {}
    for index, operands in returned.items():
        promised = summary.results[index]
        for operand in operands:
            if promised.equivalent is not None:
                _check_equivalent(operand, promised, cells.of[operand])
            elif promised.ownership is not Ownership.ALWAYS:
                _check_aliases(operand, summary, cells.of[operand], reached_by)
    if options.convention.hands_over_results and not function.has_known_callers:
        _check_public(function, summary, returned)


def _check_writes(function: Function, summary: Summary, cells: Cells) -> None:
    seen: set[Cell] = set()
    for write in cells.writes:
        if cells.of[write] in seen:
            continue
        for cell in reach(cells.of[write], lambda cell: cell.sources, seen):
            index = _argument_in(cell)
            if index is not None and index not in summary.writes:
                raise fault(
                    f"'{write.op.name}' writes argument {index} of @{function.name}, "
                    "but the summary does not say so",
                    write.op.place,
                )


def _argument_in(cell: Cell) -> int | None:
    value = cell.value
    return value.index if value is not None and value.origin is Origin.ARGUMENT else None


def _check_equivalent(operand: Operand, promised: ResultSummary, cell: Cell) -> None:
    location = operand.location.whole if promised.reshaped else operand.location
    is_same = cell.value is not None and location is cell.value.location
    if not is_same or _argument_in(cell) != promised.equivalent:
        raise _untrue(operand, f"is not always argument {promised.equivalent}")


def _check_aliases(
    operand: Operand, summary: Summary, start: Cell, reached_by: dict[Cell, int]
) -> None:
    promised, pending = summary.results[operand.index], [start]
    while pending:
        cell = pending.pop()
        if (index := _argument_in(cell)) is not None:
            if index not in promised.aliases:
                raise _untrue(operand, f"may alias argument {index}")
        elif cell not in reached_by:
            reached_by[cell] = operand.index
            value = cell.value
            is_foreign = value is not None and (value.read_only or value.origin is Origin.MEMREF)
            if is_foreign and not promised.read_only:
                raise _untrue(operand, "may be read-only", origin_note(cell.buffer))
            pending += cell.sources
        elif (other := reached_by[cell]) != operand.index:
            # Its twin has been followed from here on, so it must promise no less.
            twin = summary.results[other]
            is_twin = promised.twin is not None and promised.twin == twin.twin
            if (
                not is_twin
                or twin.read_only > promised.read_only
                or twin.aliases - promised.aliases
            ):
                raise _untrue(operand, f"may share memory with result {other}")


def _untrue(operand: Operand, fact: str, *notes: Note) -> InsituError:
    return fault(f"result {operand.index} {fact}, against the summary", operand.op.place, *notes)


def _check_public(function: Function, summary: Summary, returned: dict[int, list[Operand]]) -> None:
    """Unseen callers take each result to be a new buffer, or an argument that they gave up."""
    donated: set[int] = set()
    for index, operands in returned.items():
        promised = summary.results[index]
        argument = promised.equivalent
        if argument is None:
            is_fit = promised.ownership is Ownership.ALWAYS
        else:
            is_fit = function.parameters[argument].writable and argument not in donated
            is_fit &= not function.address_taken
            donated.add(argument)
        if not is_fit or not all(buffer_type(o).fits(promised.layout) for o in operands):
            raise fault(
                f"result {index} of @{function.name} is neither a whole new buffer "
                "nor a donated argument",
                operands[0].op.place,
            )
