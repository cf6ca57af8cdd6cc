"""The steps of this package in order, for all the functions that were read."""

from typing import Any

from insitu.program.nodes import Function
from insitu.read.concurrency import hold_captured_tensors
from insitu.read.memrefs.call_graph import CallGraph
from insitu.read.memrefs.frees import Frees, plan_frees
from insitu.read.memrefs.link import link_memrefs
from insitu.read.memrefs.materializations import mark_materializations
from insitu.read.memrefs.points_to import PointsTo
from insitu.read.reader import drop_scalar_bodies
from insitu.support.options import Options


class InputMemory:
    """Making this completes the graph of each function."""

    def __init__(self, functions: list[Function], ir: Any, options: Options) -> None:
        self._options = options
        self._followed: dict[Function, tuple[PointsTo, Frees]] = {}
        tables: dict[int, list[Function]] = {}
        for function in functions:
            tables.setdefault(id(function.scope), []).append(function)
        for members in tables.values():
            calls = CallGraph(members, ir)
            calls.find_stops()
            for function in members:
                function.is_called = bool(calls.callers[function])
            if any(function.memrefs or function.bridges for function in members):
                self._follow(PointsTo(calls, ir, may_free=options.convention.frees_buffers))
        for function in functions:
            self._link(function)
        self._marks = mark_materializations(functions)
        for function, marks in self._marks.items():
            marks.apply(function)

    def complete(self, function: Function) -> None:
        """Completes a function that has been read again."""
        self._link(function)
        if function in self._marks:
            self._marks[function].apply(function)

    def _follow(self, points_to: PointsTo) -> None:
        hooks = self._options.hooks
        for function, flow in points_to.flows.items():
            frees = plan_frees(flow, points_to, has_free_hook=bool(hooks and hooks.free))
            self._followed[function] = (points_to, frees)

    def _link(self, function: Function) -> None:
        if function in self._followed:
            points_to, frees = self._followed[function]
            with function.limits_reached:
                link_memrefs(points_to.flows[function], points_to, frees, self._options)
        hold_captured_tensors(function, must_free=self._options.convention.frees_buffers)
        drop_scalar_bodies(function)
        if function not in self._followed:  # Otherwise the checker follows them too.
            function.sites.clear()
