"""Chains of updates: tensors that one op after another makes from its destination.

    %e = tensor.empty()
    %a = linalg.fill ... outs(%e)        // this use of %e is the head of the chain %a, %b
    %b = tensor.insert %x into %a[%i]

All tensors of a chain have one shape. A chain stays within a block, and each of its tensors knows
its head, so no question walks along it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from insitu.program.models import REGISTRY
from insitu.support.bindings import IrBlock, IrOperation, IrValue, bindings_of, items
from insitu.support.editing import entry_of, terminator_of

BRANCHES = ("scf.if", "scf.index_switch", "scf.execute_region")
NOT_STRUCTURED = ("linalg.index", "linalg.pack", "linalg.unpack")
# The operand that becomes the one result, for ops whose model leaves that to `describe`.
DESTINATIONS = {"bufferization.materialize_in_destination": 1, "tensor.cast": 0}


class Use(NamedTuple):
    """One operand of an op."""

    op: IrOperation
    index: int  # type: ignore[assignment]
    is_exclusive: bool = True  # nothing but the chain uses the tensors that follow it

    @property
    def value(self) -> IrValue:
        return self.op.operands[self.index]


class Chains:
    def __init__(self) -> None:
        self._heads: dict[IrValue, Use] = {}
        self._taken: set[IrValue] = set()

    def extend(self, op: IrOperation) -> None:
        """Adds the results of `op`. The ops before it and inside it have been added."""
        results = op.results
        if not len(results):
            return
        for number, index in self._updates(op):
            head = self.head(op, index, op.block)
            is_alone = len(results) == 1 and _has_one_use(results[number])
            self._heads[results[number]] = _shared_unless(is_alone, head)

    def head(self, op: IrOperation, index: int, block: IrBlock) -> Use:
        """The first use, within `block`, of the chain that leads to an operand."""
        found = self._heads.get(op.operands[index])
        return found if found is not None and found.op.block == block else Use(op, index)

    def behind(self, use: Use) -> list[Use]:
        """The head of the chain that leads to `use` from another block, if there is one."""
        found = self._heads.get(use.value)
        return [] if found is None else [_shared_unless(use.is_exclusive, found)]

    def take_arms(self, use: Use, producer: IrOperation) -> list[Use]:
        """The heads of the chains that a branch's result may come from, one for each arm.

        A result's arms are given out only once, so that nested branches take linear time.
        """
        if producer.name not in BRANCHES or use.value in self._taken:
            return []
        self._taken.add(use.value)
        number = list(producer.results).index(use.value)
        is_alone = use.is_exclusive and len(producer.results) == 1 and _has_one_use(use.value)
        bodies = [region.blocks[0] for region in items(producer.regions) if len(region.blocks) == 1]
        heads = [self.head(terminator_of(body), number, body) for body in bodies]
        return [_shared_unless(is_alone, head) for head in heads]

    def _updates(self, op: IrOperation) -> Iterator[tuple[int, int]]:
        """The number of each result that continues a chain, with that of its operand."""
        name, count, arity = op.name, len(op.results), len(op.operands)
        if name in DESTINATIONS:
            yield 0, DESTINATIONS[name]
        elif name == "scf.for":
            yield from ((n, arity - count + n) for n in self._carried(op))
        elif name == "scf.forall" or (name.startswith("linalg.") and name not in NOT_STRUCTURED):
            yield from ((n, arity - count + n) for n in range(count))
        elif model := REGISTRY.find(name):
            ranked = bindings_of(op).RankedTensorType
            tensors = [n for n, result in enumerate(op.results) if isinstance(result.type, ranked)]
            for index, effect in model.effects_for(tensors).items():
                fits = effect.result in tensors and -arity <= index < arity
                if effect.writes and effect.result is not None and fits:
                    yield effect.result, index % arity

    def _carried(self, loop: IrOperation) -> Iterator[int]:
        """The results of an scf.for that each trip only updates."""
        body = entry_of(loop)
        end = terminator_of(body)
        for number in range(len(loop.results)):
            if self.head(end, number, body).value == body.arguments[number + 1]:
                yield number


def _shared_unless(is_alone: bool, use: Use) -> Use:
    return use if is_alone else use._replace(is_exclusive=False)


def _has_one_use(value: IrValue) -> bool:
    uses = value.uses
    return next(uses, None) is not None and next(uses, None) is None
