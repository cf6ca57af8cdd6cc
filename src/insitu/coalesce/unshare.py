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
    refilled = {
        use for use in inserted if use not in problem.new and _is_worth_refilling(use, problem)
    }
    detached: dict[Operand, None] = {}
    kept: dict[Value, list[Operand]] = {}
    for value in flow.values:
        is_plain = value in contents.undefined or value in contents.splats
        if is_plain and _can_be_made_anywhere(value, detached, problem):
            writers = [use for use in flow.uses[value] if _can_detach(use, problem)]
            # The user's own loops run in any case, so the first writer takes what they have made.
            is_made = value in contents.splats and contents.splats[value].is_scheduled
            detached.update(dict.fromkeys(writers[is_made:]))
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


def _is_worth_refilling(use: Operand, problem: Problem) -> bool:
    """Not if the op that makes the splat runs in any case, and may do so in the right place.

    %tile = tensor.extract_slice %t[0] [4] [1]
    %zeros = linalg.fill ... outs(%tile)
    tensor.insert_slice %zeros into %t[0] [4] [1]
    """
    flow, value = problem.flow, problem.flow.value[use]
    is_scheduled, source = problem.contents.splats[value].is_scheduled, flow.source[value]
    is_in_a_view = source in flow.writes and source and flow.view[flow.value[source]]
    if is_scheduled and len(flow.uses[value]) == 1:
        return False
    return not ((is_scheduled or is_in_a_view) and problem.is_settled(use))


def _can_be_made_anywhere(value: Value, detached: Container[Operand], problem: Problem) -> bool:
    """Whether its sizes are known, and nobody expects it in one particular buffer."""
    if not value.type.is_static and value not in problem.contents.sizes:
        return False
    uses = problem.flow.uses[value]
    if any(use.targets and isinstance(use.targets[0].view, Slice) for use in uses):
        return False  # Tiles are cut from it, so it serves as one buffer.
    source = problem.contents.swept.get(value) or problem.flow.source[value]
    if source is None:
        return value.origin is Origin.CONSTANT
    return source in detached or problem.is_fresh(source)


def _can_detach(use: Operand, problem: Problem) -> bool:
    flow = problem.flow
    if problem.turn(use) not in (Turn.NORMAL, Turn.EDGE) or use.unbufferized:
        return False
    is_undefined = flow.value[use] in problem.contents.undefined
    return use in flow.writes or (is_undefined and bool(flow.targets[use]))
