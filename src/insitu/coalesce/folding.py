"""Chooses the transposes and packs of constants that are done at compile time.

    %w = arith.constant dense_resource<qkv> : tensor<2304x768xf32>    // is left out, with its blob
    %q = tensor.extract_slice %w[0, 0] [768, 768] [1, 1]              // is left out
    %t = linalg.transpose ins(%q) outs(%empty) permutation = [1, 0]   // becomes a constant

Invariant: the module does not grow. Data is folded only if nothing else in the module needs it,
and its new constants together have no more elements than it had.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from math import prod
from operator import attrgetter
from typing import NamedTuple

from insitu.analysis.dataflow import Dataflow, Recipe
from insitu.program import weights
from insitu.program.marks import marks_of
from insitu.program.nodes import Constraint, Function, Op, Program, Value
from insitu.program.rearrangements import Rearrangement, rearrangement_of, sizes_of
from insitu.support.bindings import IrAttribute
from insitu.support.limits import SEARCH, give_up
from insitu.support.options import Options

# Each op that gives a new constant, with its recipe. One that is left out has None.
Folded = dict[Op, Recipe | None]


class Folds(NamedTuple):
    """Of the whole module."""

    ops: Mapping[Op, Recipe | None] = {}
    lacks_data: Callable[[IrAttribute], bool] = lambda _: False  # It reads each weight only once.


NO_FOLDS = Folds()


def choose_folds(program: Program, options: Options) -> Folds:
    if not (options.fold_constants and options.strided_views):
        return NO_FOLDS
    return Folds(_folded_ops(program), cache(weights.lacks_data))


def _folded_ops(program: Program) -> Folded:
    constants = [(f, op) for f in program.functions for op in f.ops if op.model.traits.constant]
    trees = {op: _dissolve(op.results[0], op, (), function) for function, op in constants}
    if not any(map(_is_worth_folding, trees.values())):
        return {}
    # Constants with equal data share a global, and resources with one name share a blob.
    groups: defaultdict[Hashable, list[Op]] = defaultdict(list)
    for op in trees:
        groups[weights.resource_of(op.detail) or (op.detail,)].append(op)
    mentions = cache(partial(weights.count_resources, program.root))
    folded: Folded = {}
    for name, group in groups.items():
        found = _joined(trees[op] for op in group)
        if found is None or not _is_worth_folding(found) or _grows(group, found):
            continue
        if not isinstance(name, bytes):
            folded |= found if weights.holds_numbers(group[0].detail) else {}
        elif (data := weights.read_data(group[0].detail)) and mentions()[name] == len(group):
            is_readable = all(weights.has_whole_elements(op.detail, data) for op in group)
            folded |= found if is_readable else {}
    return folded


def _dissolve(
    value: Value, constant: Op, steps: tuple[Rearrangement, ...], function: Function
) -> Folded | None:
    """The ops that must be folded for `value` to need no buffer. None if it needs one anyway."""
    assert value.op is not None
    if len(steps) == SEARCH.folded_steps:
        give_up("folded_steps")
        return None
    found: Folded = {value.op: None}
    for use in value.uses:
        op = use.op
        step = rearrangement_of(op) if use is op.operands[0] else None
        if step is None or not _can_go(op, function):
            return None
        result, further = op.results[0], (*steps, step)
        if (later := _dissolve(result, constant, further, function)) is not None:
            found |= later
        elif result.view is None and _can_be_constant(result, function):
            found[op] = Recipe(constant, further)
        else:
            return None
    return None if marks_of(value.op) else found


def _can_go(op: Op, function: Function) -> bool:
    """Whether nobody asks for the op itself, or for the memory that it would write."""
    if marks_of(op) or any(operand in function.pinned for operand in op.operands):
        return False
    return all(_is_blank(operand.value) for operand in op.operands if operand.writes)


def _is_blank(value: Value) -> bool:
    """Like a `tensor.empty`, and unlike an `alloc_tensor`, which may ask for a memory space."""
    source = value.source
    return source is not None and source.op.model.traits.pure and source.value.ir is None


def _can_be_constant(value: Value, function: Function) -> bool:
    """Whether each user could work on a copy, if it has to write."""
    is_free = (use.constraint is not Constraint.IN_PLACE for use in value.uses)
    return all(is_free) and not any(use in function.pinned for use in value.uses)


def _is_worth_folding(found: Folded | None) -> bool:
    """A copy that moves no element is a view, which costs nothing either."""
    recipes = filter(None, found.values()) if found else ()
    return any(step.moves_elements for recipe in recipes for step in recipe.steps)


def _joined(trees: Iterable[Folded | None]) -> Folded | None:
    found: Folded = {}
    for tree in trees:
        if tree is None:
            return None
        found |= tree
    return found


def _grows(constants: Sequence[Op], found: Folded) -> bool:
    """Results that are made in the same way share one constant."""
    made = {recipe.key(op): op.results[0] for op, recipe in found.items() if recipe}
    count = sum(prod(sizes_of(result) or ()) for result in made.values())
    return count > min(prod(sizes_of(op.results[0]) or ()) for op in constants)


def fold_constants(flow: Dataflow, folds: Folds) -> Dataflow:
    """Takes the folded ops out, so that each result is read-only memory of its own."""
    folded = {op: folds.ops[op] for op in flow.ops if op in folds.ops} if folds.ops else {}
    if not folded:
        return flow
    operands = {operand for op in folded for operand in op.operands}
    results = dict.fromkeys(op.results[0] for op in folded)
    used = {operand.value for operand in operands}
    uses = {value: [use for use in flow.uses[value] if use not in operands] for value in used}
    return replace(
        flow,
        ops=[op for op in flow.ops if op not in folded],
        value={operand: value for operand, value in flow.value.items() if operand not in operands},
        targets=flow.targets.plus(dict.fromkeys(operands, ())),
        uses=flow.uses.plus(uses),
        source=flow.source.plus(results),
        view=flow.view.plus(results),
        writes=flow.writes - operands,
        read_only=flow.read_only | results.keys(),
        folded=folded,
    )


def with_folded_ops(flow: Dataflow) -> Dataflow:
    """Puts them back once all is placed, since a plan has every op of its program."""
    if not flow.folded:
        return flow
    return replace(flow, ops=sorted([*flow.function.ops, *flow.added], key=attrgetter("start")))
