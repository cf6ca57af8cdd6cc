"""One random program under one configuration, and what came of it."""

import random
import re
import traceback
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from enum import StrEnum
from itertools import chain, repeat

from insitu import InsituError
from insitu.check.faults import WAY_OUT
from insitu.support import limits

from .disguises import compile_in_disguise
from .fitted import FITTINGS
from .generator import (
    CORNER_FEATURES,
    FEATURES,
    MEMORY_FEATURES,
    sample_from_draws,
    sample_from_seed,
)
from .harness import (
    ORDERS,
    STACK_LIMITS,
    UncleanHeap,
    WrongResult,
    assert_right,
    assert_right_as_drop_in,
)
from .layers import layers_from_draws
from .networks import network_from_draws
from .schedules import SCHEDULES
from .upstream import PASSES, PassFailed, after_pass, after_schedule

DEPLOYMENTS = {
    "no-heap": {"out_params": True, "workspace": True},
    "out-params": {"out_params": True},
    "workspace": {"workspace": True},
    "global-workspace": {"out_params": True, "workspace": "global"},
}
# What cannot be planned, such as a size that depends on data, is refused in these words.
UNPLANNED = re.compile(
    "workspace cannot hold|can have no out param|cannot take (a workspace|out params)|has a global workspace"
)
CONFIGURATIONS = (
    "defaults",
    "drop-in",
    "least-limits",
    *PASSES,
    *SCHEDULES,
    "disguised",
    *DEPLOYMENTS,
    "arena",
    *FITTINGS,
)
# Its length shares no factor with those of SIZES and ORDERS, so that all mixes occur.
_ROTATION = (*("drop-in", "least-limits") * 4, *PASSES)
SIZES = (3, 5, 8, 12, 18)
# A schedule makes many ops of each layer.
LAYERS = (2, 3, 4, 5, 7)
# Their regions must stay one block, or hold a `shared_outs`, which has no form in `cf`.
_STRUCTURED_ONLY = {"affine", "forall", "generate", "pad", "reductions", "shape", "shared_windows"}


class Outcome(StrEnum):
    RIGHT = "right"
    CONFLICT = "refused as promised"
    UNPLANNED = "needs the heap"
    PASS_FAILED = "the pass failed"
    PASS_CHANGED = "the pass changed the result"
    WRONG = "wrong"
    UNCLEAN = "unclean heap"
    REFUSED = "refused"
    ERROR = "internal error"
    CRASH = "crash"
    HANG = "hang"

    @property
    def is_fault(self):
        excused = (self.CONFLICT, self.UNPLANNED, self.PASS_FAILED, self.PASS_CHANGED)
        return self not in (self.RIGHT, *excused)


