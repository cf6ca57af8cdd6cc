"""Plans a module: each function in turn, callees before callers, through every stage."""

from typing import Any

from insitu.analysis.contents import trace_contents, trace_reads
from insitu.analysis.decide import decide, request_copies
from insitu.analysis.extensions import Extensions
from insitu.analysis.locate import assign_buffers, locate
from insitu.analysis.stores import keep_memref_contents
from insitu.calls import recursion
from insitu.calls.heuristics import copy_constants_in_callees, mark_spare
from insitu.calls.signatures import (
    boundary_layout,
    choose_layouts,
    mark_writable,
)
from insitu.calls.summaries import FunctionSummaries, State, Summary, bind_call, unseen_summary
from insitu.calls.summarize import fresh_result, summarize, with_ownership
from insitu.coalesce.destinations import Destinations
from insitu.coalesce.handover import copy_transient_results, hand_over_buffers
from insitu.coalesce.prune import prune
from insitu.coalesce.rotation import keep_phis_apart
from insitu.coalesce.strided_views import offer_views
from insitu.coalesce.targets import Targets
from insitu.coalesce.unshare import unshare
from insitu.memory.layouts import Layouts
from insitu.memory.ownership import Owners
from insitu.memory.reuse import save_allocations
from insitu.program.dismantle import dismantle
from insitu.program.nodes import HIDDEN, Cause, Ending, Function, Op, Priority, Reason
from insitu.read.functions import find_functions
from insitu.read.memrefs.input_memory import InputMemory
from insitu.read.memrefs.materializations import require_pins
from insitu.read.reader import Reader
from insitu.read.type_reader import TypeReader
from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.graphs import components
from insitu.support.options import Options
from insitu.support.progress import Progress


class Planner:
    def __init__(self, root: IrOperation, options: Options, progress: Progress) -> None:
        self.options = options
        self.extensions = Extensions()
        self.functions: list[Function] = []
        self._root = root
        self._progress = progress
        self._ir: Any = bindings_of(root)
        self._types = TypeReader(self._ir, options)
        self._known = self.extensions.get(FunctionSummaries)
        self._endings: dict[Function, dict[int, Ending]] = {}
        for kind in options.extensions:
            self.extensions.get(kind)

    def run(self) -> None:
        self._progress("read")
        self.functions = list(find_functions(self._root, self._types))
        for function in self.functions:
            mark_writable(function, self.options)
            self._read(function)
        self._progress("analyze")
        self._input_memory = InputMemory(self.functions, self._ir, self.options)
        choose_layouts(self.functions, self._types)
        mark_spare(self.functions)
        if not self.options.convention.hands_over_results:
            copy_constants_in_callees(self.functions)
        callees = {function: self._callees(function) for function in self.functions}
        for group in components(self.functions, callees.__getitem__):
            self._plan_group(group, is_recursive=len(group) > 1 or group[0] in callees[group[0]])

    def _read(self, function: Function) -> None:
        with function.limits_reached:
            Reader(function, self._types, self.options).read()

    def _callees(self, function: Function) -> dict[Function, None]:
        found = (function.callee(call) for call in function.calls)
        return {callee: None for callee in found if callee is not None}

    def _plan_group(self, group: list[Function], *, is_recursive: bool) -> None:
        summaries = self._known.summaries
        for function in group:
            function.recursive = is_recursive
            self._known.states[function] = State.IN_PROGRESS
        if is_recursive:
            recursion.solve(group, summaries, self._analyse, self.options)
        elif group[0].blocks:
            summaries[group[0]] = self._analyse(group[0])
        else:
            summaries[group[0]] = self._declared_summary(group[0])
        for function in group:
            if function.ops and self.options.convention.frees_buffers:
                with function.limits_reached:
                    self._plan_memory(function)
            require_pins(function)
            self._known.states[function] = State.ANALYSED
        for function in group:
            self.extensions.announce(function)

    def _analyse(self, function: Function) -> Summary:
        if function in self._endings:
            dismantle(function)  # Decisions are kept in the graph, so each round needs a new one.
            self._read(function)
            self._input_memory.complete(function)
        with function.limits_reached:
            self._decide(function)
        if not function.converts_signature:
            self._endings[function] = {}
            return Summary()
        summary, self._endings[function] = summarize(function, self.options)
        return summary

    def _decide(self, function: Function) -> None:
        options = self.options
        for call in function.calls:
            self._bind(function, call)
        trace_contents(function)
        trace_reads(function)
        request_copies(function, options)
        if options.recompute_fills:
            unshare(function)
        hand_over_buffers(function)
        if options.strided_views:
            offer_views(function)
        locate(function)
        if keep_memref_contents(function):
            locate(function)
        targets = Targets(function, options)
        if options.forward_destinations or options.overwrite_inputs:
            Destinations(function, targets, options).offer()
        if targets.changed:
            locate(function)
        keep_phis_apart(function)
        decide(function, options)
        Layouts(function, options).assign()
        if options.recompute_fills:
            prune(function)
        targets.settle()
        assign_buffers(function)
        if not options.convention.frees_buffers:
            copy_transient_results(function, options)

    def _plan_memory(self, function: Function) -> None:
        summary, endings = self._known.summaries[function], self._endings[function]
        if function.recursive:  # Its callers within the group rely on the summary as it stands.
            endings = {
                index: Ending.FRESH if result.equivalent is None else Ending.ARGUMENT
                for index, result in summary.results.items()
            }
        layouts = {
            index: fresh_result(function, index, self.options).layout
            if endings[index] is Ending.FRESH
            else result.layout
            for index, result in summary.results.items()
        }
        Owners(function, endings, layouts, self.options).assign()
        if endings:
            self._known.summaries[function] = with_ownership(
                function, summary, endings, self.options
            )
        save_allocations(function, self.options, self._ir)

    def _bind(self, function: Function, call: Op) -> None:
        callee = function.callee(call)
        if callee is not None:
            layouts = {index: parameter.layout for index, parameter in callee.parameters.items()}
            bind_call(call, self._known.summaries[callee], layouts, self.options)
            is_used = any(result.uses for result in call.results)
            if is_used and not callee.blocks and not self.options.convention.hands_over_results:
                # No convention says whether its results show an argument's old contents.
                for operand in call.operands:
                    if operand.writes and operand.targets:
                        operand.priority, operand.reason = Priority.NEVER, Reason(Cause.REQUESTED)
            return
        types = {o.index - 1: o.value.type for o in call.operands if o.index != HIDDEN}
        layouts = {index: boundary_layout(type_, self.options) for index, type_ in types.items()}
        results = {result.index: result.type for result in call.results}
        summary = unseen_summary(dict.fromkeys(types, "read-write"), results, self.options)
        bind_call(call, summary, layouts, self.options)
        for result in call.results:
            # Otherwise the callee may return a constant.
            result.read_only = not self.options.convention.hands_over_results

    def _declared_summary(self, function: Function) -> Summary:
        accesses = {index: each.declared_access for index, each in function.parameters.items()}
        return unseen_summary(accesses, function.result_types, self.options)
