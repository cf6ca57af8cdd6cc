"""Constants that are sliced, transposed and packed. One that leaks to other ops cannot be folded."""

from ..rules import statement
from ..tensors import constant, empty
from ..windows import any_window, extract_slice
from .linalg import transposed
from .pack import packed


@statement("linalg", weight=3)
def rearranged_constant(b):
    weight = b.leak(constant(b, tuple(b.pick((2, 3, 4)) for _ in range(b.between(2, 3)))), 0.2)
    if b.chance(0.3):
        weight = b.leak(extract_slice(b, weight, any_window(b, weight.shape)), 0.2)
    for _ in range(b.between(1, 2)):
        is_static = all(isinstance(size, int) and size for size in weight.shape)
        if is_static and weight.rank <= 2 and weight.rank and b.maybe("pack", 0.3):
            weight = b.leak(packed(b, weight), 0.2)
        elif weight.rank > 1:
            weight = b.leak(transposed(b, weight, empty), 0.2)
    return weight
