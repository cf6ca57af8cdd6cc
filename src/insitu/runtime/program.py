"""A bufferized module, compiled. The module itself is never changed, and is not kept."""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping

from insitu.program.models import is_function
from insitu.runtime.caller_memory import Companion, companion_inputs, companion_names
from insitu.runtime.engine import Engine
from insitu.runtime.function import Function
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.lowering.to_llvm import lower
from insitu.support.bindings import IrModule, IrOperation
from insitu.support.editing import children_of, has_body, symbol_name, visibility_of
from insitu.support.errors import InsituError, Note


class Program:
    """Each public function is `program.name` and `program["name"]`.

    By function name, `written` lists the arguments that a function may overwrite, and `borrowed`
    the results that are not the caller's to free. A function of `module @inner` is `inner::name`.
    The companions, which give sizes, are not listed, but `program["name"]` has them.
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
        written, borrowed = written or {}, borrowed or {}
        self.heap = heap
        self.functions: dict[str, Function] = {}
        units: dict[IrOperation, dict[str, Function]] = {}  # Each module is compiled on its own.
        public = public_functions(module)
        for name, func in public.items():
            function = Function(name, func, written.get(name, ()), borrowed.get(name, ()), heap)
            self.functions[name] = function
            if function.refusal is None:
                units.setdefault(func.parent, {})[symbol_name(func)] = function
        self.companions: dict[str, Function] = {}
        self._link_companions(public)
        for unit, functions in units.items():
            lowered = lower(unit, functions, checks_heap=heap is not None)
            engine = Engine(lowered, heap, on_print or _write_to_stdout, opt_level)
            for symbol, function in functions.items():
                function.entry = engine.entry(symbol)

    def _link_companions(self, public: Mapping[str, IrOperation]) -> None:
        """Hands each function those that give its sizes, and takes them off `functions`."""
        for name, func in public.items():
            scope = name.removesuffix(symbol_name(func))
            for mark, symbol in companion_names(func).items():
                if (other := scope + symbol) in public:
                    self.companions[other] = self.functions[other]
                    if self.functions[name].refusal is None:
                        companion = Companion(self[other], companion_inputs(public[other]))
                        self.functions[name].buffers.companions[mark] = companion
        for name in self.companions:
            del self.functions[name]

    def __getitem__(self, name: str) -> Function:
        if name in self.companions:
            return self.companions[name]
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
    """What a program can call, by name. If unnamed modules repeat a name, the first wins."""
    functions: dict[str, IrOperation] = {}
    units = [("", module.operation)]  # outermost first, each with the prefix of its names
    for scope, unit in units:
        for child in children_of(unit):
            if is_function(child) and has_body(child) and visibility_of(child) == "public":
                functions.setdefault(scope + symbol_name(child), child)
            elif child.name == "builtin.module":
                attributes = child.attributes
                own = f"{attributes['sym_name'].value}::" if "sym_name" in attributes else ""
                units.append((scope + own, child))
    return functions
