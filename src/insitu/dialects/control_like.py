"""Declares the ops of any dialect that pass values on: branches, loops and what ends their blocks.

Invariant: the values that an edge passes come last, among its op's operands as among the block
arguments or results that they arrive in. So counters and conditions need no declaring, and the
flags that tell who owns a buffer can go after them all.

    %r = my.for %low, %high, %init { ^bb0(%i, %t): ... my.yield %go_on, %next }
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise

from insitu.calls.signatures import boundary_layout
from insitu.dialects.common import rebuild, result_types, take_results
from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare_like, require_name
from insitu.program.marks import SEGMENTS
from insitu.program.models import inconsistent, traits_of
from insitu.program.nodes import HIDDEN, Block, Edge, Flow, Ownership, Turn
from insitu.program.types import MixedLists
from insitu.support.bindings import IrAttribute, IrOperation, IrValue, items, ops_in
from insitu.support.blame import blame
from insitu.support.editing import operand_types, terminator_of
from insitu.support.errors import place_of

Bound = IrValue | int | None
Bounds = Callable[[IrOperation], tuple[Bound, Bound, Bound]]


def return_like(*names: str) -> None:
    """Declares terminators that pass their operands on: to the caller, or to a branch or loop."""

    def variant(_op: IrOperation, block: Block, _gives_tensors: bool) -> str:
        return "function" if block.parent is None else ""

    yielding = {"role": Role.TERMINATE, "steers": True, "variant": variant}
    declare_like(names, describe_yield, lower_yield, **yielding)
    returning = {"role": Role.RETURN, "steers": True, "at_boundary": True}
    declare_like(names, describe_return, lower_return, "function", **returning)


def branch_like(
    *names: str,
    exhaustive: bool = False,
    may_stop: bool = True,
    segments: Sequence[str] = (SEGMENTS,),
) -> None:
    """Declares ops that run at most one of their regions, once, or jump to one of their successors.

    An op that has results, or is `exhaustive`, always runs a region, if only an empty one.
    `segments` are the attributes that list the sizes of the last groups of operands.
    """

    def variant(op: IrOperation, _block: Block, _gives_tensors: bool) -> str:
        return "jump" if len(op.successors) else ""

    for name in segments:
        require_name("segments", name)
    describe = partial(describe_branch, exhaustive=exhaustive)
    branching = {"role": Role.CONTROL, "may_stop": may_stop, "variant": variant}
    declare_like(names, describe, lower_region_op, segments=tuple(segments), **branching)
    declare_like(names, describe_jump, lower_jump, "jump", role=Role.TERMINATE, steers=True)


def loop_like(*names: str, bounds: Bounds | None = None, may_stop: bool = True) -> None:
    """Declares ops that run their region again and again, in order, or two regions in turn.

    `bounds` gives the signed lower bound, upper bound and step of the body's first argument. Each
    is a value, an int or None. Without `may_stop` the loop is sure to end.
    """
    if bounds is not None and not callable(bounds):
        raise inconsistent("`bounds` must be a function of the op")

    def known_bounds(loop: IrOperation) -> MixedLists:
        found = _bounds_of(loop, bounds)
        return [] if any(bound is None for bound in found) else [[bound] for bound in found]

    traits = {"may_stop": may_stop, "bounds": bounds and known_bounds, "segments": (SEGMENTS,)}
    describe = partial(describe_loop, bounds=bounds)
    declare_like(names, describe, lower_region_op, role=Role.CONTROL, **traits)


def _bounds_of(loop: IrOperation, bounds: Bounds | None) -> tuple[Bound, Bound, Bound]:
    try:
        lower, upper, step = bounds(loop) if bounds else (None, None, None)
        for bound in (lower, upper, step):
            if not (bound is None or isinstance(bound, int) or hasattr(bound, "uses")):
                raise TypeError(f"{bound!r} is not a value, an int or None")
    except Exception as error:
        raise blame(
            f"finding the bounds of '{loop.name}'", error, place_of(loop.location)
        ) from error
    return lower, upper, step


def describe_branch(op: Op, reader: Reader, *, exhaustive: bool) -> None:
    """One edge enters any region, and each region leaves for the results.

    Among the destinations of an edge, None stands for the results of the op.
    """
    op.flow = Flow.BRANCH
    entries: list[Block | None] = [region[0] for region in op.regions]
    passed = len(op.regions[0][0].ir.arguments) if op.regions else 0
    if len(entries) < len(op.anchor.regions) or not (exhaustive or len(op.anchor.results)):
        entries.append(None)
        if any(region[0].arguments for region in op.regions):  # Nobody would own their buffers.
            raise reader.misfit(op, "a branch that passes tensors is declared `exhaustive`")
        passed = 0
    if not entries:
        raise reader.misfit(op, "a branch has regions or successors")
    _enter(op, reader, passed, entries, whole=None not in entries)
    for region in op.regions:
        _leave(op, reader, region, (None,))


def describe_loop(op: Op, reader: Reader, *, bounds: Bounds | None) -> None:
    """Two regions run as those of an scf.while. One runs as in an scf.for: perhaps not at all."""
    op.flow = Flow.LOOP
    if len(op.regions) == 2 and bounds is None:
        before, after = op.regions
        _enter(op, reader, min(op.arity, len(before[0].ir.arguments)), (before[0],))
        _leave(op, reader, before, (after[0], None))
        _leave(op, reader, after, (before[0],))
        return
    if len(op.regions) != 1:
        raise reader.misfit(op, "a loop has one region, or two if it has no `bounds`")
    (body,) = op.regions
    carried = len(op.anchor.results)
    _enter(op, reader, carried, (body[0], None))
    _leave(op, reader, body, (body[0], None))
    if bounds is not None:
        if reader.is_unverified(op) and len(body[0].ir.arguments) == carried:
            raise reader.misfit(op, "a loop with `bounds` has a counter as its first argument")
        lower, upper, op.step = (
            bound if bound is None or isinstance(bound, int) else reader.indices.index(bound)
            for bound in _bounds_of(op.anchor, bounds)
        )
        op.may_skip = not (isinstance(lower, int) and isinstance(upper, int) and 0 <= lower < upper)


def _enter(
    op: Op, reader: Reader, count: int, destinations: Sequence[Block | None], *, whole: bool = False
) -> None:
    """Passes the op's last `count` operands to each destination."""
    span = range(op.arity - count, op.arity)
    if reader.is_unverified(op):
        _require_fit(op, reader, span, destinations, whole=whole)
    reader.connect(op, span.start, span.stop, destinations)


