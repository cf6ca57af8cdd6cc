"""`insitu.compile`. NumPy and the runtime are imported only when it is called."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from insitu.api.keywords import options_of
from insitu.support.bindings import IrModule
from insitu.support.errors import InsituError

if TYPE_CHECKING:  # to keep NumPy out of `import insitu`
    from insitu.runtime.program import Program


def compile(
    module: IrModule,
    *,
    heap: bool = False,
    on_print: Callable[[str], None] | None = None,
    opt_level: int = 2,
    **options: Any,
) -> "Program":
    """Bufferizes a copy of `module`, and compiles it to functions that take NumPy arrays.

    With `heap`, they allocate from a checking heap, whose findings are `program.heap.report()`.
    """
    from insitu.api.compiling import compile_module
    from insitu.runtime.heap import CheckingHeap

    if not isinstance(heap, bool):
        raise InsituError(f"heap must be True or False, not {heap!r}")
    if on_print is not None and not callable(on_print):
        raise InsituError(f"on_print must be a function, not {on_print!r}")
    if type(opt_level) is not int or opt_level not in range(4):
        raise InsituError(f"opt_level must be 0, 1, 2 or 3, not {opt_level!r}")
    return compile_module(
        module,
        options_of(options),
        heap=CheckingHeap() if heap else None,
        on_print=on_print,
        opt_level=opt_level,
    )
