"""JITs one lowered module, and defines the functions that it expects from its host.

No exception can pass through machine code. One that a callback raises is kept, and raised when the
call into the program returns.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from insitu.runtime.descriptors import PROCESS, copy_unranked
from insitu.runtime.half_floats import ROUNDINGS
from insitu.runtime.heap import CheckingHeap
from insitu.runtime.lowering.assertions import GUARD, JUMP_BUFFER_WORDS, REPORT
from insitu.runtime.lowering.symbols import PREFIX
from insitu.runtime.lowering.to_llvm import Lowered, located_errors
from insitu.runtime.printing import PRINTERS
from insitu.runtime.utilities import UTILITIES
from insitu.support.bindings import bindings_of
from insitu.support.editing import children_of, has_body, symbol_name
from insitu.support.errors import InsituError, refusal

_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_Word = ctypes.c_size_t
_OnPrint = Callable[[str], object]
_ALLOCATE, _FREE = "_mlir_memref_to_llvm_aligned_alloc", "_mlir_memref_to_llvm_free"


class _CallState(threading.local):
    """The state of the innermost call on this thread."""

    error: BaseException | None = None
    jump_buffer = 0


def _callbacks(
    state: _CallState, lowered: Lowered, heap: CheckingHeap | None, on_print: _OnPrint
) -> dict[str, tuple[Any, ...]]:
    """The functions that we define, by symbol: a Python function, then its C result and arguments.

    None refers to the engine, so no reference cycle keeps the machine code alive.
    """
    assertions, alignment = lowered.assertions, lowered.alignment

    def report_assertion(number: int) -> int:
        message, place = assertions[number]
        state.error = state.error or InsituError(f"assertion failed: {message}", place)
        return state.jump_buffer

    def print_(format_: Callable[..., str], *values: Any) -> None:
        if state.error is None:
            on_print(format_(*values))

    table: dict[str, tuple[Any, ...]] = {
        REPORT: (report_assertion, _Word, _Word),
        "memrefCopy": (copy_unranked, None, _Word, _Word, _Word),
    }
    for name, printer in PRINTERS.items():
        table[name] = (partial(print_, printer.format), None, *printer.c_arguments)
    for name, utility in UTILITIES.items():
        table[name] = (utility.function, *utility.c_types)
    if heap is not None:
        table[_ALLOCATE] = (lambda _, size: heap.allocate(size, alignment), _Word, _Word, _Word)
        table[_FREE] = (heap.free, None, _Word)
    return table


def _c_function(state: _CallState, function: Callable[..., Any], *c_types: Any) -> Any:
    def callback(*values: Any) -> Any:
        try:
            return function(*values)
        except BaseException as error:
            state.error = state.error or error
            return 0

    return ctypes.CFUNCTYPE(*c_types)(callback)


class Engine:
    """Owns the machine code and its callbacks. Each entry keeps it alive."""

    def __init__(
        self, lowered: Lowered, heap: CheckingHeap | None, on_print: _OnPrint, opt_level: int
    ) -> None:
        module = lowered.module
        with located_errors(module):
            jit = bindings_of(module, "execution_engine").ExecutionEngine(module, opt_level)
        self._jit = jit
        self._state = _CallState()
        self._callbacks = []
        ours = _callbacks(self._state, lowered, heap, on_print)
        for op in children_of(module.operation):
            if op.name != "llvm.func" or has_body(op):
                continue
            symbol = symbol_name(op)
            name = symbol.removeprefix(PREFIX)
            if name in ours:
                function = _c_function(self._state, *ours[name])
            elif (function := getattr(PROCESS, name, None)) is None:
                raise refusal(
                    op,
                    f"the program needs the function '{name}', which the runtime lacks",
                    "the runtime has the C math library and the runner utilities (docs/running.md)",
                )
            self._callbacks.append(function)
            jit.raw_register_runtime(symbol, ctypes.cast(function, ctypes.c_void_p))
        for symbol, rounding in ROUNDINGS.items():
            if not hasattr(PROCESS, symbol):
                jit.raw_register_runtime(symbol, ctypes.cast(rounding, ctypes.c_void_p))
        self._guard = _Entry(self._address_of(GUARD)) if lowered.assertions else None

    def entry(self, name: str) -> Callable[[Any], None]:
        """Runs the function on a frame's table, and raises what went wrong inside it."""
        address = self._address_of(PREFIX + name)
        if self._guard is None:
            return partial(self._run, _Entry(address))
        return partial(self._run_guarded, self._guard, address)

    def _address_of(self, symbol: str) -> int:
        if not (address := self._jit.raw_lookup(symbol)):
            raise InsituError(f"LLVM could not link @{symbol.removeprefix(PREFIX)}")
        return int(address)

    def _run(self, entry: Callable[[Any], None], table: Any) -> None:
        entry(table)
        if (error := self._state.error) is not None:
            self._state.error = None
            raise error

    def _run_guarded(self, guard: Callable[[Any], None], address: int, table: Any) -> None:
        jump_buffer = (ctypes.c_int64 * JUMP_BUFFER_WORDS)()
        values = (_Word * 3)(address, ctypes.addressof(table), ctypes.addressof(jump_buffer))
        base = ctypes.addressof(values)
        outer, self._state.jump_buffer = self._state.jump_buffer, values[2]
        try:
            self._run(guard, (_Word * 3)(base, base + 8, base + 16))
        finally:
            self._state.jump_buffer = outer
