"""Random programs on i32, each with results that NumPy computed and no bufferizer.

Every program is valid and free of undefined behaviour: it reads no uninitialised element, stays in
bounds, and has no race. To add an op, add one function to a module of `ops`.
"""

import random
from dataclasses import dataclass

import numpy as np

from . import ops  # noqa: F401  (fills RULES)
from .builder import Builder
from .checksums import checksum, digest, leftovers
from .edges import shuffle_blocks
from .memory import UnspecifiedRead, allocate, specified
from .memrefs import get_global
from .program import FailedAssertion, Frame
from .rules import RULES, add_statement
from .tensors import any_tensor, choose_palette
from .values import I1, Index, Memref, Tensor, high, low

# These have no rules of their own; they change what other rules build.
MODIFIERS = frozenset(
    {
        "dynamic_shapes",
        "dynamic_strides",
        "zero_size",
        "producers",
        "chosen_parts",
        "public_callees",
        "memref_globals",
    }
)
ALL_FEATURES = frozenset(rule.feature for rule in RULES) | MODIFIERS
# With these, memrefs are shared, and @main may take some.
MEMORY_FEATURES = frozenset({
    "accesses", "aliases", "boxes", "carried_memrefs", "exposed_tensors", "frees", "landings",
    "memref_calls", "memref_globals", "memref_views", "parallel_memrefs", "pointers", "snapshots",
    "tensor_landings", "unfreed", "writable_tensors",
})  # fmt: skip
CORNER_FEATURES = frozenset({
    "assertions", "chains", "memory_spaces", "poison", "shared_windows", "wrapping", "zero_strides",
})  # fmt: skip
# The default: programs that always return, and whose results are all that they give.
FEATURES = ALL_FEATURES - MEMORY_FEATURES - CORNER_FEATURES
DEFAULT_SIZE = 12
RUNS = 3
GARBAGE = -77777


@dataclass(frozen=True)
class Ending:
    """The message of the assertion that a run fails, if any, and what arguments then hold.

    `arguments` has, by number, each memref, and each tensor that a failed run had not come to.
    Unspecified elements are masked.
    """

    assertion: str | None
    arguments: dict


@dataclass(frozen=True, repr=False, eq=False)
class Sample:
    """A module with the entry @main, and its runs as (inputs, expected outputs).

    Tensors are int32 arrays and scalars are Python ints or bools. The runs must be made in order on
    one compiled module, since globals keep their contents. @main may overwrite the arguments in
    `writable`, so pass copies of those. With `may_conflict`, a materialization may be refused.
    `draws` and `spans` are the builder's, for shrinking.
    """

    text: str
    runs: list
    writable: tuple
    endings: list
    may_conflict: bool
    draws: tuple
    spans: tuple

    def __repr__(self):
        runs = zip(self.runs, self.endings, strict=True)
        lines = (f"// {i} -> {end.assertion or o}" for (i, o), end in runs)
        return self.text + "".join(line.replace("\n", "") + "\n" for line in lines)


def sample_from_seed(seed, size=DEFAULT_SIZE, features=FEATURES, garbage=GARBAGE):
    """A program of about `size` statements. Uninitialised elements evaluate to `garbage`."""
    draw_below = random.Random(seed).randrange
    while not (sample := sample_from_draws(draw_below, size, features, garbage)):
        pass
    return sample


def programs(size=DEFAULT_SIZE, features=FEATURES):
    """A Hypothesis strategy for samples of up to about `size` statements."""
    from hypothesis import reject, strategies

    @strategies.composite
    def samples(draw):
        def draw_below(count):
            return draw(strategies.integers(0, count - 1))

        return sample_from_draws(draw_below, size, features, may_stop_early=True) or reject()

    return samples()


def sample_from_draws(draw_below, size, features, garbage=GARBAGE, may_stop_early=False):
    """None if the program reads unspecified memory, or fails an assertion on every run."""
    if unknown := set(features) - ALL_FEATURES:
        raise ValueError(f"unknown features {sorted(unknown)}; there are {sorted(ALL_FEATURES)}")
    b = Builder(draw_below, size, frozenset(features))
    input_seed = b.below(2**16)
    choose_palette(b)
    b.shared_argument(Tensor(b.palette[0]))
    # One choice before each statement lets the shrinker delete statements.
    while b.budget > 0 and (not may_stop_early or b.chance(0.97)):
        add_statement(b)
    return finished(b, input_seed, garbage)


def finished(b, input_seed, garbage=GARBAGE):
    """Ends @main and runs it. None where `sample_from_draws` gives None."""
    _return_leftovers(b)
    try:
        runs, endings = _runs(b, input_seed, garbage)
    except UnspecifiedRead:
        return None
    if all(ending.assertion for ending in endings):
        return None
    symbols = [*b.globals, *b.memref_globals, *b.declarations, *b.functions, b.main]
    text = "\n\n".join(map(str, symbols)) + "\n"
    may_conflict = b.may_conflict or (b.may_share_destination and text.count("to_tensor") > 1)
    writable = tuple(sorted(b.main.writable))
    return Sample(text, runs, writable, endings, may_conflict, tuple(b.draws), tuple(b.spans))


def _return_leftovers(b):
    tensors, scalars = leftovers(b)
    scalars += [checksum(b, get_global(b, each)) for each in b.memref_globals if each.type.mutable]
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
    state = {variable: variable.start() for variable in b.globals + b.memref_globals}
    rng = random.Random(seed)
    columns = [_inputs(rng, type) for type in b.main.parameter_types]
    runs, endings = [], []
    for inputs in zip(*columns, strict=True):
        expected, ending = _run(b.main, Frame(state, garbage, set()), inputs)
        runs.append((list(inputs), expected))
        endings.append(ending)
    return runs, endings


def _run(main, frame, inputs):
    types = dict(enumerate(main.parameter_types))
    memory = {i: allocate(inputs[i]) for i, type in types.items() if isinstance(type, Memref)}
    expected, assertion, kept = None, None, {}
    try:
        outputs = main(frame, *(memory.get(i, x) for i, x in enumerate(inputs)))
        pairs = zip(outputs, main.result_types, strict=True)
        expected = [np.array(x) if isinstance(type, Tensor) else int(x) for x, type in pairs]
    except FailedAssertion as failure:
        assertion = str(failure)
        tensors = {i for i, type in types.items() if isinstance(type, Tensor)}
        kept = {i: np.ma.array(inputs[i]) for i in sorted(tensors - frame.mentioned)}
    return expected, Ending(assertion, kept | {i: specified(x) for i, x in memory.items()})


def _inputs(rng, type):
    """One argument's values over all runs. Conditions and indices take several."""
    if isinstance(type, Tensor | Memref):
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
