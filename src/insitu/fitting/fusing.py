"""Computes the elements of a tensor in the one op that reads them, so that it needs no buffer.

    %wide = arith.extf %x : tensor<4096xf32> to tensor<4096xf64>
    %sum = linalg.reduce ins(%wide) ...         // becomes one linalg.generic on %x

Invariant: the reader keeps its loops and its own operations, so a reduction keeps its order.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from insitu.fitting.building import Builder
from insitu.fitting.freedom import may_rebuild
from insitu.fitting.goals import Goal
from insitu.fitting.nests import ELEMENTWISE, Nest
from insitu.fitting.outcome import Change, Kind
from insitu.fitting.reliefs import Relief
from insitu.fitting.survey import Profile, is_needed
from insitu.program.marks import marks_of
from insitu.program.nodes import Op, Operand
from insitu.support.bindings import IrValue, bindings_of, ops_in
from insitu.support.editing import all_ops, entry_of

MOST_OPS = 16  # that are fused into one
_OF_SCALAR_OPS = {"fastmath", "overflowFlags", "predicate"}  # attributes that fusion keeps


def fusions(profile: Profile, goal: Goal) -> Iterator[Relief]:
    """A relief for each operand that can be fused into its reader, where that lowers the peak."""
    is_hot = profile.levels > goal.bytes
    for reader in filter(partial(_may_fuse, profile), profile.ops):
        at, nest = profile.position(reader), profile.survey.nest(reader)
        for use in reader.operands:
            # One that is read many times over would be computed as often.
            is_read_once = use.visits == 1 and not use.writes and profile.freed_bytes(use.value)
            if nest and is_read_once and (ops := _fusible(profile, use, at)):
                inputs = {
                    profile.base(each.value): None for op in ops for each in profile.reads(op)
                }
                kept = [each for each in inputs if each.op not in ops]
                longer = sum(
                    profile.freed_bytes(each) for each in kept if profile.last_use(each) < at
                )
                is_taken = any(profile.shares_buffer(use.value, each) for each in reader.results)
                start, end = profile.position(ops[-1]), at + (not is_taken)
                saved = profile.freed_bytes(use.value) - longer
                if saved > 0 and is_hot[start:end].any() and _keeps_extents(profile, use, ops):
                    apply = partial(_fuse, profile, reader, ops)
                    yield Relief(
                        start, end, saved, 0, [*ops, reader], [each.op for each in kept], apply
                    )


def _may_fuse(profile: Profile, op: Op) -> bool:
    """Whether its body can go into a linalg.generic, with no attribute of the op lost."""
    if not profile.survey.nest(op) or profile.does_no_work(op) or not profile.is_pure(op):
        return False
    return marks_of(op).keys() <= _OF_SCALAR_OPS and may_rebuild(profile, op, profile.position(op))


def _fusible(profile: Profile, use: Operand, at: int) -> list[Op]:
    """The elementwise ops that lead only to this use, in their order."""
    found: list[Op] = []
    pending = [use]
    while pending and len(found) < MOST_OPS:
        value = pending.pop(0).value
        op = profile.producer(value)
        if not op or len(op.results) > 1 or sum(map(is_needed, value.uses)) > 1:
            continue
        nest = (
            profile.survey.nest(op)
            if _may_fuse(profile, op) and not profile.is_blank(value)
            else None
        )
        if not (nest and all(nest.parallel) and op.destination and op.destination.indexing):
            continue
        is_plain = not (is_needed(op.destination) or all_ops(op.anchor, ["linalg.index"]))
        if is_plain and may_rebuild(profile, op, at):
            found.append(op)
            pending += (each for each in op.operands if is_needed(each) and each.visits == 1)
    return sorted(found, key=lambda op: op.start)


def _maps_of(
    profile: Profile, op: Op, element: Any, fused: Sequence[Op]
) -> Iterator[tuple[Op, int, Any]]:
    """Each input of the fused op: whose operand it is, and its map from the reader's loops."""
    nest = profile.survey.nest(op)
    assert nest is not None
    made = {
        use.index: use.value.op for use in op.operands if use.value.op in fused and is_needed(use)
    }
    for number in range(nest.outputs):
        map_ = nest.maps[number] if element is None else _composed(nest, number, element)
        if inner := made.get(number):
            yield from _maps_of(profile, inner, map_, fused)
        else:
            yield op, number, map_