def _leave(op: Op, reader: Reader, region: list[Block], exits: Sequence[Block | None]) -> None:
    """Tells the terminators of a region where they pass their operands."""
    for block in region:
        block.exits = exits
        if not block.successors and reader.is_unverified(op):
            last = [end.name for end in ops_in(block.ir)][-1:]
            if not last or traits_of(last[0]).side_effects.role is not Role.TERMINATE:
                raise reader.misfit(op, "each way out of its regions is declared as return-like")


def _require_fit(
    op: Op, reader: Reader, span: range, destinations: Sequence[Block | None], *, whole: bool
) -> None:
    """Refuses an edge whose operands do not line up with the values that they arrive in.

    They must match the last of those, and all the tensors. With `whole`, they must match all.
    """
    owner = op if op.regions or op.block.parent is None else op.block.parent
    passed = operand_types(op.anchor)[max(span.start, 0) : span.stop]
    for block in destinations:
        types = list(block.ir.arguments.types if block else owner.anchor.results.types)
        first = len(types) - len(span)
        tensors = block.arguments if block else owner.results
        is_left_out = any(tensor.index < first for tensor in tensors)
        is_left_out |= first > 0 and (whole or block is None)
        if min(span.start, first) < 0 or types[first:] != passed or is_left_out:
            where = "the arguments of a block" if block else f"the results of '{owner.name}'"
            wanted = ", ".join(map(str, types))
            raise reader.misfit(op, f"the operands that it passes match {where}: ({wanted})")


def _require_last(op: Op, reader: Reader) -> None:
    if op.anchor != terminator_of(op.block.ir) or op.regions or len(op.anchor.results):
        raise reader.misfit(op, "a terminator ends its block, and has no regions and no results")


def _require_passed(op: Op, reader: Reader) -> None:
    """Refuses a terminator that only reads a tensor: the frees on its edge come before it runs."""
    if any(not operand.targets for operand in op.operands):
        raise reader.misfit(op, "a terminator passes on each tensor that it takes")


def lower_region_op(op: Op, b: Rewriter) -> None:
    """Retypes a loop or branch. Ownership flags go after its other operands and results."""
    (edge,) = op.edges
    if not op.results and all(operand.index == HIDDEN for operand in op.operands):
        b.keep()
        return
    operands = op.inputs
    for operand in op.operands:
        if operand.index != HIDDEN and operand.index not in edge.span:
            operands[operand.index] = b.buffer(operand)
    operands = b.pass_edge(edge, operands)
    changed = _resized_segments(op, b, [len(operands) - edge.span.start])
    take_results(op, b, rebuild(op, b, operands, result_types(op, b), **changed).results)


