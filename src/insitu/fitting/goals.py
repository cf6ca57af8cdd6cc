"""What one attempt aims at, and what a change costs."""

from typing import NamedTuple

from insitu.fitting.survey import Amounts, Numbers

CODE_WEIGHT = 0.01  # To double the number of ops counts as 1% more arithmetic.


class Goal(NamedTuple):
    bytes: int
    arithmetic: int  # of the program as it was given
    ops: int  # the number of ops of that program
    most_added: int  # the arithmetic that may be added
    added: int = 0  # the arithmetic that has been added so far

    def cost(self, arithmetic: Amounts, ops: Numbers) -> Amounts:
        """The cost of changes that each add so much arithmetic and so many ops."""
        return arithmetic / max(self.arithmetic, 1) + CODE_WEIGHT * ops / max(self.ops, 1)
