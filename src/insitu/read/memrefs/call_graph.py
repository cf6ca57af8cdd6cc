"""Which functions each call may run, and which ops may therefore stop the program.

An indirect call may run each function of its type whose address is taken. Where a function value
can come in from outside the module, it may also run one that the module does not show.
"""

from typing import Any

from insitu.program.nodes import Callee, Function
from insitu.support.graphs import components

PRINTERS = "printMemref"  # MLIR's runner library: these only read their argument, and return


class CallGraph:
    """For the functions of one symbol table."""

    def __init__(self, functions: list[Function], ir: Any) -> None:
        self.callers: dict[Function, dict[Function, None]] = {f: {} for f in functions}
        self._taken: dict[Callee, list[Function]] = {}  # by type, those whose address is taken
        for function in functions:
            if function.address_taken:
                self._taken.setdefault((function.type,), []).append(function)
        self._is_open = bool(self._taken) and any(_may_import_function(f, ir) for f in functions)
        # For each function, what it calls, and the functions that each such call may run.
        self._calls: dict[Function, dict[Callee, list[Function | None]]] = {}
        for function in functions:
            named = dict.fromkeys(site.callee for site in function.sites if site.callee is not None)
            self._calls[function] = {callee: self.targets(function, callee) for callee in named}
            for callee in self._callees(function):
                self.callers[callee][function] = None
        self.groups = list(components(functions, self._callees))  # callees first

    def targets(self, function: Function, callee: Callee) -> list[Function | None]:
        """The functions that a call may run. None is one that the module does not show."""
        if isinstance(callee, str):
            return [function.scope.get(callee)]
        taken = self._taken.get(callee, [])
        return [*taken, None] if self._is_open or not taken else [*taken]

    def find_stops(self) -> None:
        """Lists in each function the ops that may stop the program, or never end."""
        returning: set[Function | None] = set()  # A recursive function never gets here.
        for group in self.groups:
            for function in group:
                calls, sites = self._calls[function].items(), function.sites
                stopping = {callee for callee, run in calls if not returning.issuperset(run)}
                stops = [s.point for s in sites if s.effects.may_stop or s.callee in stopping]
                function.stops = stops or ()
            for function in group:
                is_shown = bool(function.blocks) or function.name.startswith(PRINTERS)
                if is_shown and not function.stops and not any(b.loop for b in function.blocks):
                    returning.add(function)

    def _callees(self, function: Function) -> list[Function]:
        return [f for targets in self._calls[function].values() for f in targets if f is not None]


def _may_import_function(function: Function, ir: Any) -> bool:
    """Whether a function value may come in from outside the module, through this signature."""
    if not function.name or (function.is_private and function.blocks):
        return False
    type_ = function.type
    types = (*type_.inputs, *type_.results) if isinstance(type_, ir.FunctionType) else ()
    return any(isinstance(inner, ir.FunctionType) for inner in types)
