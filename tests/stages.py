"""Runs the planner on @f up to one stage, and names the nodes as the text does."""

from insitu.analysis.contents import trace_contents
from insitu.analysis.problem import constrain
from insitu.calls.binding import bind_calls
from insitu.coalesce.lessons import Lessons
from insitu.explain.listing import Listing
from insitu.plan.planner import place, plan_program, pose
from insitu.read.module import read_program
from insitu.source import Input
from insitu.support.options import Options
from tests.support import CONTEXT, ir


class Subject:
    """`s["%a"]` is a value, and `s["%a", 1]` is tensor operand 1 of the op that defines it."""

    def __init__(self, text, **options):
        text = f"!T = tensor<4xi32> !H = tensor<2xi32> {text}"
        self.module, self.options = ir.Module.parse(text, CONTEXT), Options(**options)
        with CONTEXT, ir.Location.unknown():
            self.program = read_program(self.module.operation, self.options)
            self.plan = plan_program(self.program, self.options)
        self.function = next(each for each in self.program.functions if each.name == "f")
        self.name = Listing(Input("-", text.encode())).spelled_name
        self._values = {self.name(value): value for value in self.function.values}

    def __getitem__(self, key):
        if isinstance(key, str):
            return self._values[key]
        return self._values[key[0]].op.operands[key[1]]

    def returned(self, number=0):
        return self.function.returns[0].operands[number]

    def flow(self):
        function = self.function
        return bind_calls(function, function.ops, function.values, self.plan.interfaces)

    def problem(self):
        """Before any coalescing."""
        flow = self.flow()
        return constrain(flow, trace_contents(flow, self.options), {}, self.options)

    def placed(self):
        known = self.plan.interfaces
        return place(pose(self.function, known), known.signatures[self.function], Lessons())

    @property
    def edits(self):
        return self.plan.functions[self.function].edits
