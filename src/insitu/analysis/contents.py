"""What is known of each value's contents, and whether anyone reads them.

Contents need no copy if they are undefined, can be filled in again, or are never read. Each fact
here holds on every path, whatever is decided later.
"""

from collections.abc import Collection, Mapping, Sequence, Set

from insitu.analysis.coverage import Coverage
from insitu.analysis.dataflow import Dataflow
from insitu.program.nodes import HIDDEN, Operand, Origin, Splat, Value
from insitu.support.bindings import IrValue
from insitu.support.options import Options
from insitu.support.records import record


@record
class Contents:
    undefined: Set[Value]
    splats: Mapping[Value, Splat]
    sizes: Mapping[Value, Sequence[IrValue]]  # the dynamic ones, where no buffer need be asked
    swept: Mapping[Value, Operand]  # those that updates have covered, with the first one's operand
    read: Set[Value]
    needed: Set[Operand]  # the uses that read their value, by themselves or through an alias


def trace_contents(flow: Dataflow, options: Options) -> Contents:
    """Views of an empty tensor are empty, and views of a splat are splats."""
    undefined = {value for value in flow.value.values() if value.undefined}
    sizes = {value: value.sizes for value in undefined if value.sizes is not None}
    splats: dict[Value, Splat] = {}
    swept: dict[Value, Operand] = {}
    # Shared outputs that start undefined. Their windows are so too, but they themselves hold the
    # tiles of the other iterations, which no write may destroy.
    blank: set[Value] = set()
    coverage = (
        Coverage(flow, splats) if options.recompute_fills and flow.function.has_sweeps else None
    )
    for value in flow.values:
        source, splat, known = flow.source[value], value.splat, value.sizes
        if source is not None:
            before = flow.value[source]
            if source not in flow.writes and not source.on_memref:
                splat = None if value.type.shape is None else splats.get(before)
                if before in undefined or before in blank:
                    undefined.add(value)
            if known is None and flow.view[value] is None and source.index != HIDDEN:
                known = sizes.get(before)
        # What a back edge brings is not marked yet, so no loop's phi counts as undefined.
        elif value.origin is Origin.PHI and all(flow.value[o] in undefined for o in value.incoming):
            undefined.add(value)
        elif value.mirrors and options.recompute_fills:
            init = flow.value[value.mirrors]
            if init in undefined or init in blank:
                blank.add(value)
        if coverage and (run := coverage.whole_run(value)):
            splat, swept[value] = run.splat and run.splat._replace(is_scheduled=True), run.first
        if splat is not None:
            splats[value] = splat
        if known is not None:
            sizes[value] = known
    windows = (use for value in blank for use in flow.uses[value] if _is_view(use, flow))
    unread = {*swept.values(), *windows} if swept or blank else ()
    return Contents(undefined, splats, sizes, swept, *_trace_reads(flow, unread))


def _trace_reads(flow: Dataflow, unread: Collection[Operand]) -> tuple[set[Value], set[Operand]]:
    """A use by a view or an edge counts as a read if what it leads to is read."""
    read: set[Value] = set()
    pending = list(filter(flow.reads.__getitem__, flow.value))
    if unread:
        pending = [operand for operand in pending if operand not in unread]
    for operand in pending:
        value = flow.value[operand]
        if value in read:
            continue
        read.add(value)
        source = flow.source[value]
        if source is None:
            arriving = (each for each in flow.incoming.get(value, ()) if each not in unread)
            pending += [each for each in arriving if _can_arrive(each, value)]
        elif source not in flow.writes and source not in unread:
            pending.append(source)
    return read, set(pending)


def _is_view(use: Operand, flow: Dataflow) -> bool:
    return not (flow.reads[use] or use in flow.writes or use.op.edges)


def _can_arrive(operand: Operand, phi: Value) -> bool:
    """The init of a loop that is sure to run never goes straight to the loop's result."""
    return operand.op.may_skip or operand.op is not phi.op
