"""Appends ops to the program, and keeps the pool of values that later ops may pick from."""

import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from .choices import Choices
from .program import Block, Function
from .values import I32, Index, Memref, Tensor, Value, listed, typed_list


@dataclass
class Scope:
    """An open block, and what its ops may use."""

    block: Block
    function: Function
    depth: int
    pool: list = field(default_factory=list)
    published: list = field(default_factory=list)
    windows: list = field(default_factory=list)
    # Indices that the affine dialect accepts as dimensions.
    affine_indices: list = field(default_factory=list)
    allows_branches: bool = False
    # (block, terminator, result types) of the region that an early terminator would leave.
    exit: tuple | None = None
    # How many parallel regions lie around it.
    parallel: int = 0


class Builder(Choices):
    """`features` are the kinds of op that it may add, and `size` about how many statements."""

    def __init__(self, draw_below, size, features):
        super().__init__(draw_below)
        self.features = features
        self.budget = size
        self.is_small = size < 5
        # How often an operand is a tensor's last use.
        self.death_rate = self.pick((0.8, 0.5, 0.2))
        # For each statement: its first draw, the end of its draws, and its share of the budget.
        self.spans = []
        # The few shapes that most of the program's tensors have.
        self.palette = []
        # The results of fills that `layers` shares.
        self.fills = []
        self.globals = []
        self.memref_globals = []
        self.declarations = []
        # The roots of the memrefs whose contents are unspecified here.
        self.lent = []
        # A materialization in a tensor may meet a conflict; or may, if another tensor lies there.
        self.may_conflict = self.may_share_destination = False
        self.functions = []
        self.callees = []
        self.main = Function("main", [], [], public=True, body=Block([]))
        self.scopes = [Scope(self.main.body, self.main, depth=0, allows_branches=True)]
        self._serial = count()
        self._next_number = 1

    @property
    def scope(self):
        return self.scopes[-1]

    def maybe(self, feature, probability):
        return feature in self.features and self.chance(probability)

    def name(self, prefix):
        return f"{prefix}{next(self._serial)}"

    def numbers(self, shape):
        """Contents that appear nowhere else, so that a wrong element tells where it came from."""
        size = int(np.prod(shape))
        self._next_number += size
        return np.arange(self._next_number - size, self._next_number, dtype=np.int32).reshape(shape)

    def value(self, type):
        value = Value(self.name({Tensor: "%t", Memref: "%m"}.get(type.__class__, "%v")), type)
        value.parallel = self.scope.parallel
        return value

    def constant(self, number, type=None):
        """A scalar constant at the top of the function: an index, unless a type is given."""
        name = f"%c{number}" if type is None else f"%c{number}_{type}"
        constants = self.scope.function.constants
        if name not in constants:
            content = np.int32(number) if type == I32 else number
            constants[name] = Value(name, type or Index(number, number), content)
        return constants[name]

    def argument(self, type, writable=False):
        """A new argument of @main. Adding them on demand keeps small programs small."""
        if writable:
            self.main.writable.add(len(self.main.parameter_types))
        value = Value(f"%arg{len(self.main.parameter_types)}", type)
        self.main.parameter_types.append(type)
        self.main.body.arguments.append(value)
        return value

    def shared_argument(self, type):
        """A new argument of @main that every open scope may pick."""
        value = self.argument(type, writable=isinstance(type, Tensor) and self.chance(0.6))
        for scope in self.scopes:
            scope.pool.append(value)
            if isinstance(type, Index):
                scope.affine_indices.append(value)
        return value

    def may_add_argument(self, limit=9):
        return self.scope.function is self.main and len(self.main.parameter_types) < limit

    def write(self, *lines):
        self.scope.block.lines.extend(lines)
        if "assertions" in self.features:
            numbers = {int(n) for line in lines for n in re.findall(r"%arg(\d+)", line)}
            self.effect(None, lambda f: f.mentioned.update(numbers))

    def effect(self, text, act):
        """Appends an op with no result, or with no `text` a step of the evaluation alone."""
        if text:
            self.write(text)

        def evaluate(frame):
            act(frame)
            return ()

        self.step([], evaluate)

    def step(self, values, evaluate):
        self.scope.block.steps.append((values, evaluate))

    def ops(self, text, types, evaluate):
        """Appends an op with any number of results; `evaluate` maps a frame to their contents."""
        values = [self.value(type) for type in types]
        self.write(f"{listed(values)} = {text}" if values else text)
        self.step(values, evaluate)
        return values

    def op(self, text, type, evaluate):
        return self.ops(text, [type], lambda frame: (evaluate(frame),))[0]

    def terminate(self, terminator, values):
        self.scope.block.results = list(values)
        self.write(f"{terminator} {typed_list(values)}".rstrip())

    def publish(self, *values):
        """Puts values in the pool. Most of those that no op picks are hashed into a result."""
        self.scope.pool.extend(values)
        self.scope.published.extend(values)

    def maybe_publish(self, value, probability=0.15):
        """Now and then lets other ops pick a value that a pattern made for its own use."""
        if self.chance(probability):
            value.used = True
            self.publish(value)
        return value

    def tensors(self, accepts=None, defined=True):
        """Pooled tensors, newest first; with `defined=False`, uninitialised ones as well."""
        return [
            value
            for value in reversed(self.scope.pool)
            if isinstance(value.type, Tensor)
            and (value.defined or not defined)
            and (accepts is None or accepts(value))
        ]

    def take(self, candidates):
        """Picks an operand. A tensor often dies here, or nothing could be done in place."""
        value = self.pick(candidates) if self.chance(0.6) else candidates[0]
        value.used = True
        if isinstance(value.type, Tensor) and self.chance(self.death_rate * 0.8):
            for scope in self.scopes if self.chance(0.6) else [self.scope]:
                scope.pool = [other for other in scope.pool if other is not value]
        return value

    @contextmanager
    def statement(self):
        """Spends one of the budget, and notes which draws a shrinker may delete together."""
        start, budget = len(self.draws), self.budget
        self.budget -= 1
        yield
        self.spans.append((start, len(self.draws), budget - self.budget))

    @contextmanager
    def enter(self, scope):
        self.scopes.append(scope)
        scope.function.depth = max(scope.function.depth, scope.depth)
        yield scope.block
        self.scopes.pop()

    def region(self, argument_types=(), parallel=False):
        """Opens a block that sees the values around it."""
        outer = self.scope
        return self.enter(
            Scope(
                Block([self.value(type) for type in argument_types]),
                outer.function,
                outer.depth + 1,
                pool=list(outer.pool),
                windows=list(outer.windows),
                affine_indices=list(outer.affine_indices),
                parallel=outer.parallel + parallel,
            )
        )

    @contextmanager
    def inline_region(self, argument_types=()):
        """Opens a block whose lines the caller will write into the current region."""
        outer = self.scope
        with self.region(argument_types) as block:
            self.scope.allows_branches = outer.allows_branches
            self.scope.exit = outer.exit
            yield block

    @contextmanager
    def enclosure(self):
        """Opens a stretch of the current region that runs to its end, with a pool of its own."""
        with self.inline_region() as block:
            self.scope.exit = None
            yield
        self.scope.block.lines.extend(block.lines)
        self.step([], block)
