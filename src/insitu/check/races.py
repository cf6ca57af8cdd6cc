"""Tries iterations of each scf.forall against each other, for tiles that they have in common.

Invariant: the planner's proof, which is for all iterations at once, is not used. This only looks
for a counterexample among the first few, with a number put in for each index from outside.
"""

from contextlib import suppress
from functools import cache
from itertools import combinations, product
from math import prod

from insitu.check.faults import fault_of
from insitu.check.replay import Replay
from insitu.program.chains import chain
from insitu.program.enumeration import Evaluation, UnknownIndexError
from insitu.program.index_ops import constant_of
from insitu.program.indices import Index, Symbol, split
from insitu.program.nodes import HIDDEN, Block, Op, Operand, Value
from insitu.program.types import extents
from insitu.program.views import Slice
from insitu.support.bindings import bindings_of

TRIED = 3  # values of each counter
STAND_IN = 5

Iteration = tuple[int, ...]


def check_iterations(replay: Replay) -> None:
    """No body may read a shared output where another iteration inserts.

    A plan may let the body read the output in place of its init, or the other way round. The first
    is right only for the very tile that the iteration inserts, if no other has an element of that.
    """
    reads: dict[Value, list[Operand]] = {}
    tiles_of = cache(_tiles_of)
    for operand, value in replay.flow.value.items():
        if value is not operand.value and operand not in replay.flow.replaced:
            stand_in = replay.copy_of.get(value, value)
            if not _starts_as(operand.value, stand_in):
                _check_own_tile(operand, stand_in, tiles_of(stand_in))
        if value.mirrors and operand.index != HIDDEN and operand not in replay.flow.replaced:
            is_tensors = not operand.unbufferized and not operand.op.model.traits.exposes
            if is_tensors and operand in replay.needed:
                reads.setdefault(value, []).append(operand)
    for phi, uses in reads.items():
        _check_output(phi, uses)


def _tiles_of(phi: Value) -> list[Slice]:
    inserts = (use for use in phi.uses if use.takes_tile)
    return [use.window for use in inserts if isinstance(use.window, Slice)]


def _check_own_tile(operand: Operand, phi: Value, tiles: list[Slice]) -> None:
    """The operand names an init, but is given its shared output."""
    window = operand.targets[0].view if operand.targets else None
    is_own = isinstance(window, Slice) and [tile.box for tile in tiles] == [window.box]
    if not (is_own and _starts_as(phi, operand.value)):
        raise fault_of(operand.op, "reads a shared output outside the tile of its own iteration")


def _starts_as(phi: Value, init: Value) -> bool:
    """Whether `phi` is a shared output that has the elements of `init`, perhaps through others."""
    inits = chain(phi, lambda value: value.mirrors.value if value.mirrors else None)
    return init in inits


def _check_output(phi: Value, reads: list[Operand]) -> None:
    assert phi.mirrors is not None
    values = _first_values(phi.mirrors.op)
    moved = [use for use in reads if use.value is not phi]
    for tile in _tiles_of(phi) if values is not None else ():
        try:
            is_wrong = (_any_meet if moved else _stands_still)(tile, phi.block, values or [])
        except UnknownIndexError:
            is_wrong = bool(moved)
        if is_wrong:
            read = (moved or reads)[0].op
            raise fault_of(read, "reads a shared output where another iteration may write it")


def _first_values(op: Op) -> list[range] | None:
    """None if a bound or a step is only known at run time, and no constant."""
    dynamic, columns, ir = iter(op.inputs), [], bindings_of(op.anchor)
    for name in ("staticLowerBound", "staticUpperBound", "staticStep"):
        numbers = extents(op.anchor.attributes[name])
        known = [constant_of(next(dynamic), ir) if n is None else n for n in numbers]
        if None in known:
            return None
        columns.append([n or 0 for n in known])
    return [range(*bounds)[:TRIED] for bounds in zip(*columns, strict=True) if bounds[2] > 0]


def _number(index: Index, body: Block, iteration: Iteration, *, is_size: bool = False) -> int:
    def of(symbol: Symbol) -> int:
        if symbol.point < body.start and symbol.expansion is None and symbol.factors is None:
            return STAND_IN
        for counter, number in zip(body.ir.arguments, iteration, strict=False):
            if symbol.ir is not None and counter == symbol.ir:
                return number
        with suppress(UnknownIndexError):
            counters = list(body.ir.arguments)[: len(iteration)]
            return Evaluation(counters, [iteration], bindings_of(body.ir)).of(symbol.ir)[0]
        if is_size and symbol.clamps is not None:
            return max(0, _number(symbol.clamps, body, iteration, is_size=True))
        if is_size and symbol.bound is not None:
            return _number(symbol.bound, body, iteration)
        if symbol.expansion is not None:
            return _number(symbol.expansion, body, iteration)
        if symbol.factors is None:
            raise UnknownIndexError
        return prod(map(of, symbol.factors))

    terms, constant = split(index)
    return constant + sum(scale * of(symbol) for symbol, scale in terms)


def _any_meet(tile: Slice, body: Block, values: list[range]) -> bool:
    def reach(iteration: Iteration) -> list[range | None]:
        spans: list[range | None] = []
        for offset, size, stride in tile.box:
            try:
                first = _number(offset, body, iteration) % 2**64
                count = _number(size, body, iteration, is_size=True)
                step = _number(stride, body, iteration)
                ends = first, first + (count - 1) * step
                spans.append(range(min(ends), max(ends) + 1, abs(step) or 1)[: max(count, 0)])
            except UnknownIndexError:
                spans.append(None)
        return spans

    # With many counters, each pair of them is varied in turn.
    for pair in combinations(range(len(values)), min(2, len(values))):
        tried = [each if number in pair else each[:1] for number, each in enumerate(values)]
        for one, other in combinations(map(reach, product(*tried)), 2):
            if all(map(_share_an_index, one, other)):
                return True
    return False


def _share_an_index(one: range | None, other: range | None) -> bool:
    """If they have one, they have one within a period of where the later of them starts."""
    if one is None or other is None:  # It is not known, so it may be anywhere.
        return True
    early, late = sorted((one, other), key=lambda span: span.start)
    return any(index in early for index in late[: early.step])


def _stands_still(tile: Slice, body: Block, values: list[range]) -> bool:
    """Whether the first step of some counter leaves the tile where it is."""
    sums = (s.expansion or 0 for span in tile.box for s, _ in split(span.offset)[0])
    if not all(values) or any(s.factors for each in sums for s, _ in split(each)[0]):
        return False
    first = tuple([each[0] for each in values])
    nexts = [(*first[:n], each[1], *first[n + 1 :]) for n, each in enumerate(values) if each[1:]]
    offsets = [[_number(span.offset, body, at) for span in tile.box] for at in (first, *nexts)]
    return offsets[0] in offsets[1:]
