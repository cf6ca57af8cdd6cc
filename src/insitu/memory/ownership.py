"""Decides who frees each buffer, and where.

A buffer has one owner at a time. The block that holds it frees it just after its last use, or moves
it along an edge to a phi. A phi may instead *borrow* a buffer that outlives it, which keeps that
buffer alive. Where neither is possible, the edge copies. A phi that owns its buffer only along
some edges carries an i1 that tells.
"""

from collections import Counter
from collections.abc import Sequence

from insitu.analysis.contents import leave_place
from insitu.analysis.locate import buffer_for
from insitu.memory.claims import Claim, Claims, Holdings, bundled, live_on_entry, with_lenders
from insitu.program.nodes import (
    POINTS_PER_OP,
    Block,
    Buffer,
    Cause,
    Edge,
    Ending,
    Flow,
    Function,
    Op,
    Operand,
    Origin,
    Ownership,
    Reason,
    Transfer,
    Value,
)
from insitu.program.types import BufferType
from insitu.support.errors import InsituError, Note
from insitu.support.limits import SEARCH, give_up
from insitu.support.options import Options


class Owners:
    def __init__(
        self,
        function: Function,
        endings: dict[int, Ending],
        result_layouts: dict[int, BufferType],
        options: Options,
    ) -> None:
        self._result_layouts = result_layouts
        self._function = function
        self._endings = endings
        self._options = options
        self._claims: dict[Buffer, Claim] = {}
        self._loans: dict[Op | Value | None, Claim] = {}  # what phis have borrowed
        self._passed: list[Operand] = []
        self._offered: dict[Value | None, Sequence[Claim]] = {}  # to the next of each twin group

    def assign(self) -> None:
        self._collect_uses()
        self._walk_region(self._function.blocks, ())
        self._settle_phis()

    def _collect_uses(self) -> None:
        claims, left_to_input = self._claims, set()
        for value in self._function.values:
            if value.escapes:
                left_to_input.add(value.buffer)
            elif value.buffer.value is value and (
                value.incoming or value.origin is Origin.RETURNED
            ):
                claims[value.buffer] = Claim(value.buffer, value.point)
        for op in self._function.ops:
            if op.elided:
                continue
            for operand in op.operands:
                if not operand.in_place:
                    if operand.buffer.site is operand and operand.buffer not in left_to_input:
                        claims[operand.buffer] = Claim(operand.buffer, op.start)
                    if not operand.touches_value:
                        continue
                if claim := claims.get(operand.value.buffer):
                    claim.uses.append(op.start)
                    if op.edges and operand.in_place and _changes_hands(operand):
                        claim.last_yield = op.start

    def _walk_region(self, blocks: list[Block], sunk: Sequence[Claim]) -> None:
        live = live_on_entry(blocks, self._claims) if len(blocks) > 1 else {}
        for block in blocks:
            later = [live[successor] for successor in block.successors]
            self._walk_block(block, Holdings(block, live.get(block, sunk), later), live)

    def _walk_block(self, block: Block, held: Holdings, live: dict[Block, Claims]) -> None:
        for phi in block.arguments:
            self._begin(phi, held)
        block.frees = held.release(held.dying(block.start), {}) or ()
        for op in block.ops:
            if op.elided:
                continue
            if op.end + POINTS_PER_OP == block.end and (block.parent or self._function.name):
                self._end_block(op, held, live)
                return
            dying = held.dying(op.end)
            gone = self._enter(op, held, dying) if op.edges else {}
            for operand in op.operands:
                is_new = operand.buffer.site is operand and operand.transfer is Transfer.BORROW
                if is_new and operand.buffer in self._claims:
                    held.begin(self._claims[operand.buffer])
            if op.regions:
                gone.update(self._walk_regions(op, held, dying))
            for result in op.results:
                if result.buffer.value is result:
                    self._begin(result, held)
            dying += held.dying(op.end)
            if dying:
                op.frees = held.release(dying, gone)

    def _end_block(self, op: Op, held: Holdings, live: dict[Block, Claims]) -> None:
        """What an unknown terminator is given may be in use for ever, and so is not freed."""
        for edge in op.edges:
            self._leave(op, edge, held, live)
        for region in op.regions:
            self._walk_region(region, ())
        if op.regions and any(claim.buffer for claim in held.alive):
            raise InsituError(
                f"'{op.name}' ends its block and uses a tensor from there, which nothing can free",
                op.place,
                [Note("take what it needs out of the tensor before it")],
            )

    def _walk_regions(self, op: Op, held: Holdings, dying: list[Claim]) -> Claims:
        """A buffer that dies in a branch op and may be yielded is handed to each branch."""
        sunk = []
        if op.flow is Flow.BRANCH and op.results and not _has_cycles_of_phis(op):
            sunk = [c for c in dying if c.buffer and c.holders == 1 and c.last_yield > op.start]
            # Each branch frees what the others take, which is quadratic for many of both.
            if len(sunk) * len(op.regions) > SEARCH.sunk_frees:
                give_up("sunk_frees")
                sunk = []
        for claim in sunk:
            claim.depth = held.depth + 1
        for region in op.regions:
            self._walk_region(region, sunk)
        for claim in sunk:
            claim.depth, claim.holders = held.depth, 1
        return dict.fromkeys(sunk)

    def _begin(self, value: Value, held: Holdings) -> None:
        claim = self._claims.get(value.buffer) if value.buffer.value is value else None
        if claim is None:
            return
        if value.origin is Origin.PHI:
            loan = self._loan(value)
            claim.loans = (loan,)
            if value.op is not None:
                _close(loan)
                if all(operand.transfer is Transfer.BORROW for operand in value.incoming):
                    claim.buffer = None
        else:
            self._borrow_from_call(value, claim)
        held.begin(claim)

    def _borrow_from_call(self, result: Value, claim: Claim) -> None:
        """A result that is not surely new may point into an operand, or into an earlier twin."""
        lenders = self._offered.get(result.twin)
        if lenders is None:
            owners = filter(None, (self._claims.get(o.buffer) for o in result.incoming))
            lenders = bundled([each for owner in owners for each in owner.lenders()], result.point)
        if result.ownership is not Ownership.ALWAYS:
            claim.loans = lenders
        if result.ownership is Ownership.NEVER:
            claim.buffer = None
        if result.twin is not None:
            claim.depth = result.block.depth
            more = bundled([*lenders, claim], result.point) if claim.buffer else lenders
            self._offered[result.twin] = more

    def _loan(self, phi: Value) -> Claim:
        """Phis that pass buffers among themselves share one loan."""
        op = phi.op or phi.block.parent
        key = op if op is None or _has_cycles_of_phis(op) else phi
        if key not in self._loans:
            self._loans[key] = Claim(None, op.start if op else 0, loans=[])
        return self._loans[key]

    def _lend(self, operand: Operand, transfer: Transfer, lenders: Sequence[Claim]) -> None:
        operand.transfer = transfer
        self._passed.append(operand)
        if lenders and operand.targets:
            loans = self._loan(operand.targets[0]).loans
            assert isinstance(loans, list)
            loans += lenders

    def _enter(self, op: Op, held: Holdings, dying: list[Claim]) -> Claims:
        """Passes the inits of a loop or the choices of a select. Returns the claims that move."""
        movable = {c for c in dying if c.buffer and c.holders == 1 and held.last_use[c] == op.start}
        moves: list[Claims] = []
        for edge in op.edges:
            moves.append({})
            passes = Counter(operand.buffer for operand in edge.operands)
            for operand in filter(_changes_hands, edge.operands):
                claim = self._claims.get(operand.buffer)
                if not operand.in_place:
                    self._lend(operand, Transfer.MOVE, ())
                elif claim is not None and claim in movable and passes[operand.buffer] == 1:
                    self._lend(operand, Transfer.MOVE, claim.loans)
                    moves[-1][claim] = None
                else:
                    self._lend(operand, Transfer.BORROW, claim.lenders() if claim else ())
        gone = {claim: None for moved in moves for claim in moved}
        for edge, moved in zip(op.edges, moves, strict=True):
            edge.frees = [claim.buffer for claim in gone if claim.buffer and claim not in moved]
        return gone

    def _leave(self, op: Op, edge: Edge, held: Holdings, live: dict[Block, Claims]) -> None:
        """Passes the operands of a terminator, and frees what goes no further."""
        successor = edge.destinations[0] if op.block.successors else None
        staying = with_lenders(live[successor], successor) if successor else {}
        moved: dict[Claim, Operand] = {}
        for operand in edge.operands:
            ending = None if operand.targets else self._endings[operand.index]
            if ending is Ending.ARGUMENT or (ending is None and not _changes_hands(operand)):
                continue
            claim = self._claims.get(operand.buffer)
            if not operand.in_place:
                if ending is Ending.FRESH:  # Its copy might otherwise be in another memory space.
                    operand.demand = self._result_layouts[operand.index]
                self._lend(operand, Transfer.MOVE, ())
            elif ending is not Ending.FRESH and (claim is None or claim.depth < held.depth):
                self._lend(operand, Transfer.BORROW, claim.lenders() if claim else ())
            elif claim is None or (ending is Ending.FRESH and not _is_whole(operand)):
                self._copy(operand)
            else:
                stays = claim in staying or not claim.is_held_by(op.block)
                self._hand_over(operand, claim, ending, held, moved, stays)
        edge.frees = [
            c.buffer for c in held.alive if c.buffer and c not in staying and c not in moved
        ]

    def _hand_over(
        self,
        operand: Operand,
        claim: Claim,
        ending: Ending | None,
        held: Holdings,
        moved: dict[Claim, Operand],
        stays: bool,
    ) -> None:
        """Passes a buffer that the block holds itself."""
        must_own = ending is Ending.FRESH or any(loan.depth >= held.depth for loan in claim.loans)
        if claim.buffer is not None and not stays and claim not in moved:
            moved[claim] = operand
            transfer = Transfer.CLONE_IF_UNOWNED if must_own else Transfer.MOVE
            self._lend(operand, transfer, () if must_own else claim.loans)
        elif must_own:
            self._copy(operand)
        elif claim.buffer is None:
            self._lend(operand, Transfer.BORROW, claim.loans)
        elif ending is Ending.ANY and moved[claim].transfer is Transfer.MOVE:
            self._lend(operand, Transfer.BORROW, ())  # The summary makes the two results twins.
        elif operand.targets and (op := operand.targets[0].op) and not _has_cycles_of_phis(op):
            self._lend(operand, Transfer.BORROW, [self._claims[moved[claim].targets[0].buffer]])
        else:
            self._copy(operand)

    def _copy(self, operand: Operand) -> None:
        leave_place(operand, _reason_to_copy(operand), self._options)
        phis = operand.targets
        operand.demand = phis[0].layout if phis else self._result_layouts[operand.index]
        operand.buffer = buffer_for(operand)
        self._lend(operand, Transfer.MOVE, ())

    def _settle_phis(self) -> None:
        """Finds which phis always, never or only sometimes own their buffers."""
        onward: dict[Buffer, list[Value]] = {}
        pending: list[tuple[Value, Ownership]] = []
        for operand in self._passed:
            source = operand.buffer.value
            if operand.transfer is Transfer.MOVE and source and source.origin is Origin.PHI:
                onward.setdefault(operand.buffer, []).extend(operand.targets)
            else:
                pending += [(phi, arriving_ownership(operand)) for phi in operand.targets]
        reached: set[Value] = set()
        while pending:
            phi, ownership = pending.pop()
            if phi in reached:
                if phi.buffer.ownership in (ownership, Ownership.SOMETIMES):
                    continue
                ownership = Ownership.SOMETIMES
            reached.add(phi)
            phi.buffer.ownership = ownership
            pending += [(target, ownership) for target in onward.get(phi.buffer, ())]
        for operand in [
            operand for operand in self._passed if operand.transfer is Transfer.CLONE_IF_UNOWNED
        ]:
            if operand.buffer.ownership is Ownership.ALWAYS:
                operand.transfer = Transfer.MOVE
            elif operand.buffer.ownership is Ownership.NEVER:
                self._copy(operand)
            else:
                operand.reason = _reason_to_copy(operand)


