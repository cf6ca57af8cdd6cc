"""How the built-in ops are declared. Any op may have traits, and one on tensors also has a model.

Names are given in one string, with spaces between them. `dialect.*` stands for each op of the
dialect that is not named.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from insitu.program.models import REGISTRY, Effect, Model, inconsistent, traits_of
from insitu.program.nodes import Op
from insitu.program.side_effects import Role, SideEffects, Writes
from insitu.program.traits import Scalar
from insitu.read.reader import Reader
from insitu.rewriting.rewriter import Rewriter

# What nearly every dialect needs, so that its file takes them in one line.
__all__ = ["Op", "Reader", "Rewriter", "Role", "Scalar", "declare", "model"]

Effects = Mapping[int, Effect]  # by operand number
Describe = Callable[[Op, Reader], None]
Lower = Callable[[Op, Rewriter], None]


def declare(
    names: str,
    role: Role | None = None,
    writes: int | Writes | None = None,
    may_stop: bool = False,
    **traits: Any,
) -> None:
    """Adds to the traits of the ops.

    An op starts with the traits that its dialect has by then, so declare `dialect.*` first. `role`,
    `writes` and `may_stop` are its side effects. Other keywords are fields of `Traits`.
    """
    if role is not None:
        traits["side_effects"] = SideEffects(role, writes, may_stop)
    extended = cache(partial(replace, **traits))  # Most of the ops start with the same traits.
    for name in names.split():
        REGISTRY.traits[name] = extended(traits_of(name))


def model(
    names: str, effects: Effects | None = None, describe: Describe | None = None, **traits: Any
) -> Callable[[Lower], Lower]:
    """Decorates the lowering of the ops. Any other keyword goes to `declare`."""

    def add_models(lower: Lower) -> Lower:
        declare(names, **traits)
        for name in names.split():
            REGISTRY.declare([name], Model(lower, effects or {}, describe, traits_of(name)))
        return lower

    return add_models


def declare_like(
    names: Sequence[str],
    describe: Describe | None = None,
    lower: Lower | None = None,
    variant: str = "",
    /,
    **traits: Any,
) -> None:
    """Declares functions, calls or control flow. If one of the names is refused, none is declared.

    With a `variant`, it declares a second meaning of ops that are declared already, under the key
    `name#variant`. Their trait `variant` tells which meaning an op has.
    """
    if not names:
        raise inconsistent("it names no op")
    if not variant:
        _require_undeclared(names)
    for name in names:
        key = f"{name}#{variant}" if variant else name
        REGISTRY.traits[key] = replace(traits_of(name), variant=None)
        declare(key, **traits)
        if lower is not None:
            REGISTRY.declare([key], Model(lower, {}, describe, traits_of(key)))
    if REGISTRY.is_open:
        REGISTRY.users_names.update(names)
        REGISTRY.has_users_models = True


def _require_undeclared(names: Sequence[str]) -> None:
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"[^.\s*#]+\.[^\s*#]+", name):
            raise inconsistent(f"{name!r} is not of the form 'dialect.op'")
        known = traits_of(name)
        is_declared = name in REGISTRY.by_name or known.signature or known.module_like
        if is_declared or names.count(name) > 1:
            raise inconsistent(f"'{name}' has a model already")


def require_name(keyword: str, attribute: object) -> None:
    if not isinstance(attribute, str) or not attribute:
        raise inconsistent(f"`{keyword}` takes the name of an attribute, not {attribute!r}")
