"""The programs that mutants are tried on. Each is read once, and knows what it must compute."""

import re
from collections import Counter
from contextlib import nullcontext

from insitu import InsituError
from insitu.api.steps import make_plan, plan_again
from insitu.check.faults import WAY_OUT
from insitu.coalesce.obstacles import Obstacle
from insitu.memory.storage import Storage
from insitu.program.nodes import Op, Operand, Reason, Value
from insitu.program.views import View
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program
from insitu.support.options import Options
from tests.fuzz.harness import UncleanHeap, WrongResult, assert_right, assert_right_as_drop_in
from tests.fuzz.trials import Trial, least_limits
from tests.support import DROP_IN, ROOT, bufferized, parse

SETTINGS = {
    "defaults": {},
    "donate-arena": {"donate": True, "arena": True},
    "top-down": {"donate": True, "analysis_heuristic": "top-down"},
    "drop-in": DROP_IN,
    "least-limits": {"donate": True, "arena": True, "analysis_heuristic": "fuzzer"},
}
# Its length shares no factor with that of the fuzzer's SIZES, so that all mixes occur.
_ROTATION = (*SETTINGS, "defaults", "donate-arena")


class Subject:
    """A program under one of the settings. It is a fuzzer's sample, or has an EXPECT line."""

    def __init__(self, name, setting, text, sample=None):
        self.name, self.text = f"{name} ({setting})", text
        self._sample, self._options = sample, {**SETTINGS[setting], "verify": False}
        self.limits = least_limits if setting == "least-limits" else nullcontext
        self._module = parse(text)
        with self.limits():
            self._plan = make_plan(self._module.operation, Options(**self._options))
        self.right = facts_of(self._plan)

    def plan(self):
        with self.limits():
            return plan_again(self._plan)

    def rewrite(self, *, verify=False):
        with self.limits():
            return bufferized(self.text, **{**self._options, "verify": verify})

    def run_if_accepted(self):
        """A mutant may plan differently each time, so the very plan that runs is checked."""
        try:
            self.run(verify=True)
        except InsituError as error:
            if WAY_OUT not in error.notes:
                raise

    def run(self, *, verify=False):
        """Raises an error unless the compiled program does what it should."""
        frees, options = self._plan.options.deallocate, {**self._options, "verify": verify}
        if self._sample is not None:
            with self.limits():
                (assert_right if frees else assert_right_as_drop_in)(self._sample, **options)
            return
        heap, printed = CheckingHeap(), []
        Program(self.rewrite(verify=verify), heap=heap, on_print=printed.append, opt_level=0).main()
        if "".join(printed).split() != re.search("// EXPECT:(.*)", self.text)[1].split():
            raise WrongResult(f"it prints {''.join(printed).split()}")
        if frees and not heap.report().is_clean:
            raise UncleanHeap(str(heap.report()))


def facts_of(plan):
    """All that the rewrite goes by. Each fact starts with its kind, such as `Copy`."""
    facts = Counter()
    for function, planned in plan.functions.items():
        summary = plan.summaries[function]
        said = [
            *((type(edit).__name__, edit) for edit in planned.edits),
            *(("added", op, op.anchor) for op in planned.ops if op.ir is None),
            *(("type", value, planned.types[value]) for value in planned.values),
            *(("demand", *each) for each in planned.demands.items()),
        ]
        facts.update((*_comparable(fact), function) for fact in said)
        facts["summary", summary.reads, summary.writes, *summary.results.items(), function] += 1
    return facts


def _comparable(part):
    """Planning makes some nodes anew each time, so those go by their place. Reasons do nothing."""
    if isinstance(part, Op):
        return part if part.ir else (part.start, part.block.start)
    if isinstance(part, Operand | Value):
        is_added = part.op is not None and part.op.ir is None
        return (type(part), _comparable(part.op), part.index) if is_added else part
    if isinstance(part, Reason | Obstacle):
        return None
    if isinstance(part, Storage | View):
        return type(part), *(_comparable(getattr(part, name)) for name in part.__slots__)
    return tuple(map(_comparable, part)) if isinstance(part, tuple | list) else part


def subjects(count, seed):
    """Each program of cases/ and faults/ in every setting, and `count` random ones in one each."""
    wanted = []
    for path in sorted([*ROOT.glob("tests/cases/*.mlir"), *ROOT.glob("tests/faults/*.mlir")]):
        text = path.read_text()
        if "// EXPECT:" in text and "// RUN:" not in text:
            wanted += [(path.name, setting, text) for setting in SETTINGS]
    for number in range(seed * count, (seed + 1) * count):
        sample, setting = Trial(number).sample(), _ROTATION[number % len(_ROTATION)]
        wanted.append((f"seed {number}", setting, sample.text, sample))
    for each in wanted:
        try:
            yield Subject(*each)
        except InsituError:  # Some are refused, and rightly so.
            continue
