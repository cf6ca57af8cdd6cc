"""The one source of randomness, so that a seed and Hypothesis drive the same builder.

Zero is always the simplest answer, since that is where Hypothesis shrinks to.
"""


class Choices:
    def __init__(self, draw_below):
        self._draw_below = draw_below
        self.draws = []

    def below(self, count):
        if count <= 1:
            return 0
        self.draws.append(self._draw_below(count))
        return self.draws[-1]

    def between(self, low, high):
        return low + self.below(high - low + 1)

    def chance(self, probability):
        return self.below(100) >= 100 * (1 - probability)

    def pick(self, options):
        return options[self.below(len(options))]

    def shuffled(self, items):
        rest = list(items)
        return [rest.pop(self.below(len(rest))) for _ in range(len(rest))]
