"""Op models: what an op does to its tensors, and how it is spelled on memrefs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from insitu.program.side_effects import DECLARED, WORST, Role
from insitu.program.traits import Traits
from insitu.support.bindings import IrOperation
from insitu.support.errors import InsituError, Note

# Takes an op, and the reader or the rewriter. `insitu.dialects.declare` has their exact types.
Callback = Callable[[Any, Any], None]
NO_TRAITS = Traits()


@dataclass(frozen=True, slots=True, kw_only=True)
class Effect:
    """What an op does to one tensor operand. The default only reads it."""

    reads: bool = True
    writes: bool = False
    result: int | None = None  # the result that lies in the operand's buffer
    is_view: bool = False  # that result is only a part of it, or has another shape or layout
    must_be_in_place: bool = False
    passes: bool = False  # the old elements only become part of the result
    elementwise: bool = False  # in step with the op's other elementwise operands
    visits: int | None = None  # how often it reads each element at most, if that is known

    def __post_init__(self) -> None:
        if self.is_view and self.result is None:
            raise inconsistent("a view needs the number of the result that is the view")
        if self.is_view and self.writes:
            raise inconsistent("a view cannot write; declare an update instead")
        if self.result is not None and (type(self.result) is not int or self.result < 0):
            raise inconsistent(f"{self.result!r} is not the number of a result")
        if self.writes and self.result is None:
            raise inconsistent("a write needs the number of the result that holds the new value")
        if self.must_be_in_place and self.result is None:
            raise inconsistent("an operand that is only read is always in place")


SHAPE_ONLY = Effect(reads=False)  # looks at no element
READ_ONCE = Effect(visits=1)
PATCH = Effect(writes=True, result=0, passes=True)  # replaces some elements, and looks at none


def read(*, elementwise: bool = False) -> Effect:
    """The op only reads the operand."""
    return Effect(elementwise=elementwise)


def update(result: int = 0, *, elementwise: bool = False, must_be_in_place: bool = False) -> Effect:
    """The result is the operand with some elements changed, or changed from their old values."""
    effect = Effect(writes=True, result=result)
    return replace(effect, elementwise=elementwise, must_be_in_place=must_be_in_place)


def overwrite(
    result: int = 0, *, elementwise: bool = False, must_be_in_place: bool = False
) -> Effect:
    """The result replaces every element of the operand, and no old one is looked at."""
    effect = update(result, elementwise=elementwise, must_be_in_place=must_be_in_place)
    return replace(effect, reads=False)


def view(result: int = 0) -> Effect:
    """The result shows elements of the operand, and the op touches none."""
    return Effect(reads=False, result=result, is_view=True)


@dataclass(frozen=True, slots=True, eq=False)
class Model:
    """Operands with no entry in `effects` are read. Results that alias none get a new buffer."""

    lower: Callback
    effects: Mapping[int, Effect] = field(default_factory=dict)
    describe: Callback | None = None  # adds what depends on the op's attributes and regions
    traits: Traits = NO_TRAITS  # so an op that stays on tensors loses its own
    outs: Effect | None = None  # of each of the last operands, of which there is one for a result
    is_users: bool = False  # nothing that it does is taken on trust

    def __post_init__(self) -> None:
        for number, effect in self.effects.items():
            if type(number) is not int or not isinstance(effect, Effect):
                raise inconsistent("`effects` maps operand numbers to effects such as update()")
        results = [effect.result for effect in self.effects.values() if effect.result is not None]
        if len(set(results)) < len(results):
            raise inconsistent("two operands claim the same result")
        if self.outs is None:
            return
        if not isinstance(self.outs, Effect) or not self.outs.writes or self.outs.result:
            raise inconsistent("`outs` is update() or overwrite(), with no result number")
        if results:
            raise inconsistent("`outs` claims every tensor result, so `effects` can claim none")

    def effects_for(self, results: Sequence[int]) -> Mapping[int, Effect]:
        """By operand number, for an op with these tensor results."""
        if self.outs is None:
            return self.effects
        last = enumerate(results, -len(results))
        return {**self.effects, **{n: replace(self.outs, result=result) for n, result in last}}


@dataclass(slots=True)
class Registry:
    by_name: dict[str, Model] = field(default_factory=dict)
    by_dialect: dict[str, Model] = field(default_factory=dict)  # for names ending in ".*"
    traits: dict[str, Traits] = field(default_factory=dict)  # by name, or by "dialect.*"
    has_users_models: bool = False
    is_open: bool = False  # The built-in ops are declared, so any more are users'.
    users_names: set[str] = field(default_factory=set)  # their functions, calls, branches and loops

    def declare(self, names: Sequence[str], declared: Model) -> None:
        """Gives all of `names` the model, or none. A user's replaces ours for a foreign op."""
        entries = []
        for name in names:
            dialect, dot, op = name.partition(".") if isinstance(name, str) else ("", "", "")
            if not (dialect and dot and op) or "*" in name.removesuffix(".*"):
                raise inconsistent(f"{name!r} is not of the form 'dialect.op' or 'dialect.*'")
            table, key = (self.by_dialect, dialect) if op == "*" else (self.by_name, name)
            if key in table and not (declared.is_users and table[key].traits.foreign):
                raise inconsistent(f"'{name}' has a model already")
            entries.append((table, key))
        for table, key in entries:
            if table is self.by_dialect and declared.is_users:
                self._forget_foreign(key)
            table[key] = declared
        self.has_users_models |= declared.is_users

    def _forget_foreign(self, dialect: str) -> None:
        for name, model in list(self.by_name.items()):
            if model.traits.foreign and name.partition(".")[0] == dialect:
                del self.by_name[name]

    def find(self, name: str) -> Model | None:
        return self.by_name.get(name) or self.by_dialect.get(name.partition(".")[0])

    def traits_of(self, name: str) -> Traits:
        """An op has those that are declared for its name, or else those of its dialect."""
        found = self.traits.get(name) or self.traits.get(name.partition(".")[0] + ".*", NO_TRAITS)
        if found.foreign and (model := self.find(name)) and model.is_users:
            found = model.traits
        is_users = found.side_effects is WORST and self.find(name) is not None
        return replace(found, side_effects=DECLARED) if is_users else found


REGISTRY = Registry()
traits_of = REGISTRY.traits_of
UNKNOWN = "insitu.unknown"  # the name of the model for ops that stay on tensors


def is_function(op: IrOperation) -> bool:
    """Whether it is of a declared kind of function, and has a name to be called by."""
    return bool(traits_of(op.name).signature) and "sym_name" in op.attributes


def is_return_like(name: str) -> bool:
    return traits_of(f"{name}#function").side_effects.role is Role.RETURN


def is_unverified(op: IrOperation) -> bool:
    """Whether no verifier vouches that the op has the shape that it is declared with."""
    return op.name in REGISTRY.users_names or not op.context.is_registered_operation(op.name)


def inconsistent(reason: str) -> InsituError:
    return InsituError(f"inconsistent op model: {reason}", notes=[Note("see docs/custom-ops.md")])
