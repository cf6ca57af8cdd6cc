"""Which ops may stop the program, for a pass that has only the IR to ask.

An op stops the program if what follows it may never run: a failed assertion, an endless loop, an
unknown op. A call may stop unless its callee is known to return.
"""

from functools import cache

from insitu.program.models import traits_of
from insitu.program.side_effects import Role
from insitu.support.bindings import IrOperation
from insitu.support.editing import callee_of, symbol_name
from insitu.support.graphs import closure


class Stops:
    def __init__(self, ops: list[IrOperation]) -> None:
        """Takes all ops, each after those in its regions."""
        self._is_stop = cache(_is_stop)  # Not for longer: a plugin may add models.
        callers: dict[str, set[str]] = {}
        stopping: set[str] = set()  # by name, so that a namesake in another module counts too
        defined: set[str] = set()
        # What the ops since the last func.func do. The next func.func is the one that holds them.
        callees: set[str] = set()
        stops = False
        for op in ops:
            if op.name == "func.call":
                callees.add(callee_of(op))
            elif op.name != "func.func":
                stops |= self._is_stop(op.name)
            else:
                name = symbol_name(op)
                # With several blocks it may loop for ever, and so it may if it calls a later one.
                if stops or len(op.regions[0].blocks) != 1 or not callees <= defined:
                    stopping.add(name)
                for callee in callees:
                    callers.setdefault(callee, set()).add(name)
                defined.add(name)
                callees, stops = set(), False
        self._returning = defined - closure(stopping, lambda name: callers.get(name, ()))

    def may_stop(self, op: IrOperation) -> bool:
        """Whether the op itself may stop the program. The ops in its regions do not count."""
        if op.name == "func.call":
            return callee_of(op) not in self._returning
        return self._is_stop(op.name)


def _is_stop(name: str) -> bool:
    effects = traits_of(name).side_effects
    return effects.may_stop or effects.role is Role.CALL
