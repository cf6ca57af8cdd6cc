"""Makes the nodes of one function, in one walk over its MLIR.

It records what the input says and optimises nothing. Ops that touch no tensor only advance the
count of program points. What an op does is left to its model. An op with a side effect also gets a
`Site`, and so does every op from the first memref on, for `insitu.read.memrefs` to follow.

Invariant: a value is read before its uses, and the blocks of a loop take consecutive points.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import partial
from sys import maxsize
from typing import Any, NamedTuple, TypeVar

from insitu.program.indices import split
from insitu.program.iterations import are_apart
from insitu.program.models import REGISTRY, UNKNOWN, Effect, Model, is_unverified, traits_of
from insitu.program.nodes import (
    HIDDEN,
    POINTS_PER_OP,
    Block,
    Bridge,
    Constraint,
    Edge,
    Flow,
    Function,
    Loop,
    Op,
    Operand,
    Order,
    Origin,
    Site,
    Turn,
    Value,
)
from insitu.program.side_effects import Role, acts_unaided
from insitu.program.traits import Traits
from insitu.program.types import TensorType
from insitu.program.views import Memref, View
from insitu.program.windows import Trips
from insitu.read.callees import CORRECT, callee_name
from insitu.read.hooked_types import can_take_its_types
from insitu.read.index_reader import IndexReader
from insitu.read.moves import note_moves
from insitu.read.type_reader import TypeReader
from insitu.support.bindings import IrBlock, IrOperation, IrValue, items, ops_in
from insitu.support.errors import InsituError, Note, place_of
from insitu.support.graphs import Mark, nested_order
from insitu.support.limits import FLATTEN, MAX_NESTING, TOO_DEEP

Item = TypeVar("Item")


def appended(items: Sequence[Item], item: Item) -> list[Item]:
    """Appends to a field that starts as `()`, since an empty list in each node would add up."""
    grown = items if isinstance(items, list) else list(items)
    grown.append(item)
    return grown


def _position(operand: Operand) -> int:
    """An op's operands are in the order of their numbers, and then come the hidden ones."""
    return maxsize if operand.index == HIDDEN else operand.index


class Kind(NamedTuple):
    """What all ops of one name have in common."""

    name: str  # kept here, so that all its nodes share one string
    model: Model | None
    traits: Traits
    acts_unaided: bool  # it has a side effect even if it is given no memref


