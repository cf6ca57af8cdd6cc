"""Every limit: the size past which a program is refused, and where each search gives up.

A search that gives up takes the safe answer, which costs a copy or some memory and never a wrong
result. `LEAST` makes every search give up at once, so that tests can hold each of them to that.
"""

from contextvars import ContextVar, Token
from dataclasses import dataclass, field

MAX_NESTING = 1000
"""Regions inside one another. MLIR's parser overflows its stack at about three times as many."""

TOO_DEEP = f"regions are nested more than {MAX_NESTING} deep"
FLATTEN = "flatten the program, for example by moving inner regions into functions"


@dataclass(slots=True)
class SearchLimits:
    """Beside each limit stands the answer that is taken once it is reached."""

    index_depth: int = 16  # ops behind an index: it is an unknown of its own
    index_terms: int = 6  # unknowns in one index: likewise
    view_depth: int = 8  # views between two windows and their common tensor: they may overlap
    update_chain: int = 8  # updates between two tensors: their dynamic sizes may differ
    interleaved_span: int = 2**24  # addresses to try in an interleaved layout: it overlaps itself
    # To try each iteration of a parallel loop. Past these, only linear offsets show tiles apart.
    tried_iterations: int = 1024
    tried_indices: int = 2**16
    tile_distance: int = 2**14  # in tiles of a run-time size, with no row between: they may meet
    path_blocks: int = 64  # blocks on the way from a write to a read: there is a path
    gap_depth: int = 4  # branches around a read: the value is live in the other branches too
    # Writes that are compared with a live range and found harmless: the next one is a conflict.
    comparisons_per_function: int = 200_000
    comparisons_per_op: int = 20
    comparisons_per_merge: int = 16
    rotation_rounds: int = 6  # to show that a loop's arguments differ: they may be one buffer
    recursion_rounds: int = 8  # to plan a recursive group: what it passes on is taken as in place
    layout_rounds: int = 4  # to settle the layouts of a loop's arguments: they take any layout
    view_users: int = 16  # of a transpose: it runs; of a half-written tensor: it is read
    covering_windows: int = 4  # that updates after a loop keep apart: they need the old contents
    covering_users: int = 4  # for each op, to look at past `view_users`: likewise
    folded_steps: int = 16  # transposes and views in a row of one constant: the later ones run
    coalescing_retries: int = 2  # attempts after the first, at placing a function: the best so far
    destination_views: int = 4  # views of a destination to take early: the part is copied there
    reordered_depth: int = 16  # regions around a block: it keeps its order
    order_rounds: int = 4  # plans in other orders: each function takes the best so far
    early_read_work: int = 32  # for each op, to find reads that can go first: the writes get copies
    weighing_rounds: int = 3  # of copying more parts to lower the peak: the best so far
    donation_attempts: int = 16  # at building results in donated arguments: the rest stay new
    donation_work: int = 200_000  # ops that those place, after the first: likewise
    update_distance: int = 64  # tensors between a result and an argument: it is no update of that
    detour_steps: int = 96  # ops to run out of turn so that a buffer ends: it stays live
    detour_work: int = 400  # for each op, to search for those: the rest keep their order
    sunk_frees: int = 64  # frees to repeat in the branches of one op: they come after it
    live_edges: int = 64  # for each block and buffer, to place frees: the return frees the rest
    resting_lenders: int = 64  # likewise, to follow what they borrow: that is freed later
    idle_allocations: int = 64  # while a dead buffer waits for reuse: it is freed
    size_edges: int = 64  # edges that a tensor's dynamic size comes along: it may be any size
    size_rounds: int = 8  # times that the bounds of a size in a loop widen: likewise
    formula_nodes: int = 20_000  # in a callee's formula: it may come to anything at a call
    pool_slots: int = 8  # buffers that a loop or branch passes round at once: each is allocated
    pool_depth: int = 16  # loops that can have no pool for a buffer: nor can those inside them
    scratch_outputs: int = 64  # out params to try for a temporary: it lies elsewhere
    scratch_steps: int = 2048  # for each temporary, to find gaps in them: the rest lie elsewhere
    scratch_terms: int = 256  # in an out param's size: it holds only temporaries of that very size
    memref_uses: int = 256  # of memrefs that may be a `to_buffer`: that gets a buffer of its own
    distinct_pairs: int = 32  # of memrefs behind two arguments of a call: they may be one memory
    summary_globals: int = 64  # globals that a callee touches: it may touch any
    shared_memories: int = 16  # globals that a function takes tensors from: they count as one
    stores_compared: int = 32  # between a tensor and its overwrite: they may be in its window
    hoisted_ops: int = 32  # ops to move ahead of a `tensor.empty`: it is not eliminated
    # The checker's own search for aliases. Past these it relies on the planner's.
    checked_objects: int = 16  # that one memref may point into
    checked_contexts: int = 32  # ways to call one function, and calls inside one another


ONLY_FOR_THE_PEAK = frozenset({"detour_steps", "detour_work"})  # These never cost a copy.
SEARCH = SearchLimits()
LEAST = SearchLimits(**dict.fromkeys(SearchLimits.__dataclass_fields__, 0))


@dataclass(slots=True)
class Reached:
    """The limits that searches run into while this is entered, with `with`."""

    times: int = 0
    names: dict[str, None] = field(default_factory=dict)
    last: str = ""
    _outer: "Token[Reached | None] | None" = None

    def __enter__(self) -> None:
        self._outer = _REACHED.set(self)

    def __exit__(self, *_: object) -> None:
        if self._outer is not None:
            _REACHED.reset(self._outer)
            self._outer = None


_REACHED: ContextVar[Reached | None] = ContextVar("reached", default=None)


def limits_reached() -> Reached:
    """The one that is entered."""
    return _REACHED.get() or Reached()


def give_up(limit: str) -> None:
    """Notes that a search has reached the field `limit` of `SEARCH`."""
    reached = limits_reached()
    reached.times += 1
    reached.names[limit], reached.last = None, limit
