"""Decides who frees each buffer, and where.

Invariant: a buffer has one owner at a time, and every path out of the function has freed or
returned all that the function owns.

The block that holds a buffer frees it just after its last use, or *moves* it along an edge to a
phi. A phi may instead *borrow* a buffer that outlives it, which keeps that buffer alive. Where
neither is possible, the edge copies. A phi that owns its buffer only along some edges carries an i1
that tells.

    %r = scf.if %c -> tensor<4xf32> {
      %new = ...
      scf.yield %new          // moves: %r must free it
    } else {
      scf.yield %argument     // borrows: %r must not, and so has an i1 beside it
    }
"""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

from insitu.memory.buffers import Assignment
from insitu.memory.claims import Claim, Claims, Holdings, bundled, with_lenders
from insitu.memory.lifetimes import Position
from insitu.memory.live_claims import LiveClaims
from insitu.program.models import traits_of
from insitu.program.nodes import (
    POINTS_PER_OP,
    Block,
    Buffer,
    Cause,
    Edge,
    Flow,
    Op,
    Operand,
    Origin,
    Ownership,
    Reason,
    Value,
)
from insitu.program.types import BufferType
from insitu.support.errors import InsituError, Note
from insitu.support.limits import SEARCH, give_up


class Ending(Enum):
    """What a function hands to its caller for one result."""

    ARGUMENT = auto()  # always the buffer of one argument
    FRESH = auto()  # a whole buffer that the caller now owns
    DELIVERED = auto()  # nothing: the return only reads it, to bring it to an out param
    ANY = auto()


class Owners(NamedTuple):
    assignment: Assignment  # with the copies that edges need
    ownership: dict[Buffer, Ownership]  # of each phi or result that may own its buffer
    frees: dict[Position, list[Buffer]]
    moves: dict[Operand, None]  # these hand their buffer on, if it is owned; all others lend it
    clones: dict[Operand, Reason]  # those of the moves that copy a buffer which is not owned
    deferred: dict[Buffer, None]  # The return frees these on the paths that have not.

    def of(self, buffer: Buffer) -> Ownership:
        if isinstance(buffer, Operand):
            return Ownership.ALWAYS
        return self.ownership.get(buffer, Ownership.NEVER)

    def arriving(self, operand: Operand) -> Ownership:
        """Whether the other end of an edge owns the buffer that `operand` passes."""
        if operand not in self.moves:
            return Ownership.NEVER
        is_cloned = operand in self.clones
        return Ownership.ALWAYS if is_cloned else self.of(self.assignment.buffer_of(operand))


def assign_owners(
    assignment: Assignment, endings: Mapping[int, Ending], results: Mapping[int, BufferType]
) -> Owners:
    """`results` has the layout in which each result must be returned."""
    flow = assignment.flow
    may_copy = any(ending is not Ending.ARGUMENT for ending in endings.values())
    may_own = may_copy or assignment.new or flow.incoming or flow.handed
    if not (may_own and assignment.problem.options.convention.frees_buffers):
        return Owners(assignment, {}, {}, {}, {}, {})
    walk = _Walk(assignment.copy(), endings, results)
    walk.region(flow.function.blocks, ())
    return walk.finish()


