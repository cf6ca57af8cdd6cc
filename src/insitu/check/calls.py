"""Checks each summary against its function's body.

Invariant: a function writes and aliases no more than its summary says, so a call can be checked by
the summary alone. What it reads is checked with its contents, and who owns a result with its frees.
"""

from insitu.calls.summaries import ResultSummary, Summary
from insitu.check.addresses import require_fit
from insitu.check.cells import Cell, Cells
from insitu.check.faults import fault, fault_of, origin_note
from insitu.check.replay import Replay
from insitu.program.nodes import Function, Operand, Origin, Ownership
from insitu.support.errors import InsituError, Note
from insitu.support.graphs import first_to_reach
from insitu.support.options import Options


def check_summary(replay: Replay, summary: Summary, cells: Cells, options: Options) -> None:
    function = replay.function
    _check_writes(function, summary, cells)
    reached_by: dict[Cell, int] = {}
    for operand in sorted(replay.returned, key=lambda operand: operand.index):
        promised = summary.results[operand.index]
        if promised.equivalent is not None:
            _check_equivalent(operand, promised, cells)
        elif promised.ownership is not Ownership.ALWAYS:
            _check_aliases(operand, summary, cells, reached_by)
        # Upstream's layouts look through a last cast.
        if options.convention.tailors_private_functions and operand not in replay.edits.deliveries:
            require_fit(operand.op, replay.plan.type_of(operand), promised.layout)
    if not function.has_known_callers and options.convention.hands_over_results and replay.returned:
        _check_public(function, summary, options)


def _check_writes(function: Function, summary: Summary, cells: Cells) -> None:
    writes = {cells.of[write]: write.op for write in reversed(cells.writes)}
    for cell, written in first_to_reach(reversed(writes), lambda cell: cell.sources).items():
        index = _argument_in(cell)
        if index is not None and index not in summary.writes:
            does = f"writes argument {index} of @{function.name}, but the summary does not say so"
            raise fault_of(writes[written], does)


def _argument_in(cell: Cell) -> int | None:
    value = cell.value
    return value.index if value is not None and value.origin is Origin.ARGUMENT else None


def _check_equivalent(operand: Operand, promised: ResultSummary, cells: Cells) -> None:
    cell, regions = cells.of[operand], cells.replay.regions
    region = regions[operand].whole if promised.reshaped else regions[operand]
    is_same = cell.value is not None and region is regions[cell.value]
    if not is_same or _argument_in(cell) != promised.equivalent:
        raise _untrue(operand, f"is not always argument {promised.equivalent}")


def _check_aliases(
    operand: Operand, summary: Summary, cells: Cells, reached_by: dict[Cell, int]
) -> None:
    promised, pending = summary.results[operand.index], [cells.of[operand]]
    while pending:
        cell = pending.pop()
        if (index := _argument_in(cell)) is not None:
            if index not in promised.aliases:
                raise _untrue(operand, f"may alias argument {index}")
        elif cell not in reached_by:
            reached_by[cell] = operand.index
            value = cell.value
            is_inputs = value is not None and value.origin is Origin.MEMREF
            if (is_inputs or value in cells.replay.flow.read_only) and not promised.read_only:
                raise _untrue(operand, "may be read-only", origin_note(cell.buffer))
            pending += cell.sources
        elif (other := reached_by[cell]) != operand.index:
            # The other result has been followed from here on, so it must promise no less.
            earlier = summary.results[other]
            group = promised.alias_group
            is_grouped = group is not None and group == earlier.alias_group
            is_less = earlier.read_only > promised.read_only or earlier.aliases - promised.aliases
            if is_less or not is_grouped:
                raise _untrue(operand, f"may share memory with result {other}")


def _untrue(operand: Operand, fact: str, *notes: Note) -> InsituError:
    return fault(f"result {operand.index} {fact}, against the summary", operand.op.place, *notes)


def _check_public(function: Function, summary: Summary, options: Options) -> None:
    """Unseen callers take each result to be a new buffer, or an argument that they gave up."""
    donated: set[int] = set()
    for index, promised in summary.results.items():
        argument = promised.equivalent
        if argument is None:
            is_fit = promised.ownership is Ownership.ALWAYS
        else:
            is_fit = function.is_writable(argument, donate=options.donate)
            is_fit &= argument not in donated and not function.address_taken
            donated.add(argument)
        if not is_fit:
            problem = "is neither a whole new buffer nor a donated argument"
            raise fault(f"result {index} of @{function.name} {problem}", function.returns[0].place)