class Reader:
    """Reads one function. Its public methods are what a model's `describe` may ask and do."""

    def __init__(
        self, function: Function, types: TypeReader, orders: Mapping[IrBlock, Order]
    ) -> None:
        self.function = function
        self._orders = orders
        self.types = types
        self.options = types.options
        self.ir: Any = types.ir
        # No table is keyed by op: hashing one takes as long as it has operands.
        self._others: dict[IrValue, tuple[int | None, Block]] = {}  # all that is no tensor
        self._values: dict[IrValue, Value] = {}
        self.indices = IndexReader(self.ir, self._values, self.definition)
        converts = (function.converts_signature, function.converts_calls)
        self._kinds: dict[str, Kind] = types.memo.setdefault((Kind, *converts), {})
        self._views: dict[IrValue | str, Memref] = {}  # one for each memref or global
        self._blanks: dict[TensorType, Value] = {}  # the undefined value behind new tensors
        self._unknown = REGISTRY.by_name[UNKNOWN]
        self._point = 0
        self.buried: list[IrOperation] = []  # functions and modules that an unknown op holds

    def read(self) -> None:
        function = self.function
        for region in items(function.ir.regions):
            layout = self._make_blocks(region, None)
            blocks = [block for block in layout if isinstance(block, Block)]
            for argument in blocks[0].arguments if blocks else ():
                argument.read_only = argument.index not in function.parameters
                argument.origin = Origin.TENSOR if argument.read_only else Origin.ARGUMENT
            if blocks and (pointers := self.types.pointers):
                arguments = enumerate(blocks[0].ir.arguments)
                function.pointers = {n: value for n, value in arguments if value.type in pointers}
            function.blocks += blocks
            self._read_region(layout, None)
        note_moves(function, self.indices)
        function.measured = self.indices.measured
        del self.indices  # It refers back to this reader, and the cycle collector is off.

    def definition(self, value: IrValue) -> tuple[int, Block | None]:
        """The point at which a scalar or memref is defined, and its block."""
        if value not in self._others:
            return self._point, None  # It is not tracked, but cannot be defined later than now.
        point, block = self._others[value]
        return block.start if point is None else point, block

    def define(self, ir_values: Sequence[IrValue], block: Block) -> list[Value]:
        """Notes values that count as arguments of `block`. Gives the tensors."""
        return self._define(ir_values, None, block)

    def tensor(self, ir_value: IrValue) -> Value | None:
        return self._values.get(ir_value)

    def rename(self, name: IrValue, ir_value: IrValue, block: Block) -> None:
        """From here on, `name` stands for `ir_value`."""
        if ir_value in self._values:
            self._values[name] = self._values[ir_value]
        else:
            self._define([name], self._point, block)

    def error(self, op: Op, message: str, way_out: str) -> InsituError:
        return InsituError(message, op.place, [Note(way_out)])

    def misfit(self, op: Op, rule: str) -> InsituError:
        """The error for an op that breaks a rule of the kind that it is declared as."""
        return self.error(op, f"'{op.name}' does not keep to the rule that {rule}", CORRECT)

    def is_unverified(self, op: Op) -> bool:
        known: dict[str, bool] = self.types.memo.setdefault(is_unverified, {})
        if op.name not in known:
            known[op.name] = is_unverified(op.anchor)
        return known[op.name]

    def alias(self, operand: Operand, result: Value, view: View | None = None) -> None:
        """Puts `result` in the buffer of `operand`."""
        operand.targets = (*operand.targets, result)
        result.source, result.view = operand, view

    def hidden_operand(self, op: Op, value: Value) -> Operand:
        """A use of `value` that the op does not spell in MLIR."""
        operand = Operand(op, HIDDEN, value)
        op.operands.append(operand)
        value.uses.append(operand)
        return operand

    def bridge(self, op: Op, memory: IrValue | str, tensor: Value) -> Bridge:
        """Notes that `op` takes `tensor` from a memref or a named global, or copies it there."""
        if memory not in self._views:
            if isinstance(memory, str):
                self._views[memory] = Memref(None, tensor.type.stored, 0, memory)
            else:
                type_ = self.types.buffer_type(memory.type)
                self._views[memory] = Memref(memory, type_, self.definition(memory)[0])
        operand = Operand(op, HIDDEN, tensor, reads=False, on_memref=True)
        op.operands.append(operand)
        is_restrict = isinstance(memory, str) or "restrict" in op.anchor.attributes
        bridge = Bridge(operand, memory, self._views[memory], is_restrict)
        self.function.bridges = appended(self.function.bridges, bridge)
        return bridge

    def store(self, op: Op, memory: IrValue | str) -> None:
        """`op` copies its first operand over all of a memref, or of a global of this name."""
        source, op.is_seen = op.operands[0], True
        op.destination, _, view, _ = self.bridge(op, memory, source.value)
        op.destination.writes, op.destination.constraint = True, Constraint.IN_PLACE
        op.destination.window = source.inserted_at = view

    def allocate(self, op: Op, result: Value) -> Operand:
        """Gives `result` a new buffer, as the destination that the op does not name."""
        blank = self._blanks.get(result.type)
        if blank is None:
            blank = Value(None, result.type, None, op.block, HIDDEN, 0, [])
            blank.undefined, blank.sizes = True, ()
            if result.type.is_static:  # A dynamic one may be told its sizes.
                self._blanks[result.type] = blank
        operand = Operand(op, HIDDEN, blank, reads=False, writes=True)
        operand.constraint = Constraint.FRESH
        op.operands.append(operand)
        self.alias(operand, result)
        return operand

    def connect(self, op: Op, first: int, end: int, destinations: Sequence[Block | None]) -> Edge:
        """Adds an edge that passes the operands `first` to `end` to each destination's phis.

        A destination of None stands for the results of the op, or of the op that a terminator ends.
        """
        low, high = (bisect_left(op.operands, index, key=_position) for index in (first, end))
        passed = op.operands[low:high]
        owner = op if op.regions or op.results else op.block.parent
        for destination in destinations:
            if destination is not None:
                phis = destination.arguments
            else:
                phis = owner.results if owner and passed else []
            for operand, phi in zip(passed, phis, strict=False):
                operand.reads = False
                operand.targets = (*operand.targets, phi)
                phi.origin, phi.incoming = Origin.PHI, appended(phi.incoming, operand)
        edge = Edge(passed, destinations, range(first, end))
        op.edges = appended(op.edges, edge)
        return edge

    def leave_on_tensors(self, op: Op, *, is_error: bool = True) -> None:
        """Keeps an op that cannot be bufferized as it is, if the options allow that."""
        options = self.options
        phis = [phi for region in op.regions for phi in region[0].arguments] + op.results
        is_allowed = options.allow_unknown_ops or options.test_analysis_only
        is_error = is_error and not is_allowed and self.is_wanted(self._key_of(op))
        if is_error and (op.operands or phis):
            way_out = "declare a model for it (docs/custom-ops.md), "
            way_out += "or pass --allow-unknown-ops to leave it on tensors"
            raise self.error(op, f"no bufferization model for '{op.name}'", way_out)
        op.model = self._unknown
        if op.block.parent is not None and traits_of(op.block.parent.name).closed_body:
            op.anchor = op.block.parent.anchor
        if len(op.anchor.successors):
            phis += [phi for block in op.block.successors for phi in block.arguments]
        twins = []
        for operand in list(op.operands):
            operand.unbufferized = operand.writes = True
            operand.turn = Turn.UNBUFFERIZED
            if phis:
                # Its results may be this very buffer, which a hidden twin of the operand tells.
                operand.constraint = Constraint.FRESH
                twins.append(alias := self.hidden_operand(op, operand.value))
                alias.targets, alias.turn = phis, Turn.UNBUFFERIZED
        for phi in phis:
            phi.origin, phi.read_only, phi.incoming = Origin.TENSOR, True, twins
            phi.alias_group = phis[0]

    def is_wanted(self, name: str) -> bool:
        """Whether the options ask for ops of this name, or this variant, to be bufferized."""
        dialect, traits, function = name.partition(".")[0], traits_of(name), self.function
        is_return = traits.side_effects.role is Role.RETURN
        converts = function.converts_signature if is_return else function.converts_calls
        if traits.at_boundary:
            return converts
        return not self.options.dialect_filter or dialect in self.options.dialect_filter

    def _make_blocks(self, region: Any, parent: Op | None) -> list[Block | Mark]:
        """The reachable blocks of a region, with their arguments, in the order of reading."""
        ir_blocks = region.blocks
        if len(ir_blocks) <= 1:
            return [*self._make_region(items(ir_blocks), parent)]
        ir_blocks = list(ir_blocks)
        numbers = {ir_block: number for number, ir_block in enumerate(ir_blocks)}
        successors = [[numbers[after] for after in items(block.successors)] for block in ir_blocks]
        order = list(nested_order(successors))
        reached = [number for number in order if isinstance(number, int)]
        made = self._make_region([ir_blocks[number] for number in reached], parent)
        blocks = dict(zip(reached, made, strict=True))
        for number, ir_block in enumerate(ir_blocks):
            if number in blocks:
                blocks[number].successors = [blocks[after] for after in successors[number]]
            else:
                self.function.unreachable = appended(self.function.unreachable, ir_block)
        return [blocks[item] if isinstance(item, int) else item for item in order]

    def _make_region(self, ir_blocks: list[IrBlock], parent: Op | None) -> list[Block]:
        region: list[Block] = []
        depth = parent.block.depth + 1 if parent else 0
        for ir_block in ir_blocks:
            block = Block(ir_block, parent, [], [], 0, 0, depth, region)
            block.arguments = self._define(ir_block.arguments, None, block)
            region.append(block)
        return region

    def _define(self, ir_values: Any, point: int | None, block: Block) -> list[Value]:
        """Notes the arguments of a block, or the results of an op at `point`. Gives the tensors."""
        defined, function = [], self.function
        # Most values of a neural network are scalars in linalg bodies, and only indices matter.
        tracks_all = block.parent is None or not block.parent.model.traits.element_body
        for index, ir_value in enumerate(ir_values):
            try:
                type_ = self.types[ir_type := ir_value.type]
            except InsituError as error:
                error.place = place_of(ir_value.location)
                raise
            if isinstance(type_, TensorType):
                value = self._values[ir_value] = Value(ir_value, type_, None, block, index, 0, [])
                defined.append(value)
                continue
            if tracks_all or type_ is not False or isinstance(ir_type, self.ir.IndexType):
                self._others[ir_value] = (point, block)
            if type_:  # a function with tensors in its signature
                function.callables = appended(function.callables, ir_value)
            elif type_ is None:  # a memref
                if not function.memrefs:
                    function.memrefs_from = self._point
                function.memrefs = appended(function.memrefs, (ir_value, block))
        return defined

    def _read_region(self, layout: list[Block | Mark], loop: Loop | None) -> None:
        """Reads its blocks in order. Marks stand around the blocks of each loop of branches."""
        for item in layout:
            if item is Mark.LOOP_BEGINS:
                loop = self._enter_loop(loop, parallel=False)
            elif isinstance(item, Mark):
                assert loop is not None
                loop.end, loop = self._point, loop.parent
            else:
                self._point += POINTS_PER_OP
                item.start, item.loop = self._point, loop
                for argument in item.arguments:
                    argument.point = self._point
                self.function.values += item.arguments
                self.read_ops(item.ir, item)
                self._point += POINTS_PER_OP
                item.end = self._point

    def _enter_loop(self, parent: Loop | None, *, parallel: bool) -> Loop:
        start = self._point + POINTS_PER_OP
        parallel_from = start if parallel else parent.parallel_from if parent else 0
        # Myers' jump pointers: two jumps of equal length merge into one, so few reach any depth.
        jump = parent
        if parent and parent.jump and parent.jump.jump:
            near, far = parent.jump, parent.jump.jump
            if parent.depth - near.depth == near.depth - far.depth:
                jump = far
        depth = parent.depth + 1 if parent else 0
        return Loop(Trips(start, None, 0), 0, parent, depth, jump, parallel_from)

    def read_ops(self, ir_block: IrBlock, block: Block) -> None:
        """Adds the ops of `ir_block` to `block`.

        This loop runs for every op of the program, so it leaves each op as early as it can.
        """
        values, kinds, function = self._values, self._kinds, self.function
        ir_ops = ops_in(ir_block)
        if order := self._orders and self._orders.get(ir_block):
            function.orders[block] = order
            ir_ops = map(list(ir_ops).__getitem__, order.numbers)
        for ir_op in ir_ops:
            name = ir_op.name
            point = self._point = self._point + POINTS_PER_OP
            name, model, traits, is_site = kinds.get(name) or self._kind_of(name)
            results = self._define(ir_op.results, point, block)
            if traits.variant and (word := traits.variant(ir_op, block, bool(results))):
                key = f"{name}#{word}"
                _, model, traits, is_site = kinds.get(key) or self._kind_of(key)
            site = None
            if is_site or function.memrefs or function.pointers:
                site = Site(ir_op, traits.side_effects, point, block)
                function.sites = appended(function.sites, site)
                if traits.callee:
                    site.callee = callee_name(ir_op, traits.callee)
                elif traits.call_like:
                    site.callee = (ir_op.operands[0].type if len(ir_op.operands) else None,)
            if traits.scalar and not results:
                continue
            used = list(map(values.get, ir_op.operands))
            is_read_apart = traits.signature or traits.module_like
            if is_read_apart and block.parent and block.parent.model is self._unknown:
                self.buried.append(ir_op)
            has_regions = len(ir_op.regions) > 0 and not is_read_apart
            if has_regions and not function.name and is_plain_function(ir_op, self.types):
                continue
            # An op with no tensors still gets a node if it decides what runs next.
            steers = model.traits.steers if model else traits.call_like or len(ir_op.successors)
            if not (results or has_regions or steers or any(used)):
                continue
            known = model or self._unknown
            op = Op(ir_op, name, known, block, point, point, point, [], results, ir_op)
            if site is not None:
                site.op, number = op, len(function.sites) - 1
            for index, value in enumerate(used):
                if value is not None:
                    op.operands.append(operand := Operand(op, index, value))
                    value.uses.append(operand)
            self._read_op(op, model, has_regions)
            if site is not None and op.start != point:  # `describe` read nested ops first.
                function.sites.append(function.sites.pop(number))  # type: ignore[attr-defined]
                site.point = op.start

    def _key_of(self, op: Op) -> str:
        """The name under which the op's model is declared, with its variant if it has one."""
        variant = traits_of(op.name).variant
        word = variant and variant(op.anchor, op.block, bool(op.results))
        return f"{op.name}#{word}" if word else op.name

    def _kind_of(self, name: str) -> Kind:
        model, traits = REGISTRY.find(name) if self.is_wanted(name) else None, traits_of(name)
        kind = self._kinds[name] = Kind(name, model, traits, acts_unaided(traits.side_effects))
        return kind

    def _read_op(self, op: Op, model: Model | None, has_regions: bool) -> None:
        """Applies the op's model, which sees the arguments of its regions but not yet their ops."""
        for result in op.results:
            result.op = op
        layouts: Sequence[list[Block | Mark]] = ()
        if has_regions and not (model and model.traits.scalar_body):
            made = (self._make_blocks(region, op) for region in items(op.anchor.regions))
            layouts = [layout for layout in made if layout]
            op.regions = [[b for b in layout if isinstance(b, Block)] for layout in layouts]
        if model is None or (self.types.has_users_types and not can_take_its_types(op)):
            self.leave_on_tensors(op)
        else:
            for operand in op.operands if model.effects else ():
                effects, index = model.effects, operand.index
                if effect := effects.get(index) or effects.get(index - op.arity):
                    self.apply_effect(operand, effect)
            if model.describe is not None:
                model.describe(op, self)
        if op.start != self._point:  # `describe` read nested ops into this block
            op.start = op.point = op.end = self._point = self._point + POINTS_PER_OP
        op.block.ops.append(op)
        self.function.ops.append(op)
        if op.regions:
            self._read_regions(op, layouts)
        for result in op.results:
            result.point = op.end
            if result.source is None and result.origin is Origin.OPERAND:
                self.allocate(op, result)
            if result.sizes:
                self.function.given_sizes[result] = [*map(self.indices.index, result.sizes)]
        self.function.values += op.results

    def apply_effect(self, operand: Operand, effect: Effect) -> None:
        op = operand.op
        operand.reads, operand.writes = effect.reads, effect.writes
        operand.passes, operand.visits = effect.passes, effect.visits
        if effect.elementwise:
            operand.indexing = operand.value.type.shape
        if effect.must_be_in_place:
            operand.constraint = Constraint.IN_PLACE
        if effect.result is None:
            return
        for result in op.results:
            fits = effect.is_view or result.type.plain == operand.value.type.plain
            if result.index == effect.result and fits:
                self.alias(operand, result, View() if effect.is_view else None)
                return
        raise self.error(
            op,
            f"the model of '{op.name}' puts result {effect.result} in operand {operand.index}, "
            "but the op has no tensor result of that number and type",
            "correct the model (docs/custom-ops.md)",
        )

    def _read_regions(self, op: Op, layouts: Sequence[list[Block | Mark]]) -> None:
        """Any region but that of a branch may run many times, and so counts as a loop."""
        if op.block.depth >= MAX_NESTING:
            raise self.error(op, TOO_DEEP, FLATTEN)
        loop = op.block.loop
        if op.flow is not Flow.BRANCH:
            loop = self._enter_loop(loop, parallel=op.flow is Flow.BODY)
        for layout in layouts:
            self._read_region(layout, loop)
        op.end = self._point = self._point + POINTS_PER_OP
        if op.flow is Flow.BODY:  # Its operands are in use for as long as its body runs.
            op.point = op.end
        if loop is not None and op.flow is not Flow.BRANCH:
            loop.end = op.end
            if op.step is not None:
                counter = self.indices.index(op.regions[0][0].ir.arguments[0])
                loop.trips = Trips(loop.start, split(counter)[0][0][0], op.step)
            elif traits_of(op.name).parallel:
                counters = self.indices.counters(op.regions[0][0].ir)
                loop.trips = loop.trips._replace(is_own=partial(are_apart, counters=counters))
            if op.model.traits.bounds and len(op.results) == len(op.operands) > 0:
                op.counters = self.indices.counters(op.regions[0][0].ir)
                self.function.has_sweeps = True
                op.sizes = [self.indices.sizes(init.value) for init in op.operands]
        for region in op.regions:  # An argument that the model gave no buffer stays a tensor.
            for phi in region[0].arguments:
                if phi.origin is Origin.OPERAND and phi.mirrors is None:
                    phi.origin, phi.read_only = Origin.TENSOR, True


def is_plain_function(op: IrOperation, types: TypeReader) -> bool:
    """Whether it is a function of an undeclared kind, with no tensor in its signature."""
    attributes = op.attributes
    if "function_type" not in attributes or "sym_name" not in attributes or not len(op.regions):
        return False
    signature = attributes["function_type"]
    if len(op.operands) or len(op.results) or not isinstance(signature, types.ir.TypeAttr):
        return False
    is_in_module = traits_of(op.parent.name).module_like
    return is_in_module and not types[signature.value] and REGISTRY.find(op.name) is None
