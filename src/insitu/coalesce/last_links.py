"""Finds where to end a chain of in-place ops, so that most of it can lie in an out param.

    %x = linalg.add ...                 // could use the out param, but shares a buffer with %y
    %wide = arith.extf %x ...           // has another element type, so it is in the workspace
    %y = linalg.generic ins(%x, ...)    // the last link: it gets a buffer of its own
    %logits = linalg.matmul ins(%y, ...)

Invariant: a link is broken only if the result has room for all temporaries at once, so the buffer
that this adds costs the workspace nothing.
"""

from collections.abc import Mapping

from insitu.analysis.problem import Problem
from insitu.program.memory_regions import Root
from insitu.support.usage import Usage


def last_links(problem: Problem, last_use: Mapping[Root, int]) -> set[Root]:
    """The new buffers that are live when the largest result takes its out param."""
    function, options = problem.flow.function, problem.options
    if not (options.out_params and options.workspace) or function.is_private:
        return set()
    made = {  # An empty or filled tensor counts under the op that writes to it.
        root: root.allocation.new_type
        for root in last_use
        if root.allocation and not root.allocation.op.model.traits.pure
    }
    sizes = {root: type_.bytes for root, type_ in made.items() if type_.bytes}
    returned = (problem.regions[each].root for op in function.returns for each in op.operands)
    result = max(filter(sizes.__contains__, returned), key=sizes.__getitem__, default=None)
    if result is None:
        return set()
    earlier = [root for root in sizes if root.point < result.point]
    usage = Usage((root.point, last_use[root] + 1, sizes[root]) for root in earlier)
    if usage.peak > sizes[result]:
        return set()
    element = made[result].plain.element
    links = {r for r in earlier if last_use[r] >= result.point and made[r].plain.element == element}
    # Only a temporary that must be in the workspace gains from the room that the chain leaves.
    foreign = (sizes[root] for root in earlier if made[root].plain.element != element)
    largest = max(foreign, default=0)
    return {root for root in links if sizes[root] <= largest}
