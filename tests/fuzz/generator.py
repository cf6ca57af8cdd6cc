"""Random tensor programs on i32, each with results that NumPy computed and no bufferizer.

Every program is valid and free of undefined behaviour: it reads no uninitialised element, stays in
bounds, and has no race. To add an op, add one function to a module of `ops`.
"""

import random
from dataclasses import dataclass

import numpy as np

from . import ops  # noqa: F401  (fills RULES)
from .builder import Builder
from .checksums import digest, leftovers
from .edges import shuffle_blocks
from .program import Frame
from .rules import RULES, add_statement
from .tensors import any_tensor, choose_palette
from .values import I1, Index, Tensor, high, low

# These have no rules of their own; they change what other rules build.
MODIFIERS = frozenset(
    {"dynamic_shapes", "dynamic_strides", "zero_size", "producers", "public_callees"}
)
FEATURES = frozenset(rule.feature for rule in RULES) | MODIFIERS
DEFAULT_SIZE = 12
RUNS = 3


@dataclass(frozen=True, repr=False, eq=False)
class Sample:
    """A module with the entry @main, and its runs as (inputs, expected outputs).

    Tensors are int32 arrays and scalars are Python ints or bools. The runs must be made in order on
    one compiled module, since globals keep their contents. @main may overwrite the arguments in
    `writable`, so pass copies of those.
    """

    text: str
    runs: list
    writable: tuple

    def __repr__(self):
        return self.text + "".join(f"// {i} -> {o}".replace("\n", "") + "\n" for i, o in self.runs)


def sample_from_seed(seed, size=DEFAULT_SIZE, features=FEATURES, garbage=-77777):
    """A program of about `size` statements. Uninitialised elements evaluate to `garbage`."""
    return _sample(random.Random(seed).randrange, size, features, garbage, may_stop_early=False)


def programs(size=DEFAULT_SIZE, features=FEATURES):
    """A Hypothesis strategy for samples of up to about `size` statements."""
    from hypothesis import strategies

    @strategies.composite
    def samples(draw):
        def draw_below(count):
            return draw(strategies.integers(0, count - 1))

        return _sample(draw_below, size, features, garbage=-77777, may_stop_early=True)

    return samples()


def _sample(draw_below, size, features, garbage, may_stop_early):
    if unknown := set(features) - FEATURES:
        raise ValueError(f"unknown features {sorted(unknown)}; there are {sorted(FEATURES)}")
    b = Builder(draw_below, size, frozenset(features))
    input_seed = b.below(2**16)
    choose_palette(b)
    b.shared_argument(Tensor(b.palette[0]))
    # One choice before each statement lets the shrinker delete statements.
    while b.budget > 0 and (not may_stop_early or b.chance(0.97)):
        add_statement(b)
    _return_leftovers(b)
    text = "\n\n".join(map(str, [*b.globals, *b.functions, b.main])) + "\n"
    return Sample(text, _runs(b, input_seed, garbage), tuple(sorted(b.main.writable)))


def _return_leftovers(b):
    tensors, scalars = leftovers(b)
    results, hashed = [], []
    for tensor in tensors:
        (hashed if len(results) >= 4 or b.chance(0.2) else results).append(tensor)
    if b.chance(0.2) or not (tensors or scalars):
        # An argument, say, or a tensor that is already returned.
        results.append(any_tensor(b))
    if hashed or scalars:
        results.append(digest(b, hashed, scalars))
    b.main.result_types = [value.type for value in results]
    b.terminate("return", results)
    shuffle_blocks(b)


def _runs(b, seed, garbage):
    frame = Frame({variable: variable.initial for variable in b.globals}, garbage)
    rng = random.Random(seed)
    columns = [_inputs(rng, type) for type in b.main.parameter_types]
    runs = []
    for inputs in zip(*columns, strict=True):
        outputs = zip(b.main(frame, *inputs), b.main.result_types, strict=True)
        expected = [np.array(x) if isinstance(type, Tensor) else int(x) for x, type in outputs]
        runs.append((list(inputs), expected))
    return runs


def _inputs(rng, type):
    """One argument's values over all runs. Conditions and indices take several."""
    if isinstance(type, Tensor):
        shapes = [[rng.randint(low(d), high(d)) for d in type.shape] for _ in range(RUNS)]
        return [_random_array(rng, shape) for shape in shapes]
    if isinstance(type, Index):
        return rng.sample([type.low, type.high, rng.randint(type.low, type.high)], RUNS)
    if type == I1:
        return rng.sample([False, True, rng.random() < 0.5], RUNS)
    return [rng.randint(-999, 999) for _ in range(RUNS)]


def _random_array(rng, shape):
    numbers = rng.choices(range(-999, 1000), k=int(np.prod(shape)))
    return np.array(numbers, dtype=np.int32).reshape(shape)
