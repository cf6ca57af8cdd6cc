"""Gives each user of an empty tensor or a splat a buffer of its own.

An exporter's CSE makes all layers share one `tensor.empty` and one fill. Neither has contents worth
sharing, and tying their users to one buffer only costs copies and memory.
"""

from collections.abc import Container
from dataclasses import replace

from insitu.analysis.problem import Problem
from insitu.program.nodes import Operand, Origin, Turn, Value
from insitu.program.views import Slice


def unshare(problem: Problem) -> Problem:
    flow, contents = problem.flow, problem.contents
    if not problem.options.recompute_fills:
        return problem
    # A splat that is only inserted somewhere is filled in right there.
    static = (value for value in contents.splats if value.type.is_static)
    inserted = (use for value in static for use in flow.uses[value] if use.inserted_at)
    refilled = {use for use in inserted if use not in problem.new}
    detached: dict[Operand, None] = {}
    kept: dict[Value, list[Operand]] = {}
    for value in flow.values:
        is_plain = value in contents.undefined or value in contents.splats
        if is_plain and _can_be_made_anywhere(value, detached, problem):
            detached.update({use: None for use in flow.uses[value] if _can_detach(use, problem)})
            kept[value] = [use for use in flow.uses[value] if use not in detached]
    if not (refilled or detached):
        return problem
    return replace(
        problem,
        flow=replace(flow, uses=flow.uses.plus(kept)),
        contents=replace(contents, needed=contents.needed - refilled) if refilled else contents,
        new={**problem.new, **detached},
        refilled=problem.refilled | refilled,
    )


def _can_be_made_anywhere(value: Value, detached: Container[Operand], problem: Problem) -> bool:
    """Whether its sizes are known, and nobody expects it in one particular buffer."""
    if not value.type.is_static and value not in problem.contents.sizes:
        return False
    uses = problem.flow.uses[value]
    if any(use.targets and isinstance(use.targets[0].view, Slice) for use in uses):
        return False  # Tiles are cut from it, so it serves as one buffer.
    source = problem.flow.source[value]
    if source is None:
        return value.origin is Origin.CONSTANT
    return source in detached or problem.is_fresh(source)


def _can_detach(use: Operand, problem: Problem) -> bool:
    flow = problem.flow
    if problem.turn(use) not in (Turn.NORMAL, Turn.EDGE) or use.unbufferized:
        return False
    is_undefined = flow.value[use] in problem.contents.undefined
    return use in flow.writes or (is_undefined and bool(flow.targets[use]))
