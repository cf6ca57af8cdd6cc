"""What one attempt aims at, and what a change costs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insitu.fitting.survey import Numbers

CODE_WEIGHT = 0.01  # To double the number of ops counts as 1% more arithmetic.


class Goal(NamedTuple):
    bytes: int
    arithmetic: int  # of the program as it was given
    ops: int  # likewise
    most_added: int
    added: int = 0  # so far

    def cost(self, arithmetic: Numbers, ops: Numbers) -> NDArray[np.float64]:
        return arithmetic / max(self.arithmetic, 1) + CODE_WEIGHT * ops / max(self.ops, 1)
