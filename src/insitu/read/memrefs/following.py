"""Runs the steps of this package in order, for a module that has memrefs.

Invariant: every function has been followed before any is linked, since a caller can tell its callee
that two arguments are one memory.
"""

from insitu.read.memrefs.call_graph import CallGraph
from insitu.read.memrefs.clans import find_clans
from insitu.read.memrefs.frees import plan_frees
from insitu.read.memrefs.link import link_memrefs
from insitu.read.memrefs.points_to import PointsTo
from insitu.read.type_reader import TypeReader


def follow_memrefs(calls: CallGraph, types: TypeReader) -> None:
    options = types.options
    points_to = PointsTo(calls, types.ir, may_free=options.convention.frees_buffers)
    has_free_hook = bool(options.hooks and options.hooks.free)
    owners = {}
    for function, flow in points_to.flows.items():
        frees = plan_frees(flow, points_to, has_free_hook=has_free_hook)
        with function.limits_reached:
            link_memrefs(flow, points_to, frees, options)
        owners[function] = frees.owners
    if options.has_arenas:
        find_clans(points_to, owners, types)
