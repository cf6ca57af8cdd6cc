"""Fits a random program: by the search, or by steps that are drawn whether they pay or not."""

import random
import re
from dataclasses import replace
from itertools import islice

from mlir import ir

import insitu
from insitu.api.steps import make_plan
from insitu.explain.stats import measure
from insitu.fitting.building import erase_unused
from insitu.fitting.cones import Cone, even_strips
from insitu.fitting.fusing import fusions
from insitu.fitting.goals import Goal
from insitu.fitting.recomputing import recomputations
from insitu.fitting.stripping import run_in_strips
from insitu.fitting.survey import Survey
from insitu.support.options import Options
from tests.support import parse

STEPS = 4
ANYTHING = Goal(bytes=0, arithmetic=1, ops=1, most_added=2**60)


def peak_of(module, **options):
    total = measure(make_plan(module.operation, Options(**options))).total
    return total.known_peak + total.stack


def by_search(sample, seed, options):
    """The fitted program, and the changes. Every other seed first asks for a size."""
    module = parse(sample.text)
    before, fitted = str(module), None
    size = int(peak_of(module, **options) * random.Random(seed).uniform(0.4, 1))
    try:
        fitted = insitu.fit(module, size, **options) if seed % 2 else None
    except insitu.InsituError as error:
        if not error.message.startswith(("cannot fit in", "the peak is unknown")):
            raise
        assert str(module) == before, "a size that is not met has changed the module"
        if lowest := re.search(r"ask for (\d+) bytes", str(error)):
            size = int(lowest[1])
            fitted = insitu.fit(module, size, **options)
    assert fitted is None or fitted.peak <= size
    if fitted is None:
        fitted = insitu.fit(module, "min", **options)
        assert fitted.added_arithmetic <= 0.1
    assert fitted.changes or str(module) == before
    assert fitted.peak == peak_of(module, **options) <= fitted.peak_before
    return _with_module(sample, module), fitted.changes


def by_chance(sample, seed, options):
    """The program after a few steps that are drawn at random, and the changes."""
    module, rng, changes = parse(sample.text), random.Random(seed), []
    with module.context, ir.Location.unknown():
        for _ in range(STEPS):
            survey = Survey(module.operation, Options(**options), may_loop=rng.random() < 0.7)
            profiles, kinds = list(survey.profiles()), [_strips, _fusions, _recomputations]
            for kind in rng.sample(kinds, len(kinds), counts=(3, 1, 1)):
                if steps := [step for profile in profiles for step in kind(profile, rng)]:
                    apply, ops = rng.choices(steps, [len(ops) ** 2 for _, ops in steps])[0]
                    changes.append(apply())
                    erase_unused(ops)
                    module.operation.verify()
                    break
    return _with_module(sample, module), changes


def _with_module(sample, module):
    """MLIR cannot read its own spelling of a `cf.switch` that passes on one of several results."""
    is_generic = "cf.switch" in sample.text
    return replace(sample, text=module.operation.get_asm(print_generic_op_form=is_generic))


def _fusions(profile, _):
    return ((each.apply, each.ops) for each in fusions(profile, ANYTHING))


def _recomputations(profile, _):
    return ((each.apply, each.ops) for each in recomputations(profile, ANYTHING))


def _strips(profile, rng):
    for op in profile.ops:
        used = [result for result in op.results if result.uses]
        if len(used) == 1 and profile.producer(used[0]) and used[0].type.bytes:
            for dim, size in enumerate(used[0].type.shape):
                if size > 1:
                    yield from _cone(profile, used[0], dim, rng.randint(2, min(size, 8)), rng)


def _cone(profile, root, dim, count, rng):
    cone = Cone(profile, root, even_strips(root, dim, [count]))
    if ops := [member.op for member in islice(cone.grow(), rng.choice((3, 30, 30)))]:
        positions = list(map(profile.position, ops))
        yield lambda: run_in_strips(profile, positions, dim, count), ops


FITTINGS = {"fit": by_search, "fit-steps": by_chance}