def configurations_of(seed):
    """Some seeds also have layers under a schedule, a disguise, a deployment, or a fitted network."""
    schedules = [] if seed % 3 else [list(SCHEDULES)[seed // 3 % len(SCHEDULES)]]
    deployments = [list(DEPLOYMENTS)[seed // 2 % len(DEPLOYMENTS)]] * (seed % 2)
    disguises = ["disguised"] * (seed % 11 < 2)
    fittings = list(FITTINGS) * (seed % 13 < 2)
    others = (*schedules, *disguises, *deployments, *fittings)
    return "defaults", _ROTATION[seed % len(_ROTATION)], *others


def features_of(seed):
    """A random subset: with fewer kinds of op in a program, those that remain meet more often."""
    rng = random.Random(f"features {seed}")
    shares = [
        (FEATURES, rng.choice((0.15, 0.3, 0.5, 1))),
        (MEMORY_FEATURES, rng.choice((0, 0.5, 0.7, 0.7, 0.85, 0.85, 1, 1))),
        (CORNER_FEATURES, 0.25),
    ]
    chosen = {name for group, share in shares for name in sorted(group) if rng.random() < share}
    if "scf-to-cf" in configurations_of(seed):
        chosen -= _STRUCTURED_ONLY
    return frozenset({"elements", "linalg", "producers", *chosen})


@dataclass(frozen=True)
class Trial:
    """The seed gives the program, and with the configuration also the options.

    A shrunk trial replays `draws`, with `cut` fewer statements. The last two fields tell a fault
    of a pass from one of insitu: a *reference* gives every operand a private copy.
    """

    seed: int
    configuration: str = "defaults"
    draws: tuple | None = None
    cut: int = 0
    is_reference: bool = False
    skips_pass: bool = False

    @property
    def has_pass(self):
        return not self.skips_pass and self.configuration in (*PASSES, *SCHEDULES)

    @property
    def is_drop_in(self):
        if self.configuration in SCHEDULES:
            return self.seed % 7 == 6 and not self.is_reference
        return self.configuration == "drop-in"

    @property
    def size(self):
        sizes = LAYERS if self.configuration in SCHEDULES else SIZES
        return sizes[self.seed % len(sizes)] - self.cut

    @property
    def options(self):
        if self.is_reference:
            # A reused buffer could hold the right numbers where a pass has dropped an init.
            return {
                "private_copies": True,
                "reuse_buffers": False,
                "stack_limit": 0,
                "verify": False,
            }
        turn = self.seed + CONFIGURATIONS.index(self.configuration)
        order = {"analysis_heuristic": ORDERS[turn % 4], "analysis_fuzzer_seed": self.seed}
        if self.is_drop_in:
            return order
        flags = {
            "arena": turn & 4 or self.configuration == "arena",
            "donate": turn & 8,
            "all_strided_views": turn & 16,
        }
        stack = {"stack_limit": STACK_LIMITS[turn % len(STACK_LIMITS)]}
        chosen = {name: bool(bit) for name, bit in flags.items()}
        return order | stack | chosen | DEPLOYMENTS.get(self.configuration, {})

    def sample(self):
        """The program before any pass. None if the draws make no valid one."""
        if self.configuration in SCHEDULES:
            return layers_from_draws(self._draw_below(), self.size)
        if self.configuration in FITTINGS:
            return self._network()
        if self.draws is None:
            return sample_from_seed(self.seed, self.size, features_of(self.seed))
        return sample_from_draws(self._draw_below(), self.size, features_of(self.seed))

    def _network(self):
        draw_below = self._draw_below()
        while True:
            sample = network_from_draws(draw_below, self.size, features_of(self.seed))
            if sample or self.draws is not None:
                return sample

    def _draw_below(self):
        if self.draws is None:
            return random.Random(f"{self.configuration} {self.seed}").randrange
        draws = chain(self.draws, repeat(0))
        return lambda count: next(draws) % count

    def transformed(self, sample):
        if not self.has_pass:
            return sample
        if self.configuration in SCHEDULES:
            return after_schedule(sample, self.configuration, self.seed)[0]
        return after_pass(sample, self.configuration)


@contextmanager
def least_limits():
    before = asdict(limits.SEARCH)
    try:
        _set_limits(asdict(limits.LEAST))
        yield
    finally:
        _set_limits(before)


def _set_limits(values):
    for name, value in values.items():
        setattr(limits.SEARCH, name, value)


def _is_round_trip_folded(before, after):
    """Upstream folds `to_buffer` of `to_tensor` to the memref, even once that is changed or freed."""
    tensors = re.findall(r"(%\w+) = bufferization.to_tensor", before)
    has_round_trip = any(f"to_buffer {tensor} " in before for tensor in tensors)
    return has_round_trip and after.count("to_buffer") < before.count("to_buffer")


def _outcome_of_refusal(error, trial, sample):
    if WAY_OUT in error.notes:  # The checker's, whose words may be like those of a right refusal.
        return Outcome.REFUSED
    if trial.configuration in DEPLOYMENTS and UNPLANNED.search(error.message):
        return Outcome.UNPLANNED
    is_promised = sample.may_conflict and "must work in" in error.message
    return Outcome.CONFLICT if is_promised else Outcome.REFUSED


def run(trial):
    """The outcome and a line about it. A wrong program may take the process down instead.

    For a right one, that line lists the kinds of step that fitting has taken.
    """
    sample = original = trial.sample()
    changes = ()
    try:
        sample = trial.transformed(sample)
        if fit := FITTINGS.get(trial.configuration):
            sample, changes = fit(sample, trial.seed, trial.options)
        if trial.is_drop_in:
            assert_right_as_drop_in(sample, **trial.options)
        elif trial.configuration == "least-limits":
            with least_limits():
                assert_right(sample, **trial.options)
        elif trial.configuration == "disguised":
            assert_right(sample, compile_in_disguise, **trial.options)
        else:
            assert_right(sample, **trial.options)
    except PassFailed as error:
        return Outcome.PASS_FAILED, str(error)
    except WrongResult as error:
        # Upstream's clean-ups delete a materialization whose result is unused, and so its write.
        is_deleted = sample.text.count("materialize_in") < original.text.count("materialize_in")
        is_changed = is_deleted or _is_round_trip_folded(original.text, sample.text)
        return Outcome.PASS_CHANGED if is_changed else Outcome.WRONG, str(error)
    except UncleanHeap as error:
        is_changed = " leaks=0," in str(error) and _is_round_trip_folded(original.text, sample.text)
        return Outcome.PASS_CHANGED if is_changed else Outcome.UNCLEAN, str(error)
    except InsituError as error:
        return _outcome_of_refusal(error, trial, sample), str(error).partition("\n")[0]
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Outcome.ERROR, f"{frame.name}: {error!r}"
    return Outcome.RIGHT, " ".join(sorted({change.kind for change in changes}))
