"""The table of ways to extend a program, and the loop that applies them.

A *statement* is `rule(b)`; it returns the values that later ops may use.
An *update* is `rule(b, dest)`; it returns a fully defined tensor of the type of `dest`. Updates
also serve as the computation inside tiles, loops and producers.
Either returns None where it does not apply.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from .tensors import any_shape, any_tensor, destination, tensor_of
from .values import Value

MAX_DEPTH = 3
EFFECTS = frozenset({"accesses", "assertions", "memref_calls", "snapshots"})


@dataclass(frozen=True)
class Rule:
    """One that `nests` opens regions or applies other rules, so it needs budget and depth left."""

    build: Callable
    feature: str
    weight: int
    is_update: bool
    nests: bool
    overwrites: bool = False


RULES = []


def statement(feature, weight=2, nests=False):
    def register(build):
        RULES.append(Rule(build, feature, weight, False, nests))
        return build

    return register


def update(feature, weight=2, nests=False, overwrites=False):
    """With `overwrites`, the rule can also be given an uninitialised destination."""

    def register(build):
        RULES.append(Rule(build, feature, weight, True, nests, overwrites))
        return build

    return register


@cache
def _weighted(features, may_nest, only_updates=False, only_overwrites=False):
    return [
        rule
        for rule in RULES
        if rule.feature in features
        and (may_nest or not rule.nests)
        and (rule.is_update or not only_updates)
        and (rule.overwrites or not only_overwrites)
        for _ in range(rule.weight)
    ]


def _may_nest(b):
    return b.budget > 0 and b.scope.depth < MAX_DEPTH


def add_effect(b, probability):
    """Now and then adds a load, a store, a call or an assertion."""
    if (features := b.features & EFFECTS) and b.chance(probability):
        add_statement(b, features)


def add_statement(b, features=None):
    rules = _weighted(features or b.features, _may_nest(b))
    with b.statement():
        for _ in range(3 if rules else 0):
            rule = b.pick(rules)
            if not rule.is_update:
                made = rule.build(b)
            elif rule.overwrites and b.chance(0.5):
                made = rule.build(b, destination(b, any_shape(b)))
            else:
                made = rule.build(b, any_tensor(b))
            if made is not None:
                b.publish(*([made] if isinstance(made, Value) else made))
                break


def add_statements(b, most=3, probability=0.7):
    for _ in range(most):
        if b.budget <= 0 or not b.chance(probability):
            return
        add_statement(b)


def updated(b, dest):
    """A defined tensor of the type of `dest`, computed into it if any enabled rule can."""
    rules = _weighted(b.features, _may_nest(b), True, not dest.defined)
    dest.used = True
    for _ in range(3 if rules else 0):
        rule = b.pick(rules)
        b.budget -= rule.nests
        if (result := rule.build(b, dest)) is not None:
            return result
    return tensor_of(b, dest.shape, exact=True)
