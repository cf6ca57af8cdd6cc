"""Plans a module as it is written, then in the orders that are proposed, and keeps what is better.

Invariant: no function's real plan ends up dearer in anything, and one is reordered only if it gets
cheaper. Where the estimate sees nothing to gain, nothing is read or planned again.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from insitu.order.proposals import Orders, Proposer
from insitu.order.prospects import promising_functions
from insitu.order.tracing import Tracer
from insitu.plan.costs import HEAP, Cost, costs_of, dearer_blocks
from insitu.plan.planner import plan_program
from insitu.plan.result import FunctionPlan, Gain, Plan
from insitu.program.motion import Motions
from insitu.program.nodes import Block, Flow, Function, Program
from insitu.read.module import read_program
from insitu.support.errors import InsituError
from insitu.support.limits import SEARCH, Reached, give_up
from insitu.support.options import Options


def plan_in_best_order(program: Program, options: Options) -> Plan:
    if not options.reorder or options.test_analysis_only:
        return plan_program(program, options)
    quiet = replace(options, extensions=())  # They hear only of the last plan.
    search = _Search(plan_program(program, quiet))
    plan = search.best_plan()
    plan = plan_program(plan.program, options) if options.extensions else plan
    search.record_in(plan)
    return plan


def open_blocks(function: Function) -> Iterator[Block]:
    """Those that are known to run their ops one after the other, and have a few."""
    holders = (op for op in function.ops if op.regions)
    inner = (op.regions for op in holders if op.flow is not Flow.BODY or op.model.traits.parallel)
    blocks = (block for regions in inner for region in regions for block in region)
    return (block for block in (*function.blocks, *blocks) if len(block.ops) > 2)


@dataclass(slots=True)
class _Trial:
    """One function. It goes by its number, which is the same in every reading."""

    proposer: Proposer
    reached: Reached
    is_open: bool  # Its proposal has yet to be planned.
    best: Orders = field(default_factory=dict)
    cost: Cost | None = None  # in that order

    @property
    def orders(self) -> Orders:
        return dict(self.proposer.orders) if self.is_open else self.best


class _Search:
    def __init__(self, written: Plan) -> None:
        self._written, self._trials = written, dict(_trials(written))
        is_wanted = any(trial.is_open for trial in self._trials.values())
        self._old = self._new = costs_of(written) if is_wanted else []

    def best_plan(self) -> Plan:
        """Each round plans all functions, each in its next proposal or else in its best order."""
        best, trials = self._written, self._trials
        planned: dict[int, Orders] = {}  # the orders of that plan
        for remaining in range(SEARCH.order_rounds, -1, -1):
            if not remaining:
                self._close_trials()
            orders = {n: found for n, trial in trials.items() if (found := trial.orders)}
            if orders == planned or not orders:
                break
            if (plan := self._plan_in(orders)) is None:
                break
            costs = costs_of(plan)
            if self._review(plan, costs, orders):
                best, planned, self._new = plan, orders, costs
        return best

    def _close_trials(self) -> None:
        for trial in (each for each in self._trials.values() if each.is_open):
            with trial.reached:
                give_up("order_rounds")
            trial.is_open = False

    def _plan_in(self, orders: Mapping[int, Orders]) -> Plan | None:
        root, options = self._written.root, self._written.options
        by_block = {block: order for each in orders.values() for block, order in each.items()}
        try:
            return plan_program(read_program(root, options, by_block), options)
        except InsituError:  # The order as written is known to be accepted.
            return None

    def _review(self, plan: Plan, costs: list[Cost], orders: Mapping[int, Orders]) -> bool:
        """Decides what each function tries next. Tells whether this plan could be the last."""
        worse = {n for n, cost in enumerate(costs) if cost.exceeds(self._old[n])}
        culprits = _culprits(plan, self._written, worse)
        is_good = not worse
        for n in orders:
            trial, cost = self._trials[n], costs[n]
            new, old = _numbered(plan, n), _numbered(self._written, n)
            if n in worse and n not in culprits:
                continue  # Its callee has to change first.
            gains = n not in culprits and self._old[n].exceeds(cost)
            if gains and not (trial.cost and cost.exceeds(trial.cost)):
                trial.best, trial.cost = orders[n], cost
            elif trial.is_open:
                is_good = False
            elif not gains:  # What changed in another function has undone its gain.
                is_good, trial.best = False, {}
            if trial.is_open:
                with trial.reached:
                    trial.is_open = _go_on(trial.proposer, new, old, is_worse=n in culprits)
        return is_good

    def record_in(self, plan: Plan) -> None:
        """Notes what each function gained, and the limits that its search reached."""
        for n, trial in self._trials.items():
            planned = _numbered(plan, n)
            limits = tuple(dict.fromkeys([*planned.limits_reached, *trial.reached.names]))
            gain = _gain(self._old[n], self._new[n]) if planned.edits.reorders else None
            plan.functions[planned.function] = replace(planned, limits_reached=limits, gain=gain)


def _trials(plan: Plan) -> Iterator[tuple[int, _Trial]]:
    numbers = {function: number for number, function in enumerate(plan.program.functions)}
    motions = Motions()
    peaks: dict[Function | None, int] = {}
    for function in promising_functions(plan, peaks):
        with (reached := Reached()):
            tracer = Tracer(plan, function, motions, peaks)
            proposer = Proposer(tracer, tracer.trace_all(set(open_blocks(function))))
        yield numbers[function], _Trial(proposer, reached, is_open=bool(proposer.orders))


def _numbered(plan: Plan, number: int) -> FunctionPlan:
    return plan.functions[plan.program.functions[number]]


def _go_on(proposer: Proposer, new: FunctionPlan, old: FunctionPlan, *, is_worse: bool) -> bool:
    """Whether there is another proposal to try."""
    is_changed = proposer.revise(new)
    if is_worse and not is_changed:
        proposer.retreat(dearer_blocks(new, old))
    return bool(proposer.orders) and (is_worse or is_changed)


def _culprits(plan: Plan, written: Plan, worse: set[int]) -> set[int]:
    """The functions that got worse, or else their callees that did or that now write more."""
    functions = plan.program.functions
    numbers = {function: number for number, function in enumerate(functions)}

    def is_suspect(n: int) -> bool:
        new, old = plan.summaries[functions[n]], written.summaries[written.program.functions[n]]
        shared = ([result.aliases for result in each.results.values()] for each in (new, old))
        return n in worse or new.writes != old.writes or next(shared) != next(shared)

    culprits, blamed = set(), set(worse)
    for group in reversed(plan.program.groups) if worse else ():
        members = set(group)
        for function in (each for each in group if numbers[each] in blamed):
            callees = {function.callee(call) for call in function.calls} - members
            suspects = {n for each in callees if each and is_suspect(n := numbers[each])}
            blamed |= suspects
            culprits |= set() if suspects else {numbers[function]}
    return culprits


def _gain(old: Cost, new: Cost) -> Gain:
    is_lower = any(peak < old.peaks.get(key, peak) for key, peak in new.peaks.items())
    is_shown = old.is_exact and new.is_exact and new.peaks[HEAP] < old.peaks[HEAP]
    peaks = (old.peaks[HEAP], new.peaks[HEAP]) if is_shown else None
    return Gain(old.copies - new.copies, is_lower, peaks)
