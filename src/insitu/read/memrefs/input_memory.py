"""The steps of this package in order, for all the functions that were read."""

from typing import Any

from insitu.program.nodes import Function
from insitu.read.memrefs.call_graph import CallGraph
from insitu.read.memrefs.frees import plan_frees
from insitu.read.memrefs.link import link_memrefs
from insitu.read.memrefs.points_to import PointsTo
from insitu.support.options import Options
from insitu.support.partition import grouped


def follow_memrefs(functions: list[Function], ir: Any, options: Options) -> set[Function]:
    """Adds to each function what the input does to its memrefs. Gives those that it followed."""
    followed: set[Function] = set()
    has_free_hook = bool(options.hooks and options.hooks.free)
    for members in grouped(functions, lambda function: id(function.scope)).values():
        calls = CallGraph(members, ir)
        calls.find_stops()
        for function in members:
            function.is_called = bool(calls.callers[function])
        if any(function.memrefs or function.bridges for function in members):
            points_to = PointsTo(calls, ir, may_free=options.convention.frees_buffers)
            for function, flow in points_to.flows.items():
                frees = plan_frees(flow, points_to, has_free_hook=has_free_hook)
                with function.limits_reached:
                    link_memrefs(flow, points_to, frees, options)
                followed.add(function)
    return followed