def _composed(nest: Nest, number: int, element: Any) -> Any:
    """The map from the reader's loops to operand `number`, given the map to the op's result."""
    ir = bindings_of(element)
    at = dict(zip((index.loop for index in nest.subscripts[-1]), element.results, strict=True))
    loops = ir.AffineMap.get(element.n_dims, 0, [at[loop] for loop in range(len(nest.extents))])
    return ir.AffineMap.get(
        element.n_dims, 0, [e.compose(loops) for e in nest.maps[number].results]
    )


def _keeps_extents(profile: Profile, use: Operand, fused: Sequence[Op]) -> bool:
    """Whether each loop still finds its length in some operand, and no operand is too long."""
    nest, ir = profile.survey.nest(use.op), bindings_of(use.op.anchor)
    assert nest is not None
    leaves = [(op.inputs[n].type, map_) for op, n, map_ in _maps_of(profile, use.op, None, fused)]
    leaves += zip((each.type.ir for each in use.op.results), nest.maps[nest.outputs :], strict=True)
    lengths = {
        (index.position, size)
        for type_, map_ in leaves
        for index, size in zip(map_.results, getattr(type_, "shape", ()), strict=True)
        if isinstance(index, ir.AffineDimExpr)
    }
    return lengths == set(enumerate(nest.extents))


def _fuse(profile: Profile, reader: Op, fused: Sequence[Op]) -> Change:
    nest, b = profile.survey.nest(reader), Builder(reader.anchor)
    assert nest is not None
    leaves = list(_maps_of(profile, reader, None, fused))
    inputs = [op.inputs[number] for op, number, _ in leaves]
    types = [result.type.ir for result in reader.results]
    outputs = reader.inputs[nest.outputs :] or list(map(b.blank, types))
    for use in (use for use in reader.operands if use.writes and use.value.op in fused):
        outputs[use.index - nest.outputs] = b.blank(use.value.type.ir)  # It only gives the shape.
    maps = [*(map_ for *_, map_ in leaves), *nest.maps[nest.outputs :]]
    kinds = (f"#linalg.iterator_type<{'parallel' if p else 'reduction'}>" for p in nest.parallel)
    attributes = {
        "indexing_maps": b.ir.ArrayAttr.get([*map(b.ir.AffineMapAttr.get, maps)]),
        "iterator_types": b.parsed(f"[{', '.join(kinds)}]"),
        "operandSegmentSizes": b.segments(len(inputs), len(outputs)),
    }
    generic = b.create("linalg.generic", [*inputs, *outputs], types, attributes, regions=1)
    elements = [getattr(each.type, "element_type", each.type) for each in (*inputs, *outputs)]
    body = b.new_block(generic, elements)
    arguments = list(body.arguments)
    scalars = {(op, number): each for (op, number, _), each in zip(leaves, arguments, strict=False)}

    def compute(op: Op, olds: Sequence[IrValue] = ()) -> list[IrValue]:
        made = {use.index: use.value.op for use in op.operands}
        count = op.arity - (0 if op.name.startswith(ELEMENTWISE) else len(op.results))
        taken = [scalars.get((op, n)) or compute(made[n] or op)[0] for n in range(count)]
        return _scalar_body(b, op, [*taken, *olds])

    with b.inside(body):
        b.create("linalg.yield", compute(reader, arguments[len(inputs) :]))
    for old, new in zip(reader.anchor.results, generic.results, strict=True):
        old.replace_all_uses_with(new)
    return Change.of(Kind.FUSION, [*fused, reader])


def _scalar_body(b: Builder, op: Op, scalars: Sequence[IrValue]) -> list[IrValue]:
    """Builds what the op does to one element of each operand."""
    if op.name.startswith(ELEMENTWISE):
        types = [result.type.plain.element for result in op.results]
        return list(b.clone(op.anchor, scalars[: op.arity], types).results)
    copy = b.clone(op.anchor, ())
    body = entry_of(copy)
    for argument, scalar in zip(body.arguments, scalars, strict=False):
        argument.replace_all_uses_with(scalar)
    *inner, end = ops_in(body)
    for each in inner:
        each.move_before(copy)
    yielded = list(end.operands)
    copy.erase()
    return yielded