def arriving_ownership(operand: Operand) -> Ownership:
    """Whether the other end of an edge owns the buffer that `operand` passes."""
    if operand.transfer is Transfer.MOVE:
        return operand.buffer.ownership
    return Ownership.NEVER if operand.transfer is Transfer.BORROW else Ownership.ALWAYS


def _changes_hands(operand: Operand) -> bool:
    return not operand.targets or operand.targets[0].buffer.value is operand.targets[0]


def _has_cycles_of_phis(op: Op) -> bool:
    return bool(op.regions) and (op.flow is not Flow.BRANCH or len(op.regions[0]) > 1)


def _is_whole(operand: Operand) -> bool:
    """Windows always have strided types, so the plain type means a whole allocation."""
    return operand.value.layout == operand.value.type.plain


def _reason_to_copy(operand: Operand) -> Reason:
    cause = Cause.OWNERSHIP if operand.targets else Cause.RESULT
    return Reason(cause, operand.buffer.value or operand.value)


def _close(loan: Claim) -> None:
    """Once its op is done, a loan needs only the lenders from before the op."""
    if isinstance(loan.loans, tuple):
        return
    lenders: Claims = {}
    seen, pending = {loan}, list(loan.loans)
    for claim in pending:
        if claim not in seen:
            seen.add(claim)
            if claim.buffer is None and claim.point >= loan.point:
                pending += claim.loans
            else:
                lenders[claim] = None
    loan.loans = tuple(lenders)
    loan.depth = max((lender.depth for lender in lenders), default=-1)
