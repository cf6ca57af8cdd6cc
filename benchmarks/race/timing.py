"""Times several bufferized modules of one kernel in turns, and sees that they agree."""

from collections.abc import Sequence

import numpy as np

from benchmarks.arrays import Arrays
from benchmarks.native_calls import NativeCall

_MOST_ROUNDS = 25


def race(texts: Sequence[str], arguments: Arrays, budget: float) -> list[float] | None:
    """The least seconds of each module, or None if their results differ.

    One call may take seconds, so no round starts once the calls have used up the budget.
    """
    calls = [NativeCall(text, arguments) for text in texts]
    rounds: list[tuple[float, ...]] = []
    while not rounds or (len(rounds) < _MOST_ROUNDS and sum(map(sum, rounds)) < budget):
        seconds, results = zip(*(call.seconds_and_results() for call in calls), strict=True)
        for first, *others in zip(*results, strict=True):
            if not all(np.allclose(first, other, rtol=1e-3, atol=1e-4) for other in others):
                return None
        rounds.append(seconds)
    return [min(seconds) for seconds in zip(*rounds, strict=True)]
