"""Constants that are sliced, transposed and packed. One that other ops use cannot be folded."""

from ..rules import statement
from ..tensors import constant, empty
from ..values import has_rows
from ..windows import any_window, extract_slice
from .linalg import transposed
from .pack import packed


@statement("linalg", weight=3)
def rearranged_constant(b):
    weight = b.maybe_publish(
        constant(b, tuple(b.pick((2, 3, 4)) for _ in range(b.between(2, 3)))), 0.2
    )
    if b.chance(0.3):
        weight = b.maybe_publish(extract_slice(b, weight, any_window(b, weight.shape)), 0.2)
    for _ in range(b.between(1, 2)):
        if weight.rank <= 2 and has_rows(weight) and b.maybe("pack", 0.3):
            weight = b.maybe_publish(packed(b, weight), 0.2)
        elif weight.rank > 1:
            weight = b.maybe_publish(transposed(b, weight, empty), 0.2)
    return weight
