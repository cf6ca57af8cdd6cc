"""Makes a failing program smaller, by building it again from fewer and simpler draws."""

from dataclasses import replace


def _simpler(trial, sample):
    draws = sample.draws
    for cut in range(trial.size - 1, 0, -1):
        yield replace(trial, draws=draws, cut=trial.cut + cut)
    for start, end, cost in sorted(sample.spans, key=lambda span: span[0] - span[1]):
        # A nested statement follows the draw that decided to add it.
        for first in (start, start - 1):
            yield replace(trial, draws=draws[:first] + draws[end:], cut=trial.cut + cost)
    for width in (32, 8, 2, 1):
        for start in range(0, len(draws), width):
            if any(draws[start : start + width]):
                yield replace(trial, draws=draws[:start] + (0,) * width + draws[start + width :])


def shrunk(trial, fails, attempts=400):
    """A trial with a shorter program for which `fails` holds too. Asks at most `attempts` times."""
    sample, seen = trial.sample(), set()
    while True:
        for candidate in _simpler(trial, sample):
            smaller = candidate.sample()
            if not smaller or len(smaller.text) >= len(sample.text) or smaller.text in seen:
                continue
            seen.add(smaller.text)
            if len(seen) > attempts:
                return trial
            if fails(candidate):
                trial, sample = candidate, smaller
                break
        else:
            return trial