class _Walk:
    """Goes through the blocks in order, and keeps count of the claims that each holds."""

    def __init__(
        self, assigned: Assignment, endings: Mapping[int, Ending], results: Mapping[int, BufferType]
    ) -> None:
        flow = self._flow = assigned.flow
        self._assigned, self._buffers = assigned, assigned.buffers
        self._endings, self._results = endings, results
        self._owners = Owners(assigned, {}, {}, {}, {}, {})
        self._owners.ownership.update({v: handed.ownership for v, handed in flow.handed.items()})
        self._claims: dict[Buffer, Claim] = {}
        self._loans: dict[Op | Value | None, Claim] = {}  # what phis have borrowed
        self._passed: list[Operand] = []
        self._lists: dict[Block, LiveClaims] = {}  # where a region has several blocks
        self._lenders: dict[Value | None, Sequence[Claim]] = {}  # to the next of an alias group
        self._last_added = {op.end: op for op in flow.added if op not in assigned.omitted}
        self._collect_claims()

    def _collect_claims(self) -> None:
        flow, assigned, claims = self._flow, self._assigned, self._claims
        left_to_input = {self._buffers[each] for each in flow.function.exposed if each.escapes}
        buffers, new, omitted = self._buffers, assigned.new, assigned.omitted
        always_owned = {v for v, each in flow.handed.items() if each.ownership is Ownership.ALWAYS}
        for value in (*flow.incoming, *flow.handed):
            if buffers[value] is value:
                claims[value] = Claim(value, value.point, is_owned=value in always_owned)
        for operand, value in flow.value.items():
            op, is_new = operand.op, operand in new
            if op in omitted:
                continue
            if is_new and not (operand.unbufferized or operand in left_to_input):
                claims[operand] = Claim(operand, op.start, is_owned=True)
            is_used = not is_new or assigned.touches_value(operand)
            if is_used and (claim := claims.get(buffers[value])):
                claim.uses.append(op.start)
                if op.edges and not is_new and self._changes_hands(operand):
                    claim.last_yield = op.start

    def _changes_hands(self, operand: Operand) -> bool:
        """Whether it goes to the caller, or to a phi that is not just another name for it."""
        return not operand.targets or self._buffers[operand.targets[0]] is operand.targets[0]

    def _claim_of(self, operand: Operand) -> Claim | None:
        return self._claims.get(self._assigned.buffer_of(operand))

    def _free(self, position: Position, buffers: list[Buffer]) -> None:
        if buffers:
            self._owners.frees[position] = buffers

    def region(self, blocks: list[Block], sunk: Sequence[Claim]) -> None:
        lists = LiveClaims(blocks) if len(blocks) > 1 else None
        live = lists.on_entry if lists else {}
        for block in blocks:
            if lists:
                self._lists[block] = lists
            later = [live[successor] for successor in block.successors]
            self._block(block, Holdings(block, live.get(block, sunk), later), live)

    def _block(self, block: Block, held: Holdings, live: dict[Block, Claims]) -> None:
        claims, omitted, moves = self._claims, self._assigned.omitted, self._owners.moves
        for phi in block.arguments:
            if phi in claims:
                self._begin(phi, held)
        if dying := held.dying(block.start):
            self._free(block, held.release(dying, {}))
        # The last op of a block is its terminator, but the body of a module has none.
        has_terminator = block.parent or self._flow.function.name
        terminator_end = block.end - POINTS_PER_OP if has_terminator else None
        for op in self._flow.blocks.get(block, block.ops):
            if op in omitted:
                continue
            if op.end == terminator_end:
                self._end_block(op, held, live)
                return
            # Added ops may share one point. What they use ends with the last of them.
            end = op.end - (op.ir is None and self._last_added[op.end] is not op)
            dying = held.dying(end)
            gone = self._enter(op, held, dying) if op.edges else {}
            for operand in op.operands:
                if operand in claims and operand not in moves:
                    self._hold(claims[operand], held)
            if op.regions:
                gone.update(self._regions_of(op, held, dying))
            for result in op.results:
                if result in claims:
                    self._begin(result, held)
            dying += held.dying(end)  # What the op made may be dead at once.
            if dying:
                self._free(op, held.release(dying, gone))

    def _end_block(self, op: Op, held: Holdings, live: dict[Block, Claims]) -> None:
        """What an unknown terminator is given may be in use for ever, and so is not freed."""
        for edge in op.edges:
            self._leave(op, edge, held, live)
        for region in op.regions:
            self.region(region, ())
        if op.regions and any(claim.buffer for claim in held.alive):
            raise InsituError(
                f"'{op.name}' ends its block and uses a tensor from there, which nothing can free",
                op.place,
                [Note("take what it needs out of the tensor before it")],
            )

    def _regions_of(self, op: Op, held: Holdings, dying: list[Claim]) -> Claims:
        """A buffer that dies in a branch op and may be yielded is *sunk*: each branch owns it.

        %r = scf.if %c { scf.yield %a } else { scf.yield %b }    // moves one and frees the other
        """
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
            self.region(region, sunk)
        for claim in sunk:
            claim.depth, claim.holders = held.depth, 1
        return dict.fromkeys(sunk)

    def _begin(self, value: Value, held: Holdings) -> None:
        claim = self._claims[value]
        if value.origin is not Origin.PHI:
            self._borrow_from_call(value, claim)
        elif value.op is None:
            claim.loans = (self._loan(value),)
        else:  # It is a result, so all its edges are known by now.
            if loan := self._loans.get(_borrower(value)):
                _close(loan)
                claim.loans = (loan,)
            if self._owners.moves.keys().isdisjoint(value.incoming):
                claim.buffer = None
        self._hold(claim, held)

    def _hold(self, claim: Claim, held: Holdings) -> None:
        lists = self._lists.get(block := held.block)
        if lists and lists.add(claim, block, may_defer=self._may_defer(claim, block)):
            assert claim.buffer is not None
            self._owners.deferred[claim.buffer] = None
        if lists and claim.rests_until > block.start:
            lists.lender_allowance -= held.begin_resting(claim)
        else:
            held.begin(claim)

    def _may_defer(self, claim: Claim, home: Block) -> bool:
        """Whether it keeps one owner until it is freed, and a cell on the stack can hold it."""
        if claim.buffer is None or claim.last_yield or home.parent:
            return False
        # In planned memory a phi needs a pool, whose slots are vacated on every path.
        has_pool = not claim.is_owned and self._assigned.problem.options.plans_memory
        if has_pool or any(loan.depth >= home.depth for loan in claim.loans):
            return False
        type_ = self._assigned.whole_type(claim.buffer)
        return type_.shape is not None and not type_.is_opaque and self._can_have_epilogue

    @cached_property
    def _can_have_epilogue(self) -> bool:
        """What an unknown terminator is given may be in use for ever."""
        function = self._flow.function
        blocks = (block for block in function.blocks if not block.is_dead_end)
        is_plain = all(block.ops and block.ops[-1].is_exit for block in blocks)
        return is_plain and traits_of(function.ir.name).has_stack

    def _borrow_from_call(self, result: Value, claim: Claim) -> None:
        """A result that is not surely new may point into an operand, or into an earlier result."""
        group, ownership = self._flow.alias_group.get(result), self._owners.of(result)
        lenders = self._lenders.get(group)
        if lenders is None:
            owners = filter(None, map(self._claim_of, self._flow.incoming.get(result, ())))
            lenders = bundled([each for owner in owners for each in owner.lenders()], result.point)
        if ownership is not Ownership.ALWAYS:
            claim.loans = lenders
        if ownership is Ownership.NEVER:
            claim.buffer = None
        if group is not None:
            claim.depth = result.block.depth
            more = bundled([*lenders, claim], result.point) if claim.buffer else lenders
            self._lenders[group] = more

    def _loan(self, phi: Value) -> Claim:
        borrower = _borrower(phi)
        if borrower not in self._loans:
            op = phi.op or phi.block.parent
            self._loans[borrower] = Claim(None, op.start if op else 0, loans=[])
        return self._loans[borrower]

    def _lend(self, operand: Operand, lenders: Sequence[Claim]) -> None:
        """The phi that `operand` goes to may point into these."""
        self._passed.append(operand)
        if lenders and operand.targets:
            loans = self._loan(operand.targets[0]).loans
            assert isinstance(loans, list)
            loans += lenders

    def _move(self, operand: Operand, lenders: Sequence[Claim] = ()) -> None:
        self._owners.moves[operand] = None
        self._lend(operand, lenders)

    def _enter(self, op: Op, held: Holdings, dying: list[Claim]) -> Claims:
        """Passes the inits of a loop or the choices of a select. Returns the claims that move.

        A buffer moves to the phi if this is its last use, nothing has borrowed it, and the edge
        passes it once. Any other is lent. An edge that does not take a moved buffer frees it:

        %r = arith.select %c, %a, %b    // moves %a and frees %b, or the other way round
        """
        movable = {c for c in dying if c.buffer and c.holders == 1 and held.last_use[c] == op.start}
        moves = [self._pass_on_entry(edge, movable) for edge in op.edges]
        gone = {claim: None for moved in moves for claim in moved}
        for edge, moved in zip(op.edges, moves, strict=True):
            if len(moved) < len(gone):
                self._free(edge, [c.buffer for c in gone if c.buffer and c not in moved])
        return gone

    def _pass_on_entry(self, edge: Edge, movable: set[Claim]) -> Claims:
        moved: Claims = {}
        claims = [*map(self._claim_of, edge.operands)]
        passed_twice = _repeated(claims)
        for operand, claim in zip(edge.operands, claims, strict=True):
            if not self._changes_hands(operand):
                continue
            if operand in self._assigned.new:
                self._move(operand)
            elif claim is not None and claim in movable and claim not in passed_twice:
                self._move(operand, claim.loans)
                moved[claim] = None
            else:
                self._lend(operand, claim.lenders() if claim else ())
        return moved

    def _leave(self, op: Op, edge: Edge, held: Holdings, live: dict[Block, Claims]) -> None:
        """Passes the operands of a terminator, and frees what goes no further."""
        successor = edge.destinations[0] if op.block.successors else None
        staying = with_lenders(live[successor], successor) if successor else {}
        moved: dict[Claim, Operand] = {}
        made: list[Buffer] = []  # on the edge, only to be delivered
        for operand in edge.operands:
            ending = None if operand.targets else self._endings[operand.index]
            if ending is Ending.ARGUMENT or not self._changes_hands(operand):
                continue
            claim = self._claim_of(operand)
            if ending is Ending.DELIVERED:
                made += [operand] * (operand in self._assigned.new)
            elif operand in self._assigned.new:
                if ending is Ending.FRESH:  # Its copy might otherwise be in another memory space.
                    self._assigned.demands[operand] = self._results[operand.index]
                self._move(operand)
            elif ending is not Ending.FRESH and (claim is None or claim.depth < held.depth):
                self._lend(operand, claim.lenders() if claim else ())  # It outlives this block.
            elif claim is None or (ending is Ending.FRESH and not self._is_whole(operand)):
                self._copy(operand)
            else:
                stays = claim in staying or not claim.is_held_by(op.block)
                self._hand_over(operand, claim, ending, held.depth, moved, stays)
        left = [c.buffer for c in held.alive if c.buffer and c not in staying and c not in moved]
        self._free(edge, left + made)

    def _hand_over(
        self,
        operand: Operand,
        claim: Claim,
        ending: Ending | None,
        depth: int,
        moved: dict[Claim, Operand],
        stays: bool,
    ) -> None:
        """Passes a buffer that the block holds itself. It `stays` if later blocks use it too."""
        # The receiver must own it if it is promised that, or if the lender ends with this block.
        must_own = ending is Ending.FRESH or any(loan.depth >= depth for loan in claim.loans)
        if claim.buffer is not None and not stays and claim not in moved:
            moved[claim] = operand
            self._move(operand, () if must_own else claim.loans)
            if must_own:
                self._owners.clones[operand] = self._reason_to_copy(operand)
        elif must_own:
            self._copy(operand)
        elif claim.buffer is None:
            self._lend(operand, claim.loans)
        # From here on the edge passes one buffer twice, as in `scf.yield %a, %a`, or keeps it too.
        elif ending is Ending.ANY and moved[claim] not in self._owners.clones:
            self._lend(operand, ())  # The summary puts the two results in one alias group.
        elif operand.targets and (op := operand.targets[0].op) and not _has_cycles_of_phis(op):
            first_result = moved[claim].targets[0]  # It owns the buffer.
            self._lend(operand, [self._claims[first_result]])
        else:
            self._copy(operand)

    def _is_whole(self, operand: Operand) -> bool:
        """Windows always have strided types, so the plain type means a whole allocation."""
        type_, tensor = self._assigned.type_of(operand), operand.value.type
        # A window may have the layout of a hook. It is then freed by its base, as all such are.
        return type_ == tensor.fresh or (type_ == tensor.plain and type_.fits(tensor.fresh))

    def _reason_to_copy(self, operand: Operand) -> Reason:
        holder, cause = self._assigned.buffer_of(operand), Cause.OWNERSHIP
        value = holder if isinstance(holder, Value) else self._flow.value[operand]
        return Reason(cause if operand.targets else Cause.RESULT, value)

    def _copy(self, operand: Operand) -> None:
        assigned, phis = self._assigned, operand.targets
        assigned.leave_place(operand, self._reason_to_copy(operand))
        wanted = assigned.types[phis[0]] if phis else self._results[operand.index]
        assigned.demands[operand] = wanted
        self._move(operand)

    def finish(self) -> Owners:
        owners = self._owners
        self._settle_phis()
        for operand in list(owners.clones):  # Only a buffer that is sometimes owned needs the test.
            ownership = owners.of(self._assigned.buffer_of(operand))
            if ownership is not Ownership.SOMETIMES:
                del owners.clones[operand]
            if ownership is Ownership.NEVER:
                self._copy(operand)
        values = (each for each in self._claims if isinstance(each, Value))
        if unowned := {each for each in values if owners.of(each) is Ownership.NEVER}:
            for buffers in owners.frees.values():
                if not unowned.isdisjoint(buffers):
                    buffers[:] = [buffer for buffer in buffers if buffer not in unowned]
            for buffer in unowned.intersection(owners.deferred):
                del owners.deferred[buffer]
        return owners

    def _settle_phis(self) -> None:
        """Finds which phis always, never or only sometimes own their buffers."""
        owners = self._owners
        onward: dict[Buffer, list[Value]] = {}  # the phis that take after each phi
        pending: list[tuple[Value, Ownership]] = []
        for operand in self._passed:
            source = self._assigned.buffer_of(operand)
            is_moved = operand in owners.moves and operand not in owners.clones
            if is_moved and isinstance(source, Value) and source.origin is Origin.PHI:
                onward.setdefault(source, []).extend(operand.targets)
            else:
                pending += zip(operand.targets, repeat(owners.arriving(operand)))
        while pending:
            phi, ownership = pending.pop()
            known = owners.ownership.get(phi)
            if known not in (ownership, Ownership.SOMETIMES):
                ownership = owners.ownership[phi] = Ownership.SOMETIMES if known else ownership
                pending += zip(onward.get(phi, ()), repeat(ownership))


def _has_cycles_of_phis(op: Op) -> bool:
    return bool(op.regions) and (op.flow is not Flow.BRANCH or len(op.regions[0]) > 1)


def _borrower(phi: Value) -> Op | Value | None:
    """Phis that pass buffers among themselves share one loan. None stands for the function's."""
    op = phi.op or phi.block.parent
    return op if op is None or _has_cycles_of_phis(op) else phi


def _repeated(claims: list[Claim | None]) -> Container[Claim | None]:
    if len(set(claims)) == len(claims):
        return ()
    return {claim for claim, count in Counter(claims).items() if count > 1}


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
