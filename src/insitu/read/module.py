"""Reads a module into a Program: its functions, then the memrefs that pass between them.

This is the last code that writes to the nodes, and the last that walks the input's MLIR.
"""

from collections.abc import Iterable, Mapping

from insitu.program.nodes import Flow, Function, Order, Program
from insitu.read.callees import resolve_references
from insitu.read.concurrency import hold_captured_tensors
from insitu.read.functions import find_functions, read_requested_layouts
from insitu.read.memrefs.call_graph import CallGraph
from insitu.read.memrefs.materializations import pin_materializations
from insitu.read.reader import Reader
from insitu.read.type_reader import TypeReader
from insitu.support.bindings import IrBlock, IrOperation, bindings_of
from insitu.support.errors import InsituError
from insitu.support.graphs import components
from insitu.support.options import Options
from insitu.support.partition import grouped


def read_program(
    root: IrOperation, options: Options, orders: Mapping[IrBlock, Order] = {}
) -> Program:
    types = TypeReader(bindings_of(root), options)
    functions = list(find_functions(root, types))
    for function in functions:  # Functions that are found inside unknown ops join the list.
        reader = Reader(function, types, orders)
        with function.limits_reached:
            try:
                reader.read()
            except InsituError as error:  # An error about a type may have no place yet.
                error.place = error.place or function.place
                raise
        for op in reader.buried:
            functions += find_functions(op, types, is_buried=True)
    resolve_references(root, functions, is_tailored=options.convention.tailors_private_functions)
    for members in grouped(functions, lambda function: id(function.scope)).values():
        _follow_effects(members, types)
    pin_materializations(functions, donate=options.donate)
    groups = list(components(functions, _callees))
    for group in groups:
        for function in group:
            function.recursive = len(group) > 1 or function in _callees(function)
            read_requested_layouts(function, types)
    return Program(root, functions, groups)


def _callees(function: Function) -> Iterable[Function]:
    return filter(None, map(function.callee, function.calls))


def _follow_effects(functions: list[Function], types: TypeReader) -> None:
    """Adds to the functions of one module what they do apart from their tensors."""
    options, calls = types.options, CallGraph(functions, types.ir)
    calls.find_stops()
    for function in functions:
        function.is_called = bool(calls.callers[function])
    has_memrefs = any(function.memrefs or function.bridges for function in functions)
    if has_memrefs:
        from insitu.read.memrefs.following import follow_memrefs  # Late, for start-up time.

        follow_memrefs(calls, types)
    for function in functions:
        hold_captured_tensors(function, must_free=options.convention.frees_buffers)
        _drop_scalar_bodies(function)
        if not has_memrefs:  # With memrefs, the checker needs the sites.
            function.sites = ()


def _drop_scalar_bodies(function: Function) -> None:
    """Forgets the bodies in which nothing touches a tensor or its memory."""
    for op in function.ops:
        is_body = len(op.regions) == 1 and op.flow is Flow.BODY and len(op.regions[0]) == 1
        if is_body and not (op.regions[0][0].ops or op.regions[0][0].arguments):
            if not function.memrefs:  # With memrefs, the checker may look for frees there.
                op.regions[0][0].region = ()
            op.regions = ()
