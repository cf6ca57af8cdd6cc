"""Declares users' op models, and checks each against every op that it meets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from insitu.dialects.declare import Describe, Lower
from insitu.program.models import REGISTRY, Effect, Model, inconsistent
from insitu.program.nodes import Op, Origin
from insitu.read.reader import Reader
from insitu.support.blame import blame
from insitu.support.errors import InsituError


def model(
    *names: str,
    effects: Mapping[int, Effect] | None = None,
    outs: Effect | None = None,
    describe: Describe | None = None,
) -> Callable[[Lower], Lower]:
    """Declares what the ops `names` do to their tensors. Decorates their lowering.

    `effects` is by operand number, where -1 is the last; any other tensor is only read. `outs` is
    the effect on the last operands, of which there is one for each tensor result. `describe` adds
    what depends on the op's attributes.
    """
    if not names:
        raise inconsistent("it names no op")
    if describe is not None and not callable(describe):
        raise inconsistent("`describe` must be a function of the op and the reader")
    if not isinstance(effects, Mapping | None):
        raise inconsistent("`effects` maps operand numbers to effects such as update()")

    def declare(lower: Lower) -> Lower:
        if not callable(lower):
            raise inconsistent("the lowering must be a function of the op and the builder")
        checked = CheckedDescribe(describe)
        declared = Model(lower, dict(effects or {}), checked, outs=outs, is_users=True)
        REGISTRY.declare(names, declared)
        return lower

    return declare


@dataclass(frozen=True)
class CheckedDescribe:
    """The `describe` of a user's model: our checks, around the user's own function if any."""

    own: Describe | None

    def __call__(self, op: Op, reader: Reader) -> None:
        _apply_checked(op, reader)
        if self.own is not None:
            try:
                self.own(op, reader)
            except Exception as error:
                raise blame(f"describing '{op.name}'", error, op.place) from error
        _refuse_tensor_arguments(op, reader)


def _refuse_tensor_arguments(op: Op, reader: Reader) -> None:
    arguments = (argument for region in op.regions for argument in region[0].arguments)
    if any(argument.origin is Origin.OPERAND and not argument.mirrors for argument in arguments):
        raise reader.error(
            op,
            f"a region of '{op.name}' takes a tensor, and a model cannot give that a buffer",
            "declare it with insitu.branch_like or loop_like, or let its region capture the tensor",
        )


def _apply_checked(op: Op, reader: Reader) -> None:
    """Applies `outs`, and checks the numbered effects, which the reader has applied already."""
    named = op.model.effects
    results = [result.index for result in op.results]
    tensors = {operand.index: operand for operand in op.operands}
    effects = op.model.effects_for(results)
    if op.model.outs is not None and len(results) > op.arity:
        raise _wrong_model(
            op, reader, f"needs a destination for each of {len(results)} tensor results"
        )
    numbers = list(named)
    if op.model.outs is not None:
        numbers += range(-len(results), 0)
    seen = set()
    for number in numbers:
        if not -op.arity <= number < op.arity:
            raise _wrong_model(op, reader, f"names operand {number}, but the op has {op.arity}")
        index, effect = number % op.arity, effects[number]
        if index in seen:
            raise _wrong_model(op, reader, f"gives operand {index} two effects")
        seen.add(index)
        if index not in tensors and effect.result in results:
            problem = f"puts result {effect.result} in operand {index}, which is no tensor"
            raise _wrong_model(op, reader, problem)
        if index in tensors and number not in named:
            reader.apply_effect(tensors[index], effect)


def _wrong_model(op: Op, reader: Reader, problem: str) -> InsituError:
    message = f"the model of '{op.name}' {problem}"
    return reader.error(op, message, "correct the model (docs/custom-ops.md)")