def _resized_segments(op: Op, b: Rewriter, counts: list[int]) -> dict[str, IrAttribute]:
    """The attributes that give the sizes of the op's groups of operands, where those change.

    `counts` has the new number of operands of each edge.
    """
    attributes, changed = op.anchor.attributes, {}
    # By the end of each span of operands: how many it gains.
    grown = {e.span.stop: n - len(e.span) for e, n in zip(op.edges, counts, strict=True) if e.span}
    if not any(grown.values()):
        return {}
    for name in op.model.traits.segments:
        if name in attributes:
            sizes = items(attributes[name])
            groups = pairwise(accumulate(sizes, initial=op.arity - sum(sizes)))
            sizes = [sum(1 + grown.get(n + 1, 0) for n in range(*group)) for group in groups]
            changed[name] = b.segments(*sizes)
    return changed


def describe_yield(op: Op, reader: Reader) -> None:
    exits, parent = op.block.exits, op.block.parent
    if exits is None or parent is None:
        reader.leave_on_tensors(op, is_error=False)  # Its parent has been dealt with.
        return
    count = len(parent.anchor.results) if None in exits else len(parent.edges[0].span)
    span = range(op.arity - count, op.arity)
    if is_unverified := reader.is_unverified(op) or reader.is_unverified(parent):
        _require_last(op, reader)
        _require_fit(op, reader, span, exits, whole=False)
    for operand in reader.connect(op, span.start, span.stop, exits).operands:
        operand.turn = Turn.EDGE
    if is_unverified:
        _require_passed(op, reader)
        # A tensor that the parent takes and does not pass on is read for as long as that runs.
        for operand in parent.operands:
            if not operand.targets:
                reader.hidden_operand(op, operand.value)


def lower_yield(op: Op, b: Rewriter) -> None:
    (edge,) = op.edges
    operands = b.pass_edge(edge, op.inputs)
    if edge.operands:
        rebuild(op, b, operands, ())
    else:
        b.keep()


def describe_return(op: Op, reader: Reader) -> None:
    options, function = reader.options, reader.function
    if reader.is_unverified(op):
        _require_last(op, reader)
        if operand_types(op.anchor) != function.type.results:
            raise reader.misfit(op, f"its operands match the results of @{function.name}")
    op.edges = (Edge(list(op.operands), ()),)
    function.returns.append(op)
    is_fixed = options.function_boundary_type_conversion != "infer-layout-map"
    if is_fixed and not options.convention.hands_over_results:
        for operand in op.operands:
            operand.demand = boundary_layout(operand.value.type, options)


def lower_return(op: Op, b: Rewriter) -> None:
    (edge,) = op.edges
    operands, results = op.inputs, b.summaries[b.function].results
    provisions = b.provisions[b.function]
    for operand in edge.operands:
        result = results[operand.index]
        if operand in b.edits.deliveries:
            operands[operand.index] = b.deliver(operand)
        elif provisions.is_returned(operand.index):
            operands[operand.index] = b.pass_operand(operand, result.layout)
        if result.ownership is Ownership.SOMETIMES:
            operands.append(b.pass_flag(operand))
    b.leave(edge)
    b.free_arenas()
    rebuild(op, b, provisions.returned(operands), ())


def describe_jump(op: Op, reader: Reader) -> None:
    """Each successor takes as many operands as it has arguments, in their order."""
    counts = [len(successor.ir.arguments) for successor in op.block.successors]
    spans = pairwise(accumulate(counts, initial=op.arity - sum(counts)))
    if is_unverified := reader.is_unverified(op):
        _require_last(op, reader)
    for (first, end), successor in zip(spans, op.block.successors, strict=True):
        if is_unverified:
            _require_fit(op, reader, range(first, end), (successor,), whole=True)
        reader.connect(op, first, end, (successor,))
    if is_unverified:
        _require_passed(op, reader)


def lower_jump(op: Op, b: Rewriter) -> None:
    """An edge that copies or frees gets a block of its own, unless it is the only edge."""
    if not any(edge.operands or b.has_own_code(edge) for edge in op.edges):
        b.keep()
        return
    inputs = op.inputs
    operands, counts, targets = inputs[: op.edges[0].span.start], [], []
    for edge, successor in zip(op.edges, op.block.successors, strict=True):
        first, target = edge.span.start, successor.ir
        passed = inputs[first : edge.span.stop]
        is_misprinted = op.model.traits.misprints and edge is op.edges[0] and bool(edge.operands)
        if is_misprinted or (len(op.edges) > 1 and b.has_own_code(edge)):
            target = op.block.ir.create_after()
            with b.inside(target):
                b.create("cf.br", b.pass_edge(edge, passed, first), successors=[successor.ir])
            passed = []
        else:
            passed = b.pass_edge(edge, passed, first)
        operands += passed
        counts.append(len(passed))
        targets.append(target)
    rebuild(op, b, operands, (), targets, **_resized_segments(op, b, counts))
