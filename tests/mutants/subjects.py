"""The programs that mutants are tried on. Each is read once, and knows what it must compute."""

import re

from insitu import InsituError
from insitu.api.steps import make_plan, plan_again
from insitu.plan.dump import dump_plan
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.program import Program
from insitu.support.options import Options
from tests.fuzz.harness import UncleanHeap, WrongResult, assert_right, assert_right_as_drop_in
from tests.fuzz.trials import Trial
from tests.support import DROP_IN, ROOT, bufferized, parse

SETTINGS = {
    "defaults": {},
    "donate-arena": {"donate": True, "arena": True},
    "top-down": {"donate": True, "analysis_heuristic": "top-down"},
    "drop-in": DROP_IN,
}


class Subject:
    """A program under one of the settings. It is a fuzzer's sample, or has an EXPECT line."""

    def __init__(self, name, setting, text, sample=None):
        self.name, self.text = f"{name} ({setting})", text
        self._sample, self._options = sample, {**SETTINGS[setting], "verify": False}
        self._module = parse(text)
        self._plan = make_plan(self._module.operation, Options(**self._options))
        self.right = described(self._plan)

    def plan(self):
        return plan_again(self._plan)

    def rewrite(self):
        bufferized(self.text, **self._options)

    def run(self):
        """Raises an error unless the compiled program does what it should."""
        frees = self._plan.options.deallocate
        if self._sample is not None:
            return (assert_right if frees else assert_right_as_drop_in)(
                self._sample, **self._options
            )
        heap, printed = CheckingHeap(), []
        module = bufferized(self.text, **self._options)
        Program(module, heap=heap, on_print=printed.append, opt_level=0).main()
        if "".join(printed).split() != re.search("// EXPECT:(.*)", self.text)[1].split():
            raise WrongResult(f"it prints {''.join(printed).split()}")
        if frees and not heap.report().is_clean:
            raise UncleanHeap(str(heap.report()))


def described(plan):
    """The plan's dump, and the little that the rewrite goes by and the dump leaves out."""
    lines = list(dump_plan(plan, lambda value: None))
    for function, planned in plan.functions.items():
        allocs, summary = planned.edits.allocs.values(), plan.summaries[function]
        lines.append([(alloc.part is None, len(alloc.sizes or ())) for alloc in allocs])
        lines.append([clone.type for clone in planned.edits.clones.values()])
        lines.append((summary.reads, summary.writes, summary.results))
    return lines


def subjects(count, seed):
    """Each program of cases/ and faults/ in every setting, and `count` random ones in one each."""
    wanted = []
    for path in sorted([*ROOT.glob("tests/cases/*.mlir"), *ROOT.glob("tests/faults/*.mlir")]):
        text = path.read_text()
        if "// EXPECT:" in text and "// RUN:" not in text:
            wanted += [(path.name, setting, text) for setting in SETTINGS]
    for number in range(seed * count, (seed + 1) * count):
        sample, setting = Trial(number).sample(), list(SETTINGS)[number % len(SETTINGS)]
        wanted.append((f"seed {number}", setting, sample.text, sample))
    for each in wanted:
        try:
            yield Subject(*each)
        except InsituError:  # Some are refused, and rightly so.
            continue
