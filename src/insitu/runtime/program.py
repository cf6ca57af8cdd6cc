"""A bufferized module, compiled. The module itself is never changed, and is not kept."""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping

from insitu.runtime.engine import Engine
from insitu.runtime.function import Function, Interface, read_interface
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.lowering import lower
from insitu.runtime.symbols import has_body, is_public
from insitu.support.bindings import IrModule, IrOperation
from insitu.support.errors import InsituError, Note


class Program:
    """Each public function is `program.name` and `program["name"]`.

    By function name, `written` lists the arguments that a function may overwrite, and `borrowed`
    the results that are not the caller's to free. A function of `module @inner` is `inner::name`.
    """

    def __init__(
        self,
        module: IrModule,
        *,
        heap: CheckingHeap | None = None,
        on_print: Callable[[str], None] | None = None,
        opt_level: int = 2,
        written: Mapping[str, Collection[int]] | None = None,
        borrowed: Mapping[str, Collection[int]] | None = None,
    ) -> None:
        if opt_level not in range(4):
            raise InsituError(f"opt_level must be 0, 1, 2 or 3, not {opt_level!r}")
        written, borrowed = written or {}, borrowed or {}
        self.heap = heap
        self.functions: dict[str, Function] = {}
        units: dict[IrOperation, dict[str, Interface]] = {}
        for name, func in public_functions(module).items():
            interface = read_interface(name, func, written.get(name, ()), borrowed.get(name, ()))
            units.setdefault(func.parent, {})[func.attributes["sym_name"].value] = interface
        for unit, interfaces in units.items():
            entries = {}
            if symbols := {symbol for symbol, each in interfaces.items() if not each.refusal}:
                lowered = lower(unit, symbols, checks_heap=heap is not None)
                engine = Engine(lowered, heap, on_print or _write_to_stdout, opt_level)
                entries = {symbol: engine.entry(symbol) for symbol in symbols}
            for symbol, interface in interfaces.items():
                self.functions[interface.name] = Function(interface, entries.get(symbol), heap)

    def __getitem__(self, name: str) -> Function:
        if name not in self.functions:
            raise InsituError(f"no public function @{name}", notes=[Note(self._choices())])
        return self.functions[name]

    def __getattr__(self, name: str) -> Function:
        if name == "functions":  # `copy` and `pickle` ask before there is one.
            raise AttributeError(name)
        if name not in self.functions:
            raise AttributeError(f"no public function @{name}; {self._choices()}")
        return self.functions[name]

    def __contains__(self, name: str) -> bool:
        return name in self.functions

    def __iter__(self) -> Iterator[str]:
        return iter(self.functions)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *filter(str.isidentifier, self.functions)]

    def _choices(self) -> str:
        return f"the module has {', '.join(f'@{name}' for name in self.functions) or 'none'}"


def _write_to_stdout(text: str) -> None:
    sys.stdout.write(text)  # Looked up each time, as `print` does, so that redirection works.


def public_functions(module: IrModule) -> dict[str, IrOperation]:
    """What a program can call, by name. Where unnamed modules repeat a name, the first has it."""
    functions: dict[str, IrOperation] = {}
    for scope, unit in _modules(module.operation):
        for child in unit.regions[0].blocks[0].operations:
            if child.operation.name == "func.func" and is_public(child) and has_body(child):
                functions.setdefault(scope + child.attributes["sym_name"].value, child.operation)
    return functions


def _modules(root: IrOperation) -> list[tuple[str, IrOperation]]:
    """Each module, outermost first, with the prefix of its names. No call crosses a module."""
    modules = [("", root)]
    for scope, module in modules:
        for child in module.regions[0].blocks[0].operations:
            if child.operation.name == "builtin.module":
                attributes = child.attributes
                own = f"{attributes['sym_name'].value}::" if "sym_name" in attributes else ""
                modules.append((scope + own, child.operation))
    return modules
