"""How the built-in ops are declared: effects, traits and a lowering, all in one place."""

from collections.abc import Callable, Mapping

from insitu.program.models import REGISTRY, Effect, Model, Traits
from insitu.program.nodes import Op
from insitu.read.reader import Reader
from insitu.rewriting.rewriter import Rewriter

Describe = Callable[[Op, Reader], None]
Lower = Callable[[Op, Rewriter], None]


def model(
    *names: str,
    effects: Mapping[int, Effect] | None = None,
    describe: Describe | None = None,
    **traits: bool,
) -> Callable[[Lower], Lower]:
    """Declares the ops `names`. Each other keyword is a field of `Traits`."""

    def declare(lower: Lower) -> Lower:
        REGISTRY.declare(names, Model(lower, effects or {}, describe, Traits(**traits)))
        return lower

    return declare
