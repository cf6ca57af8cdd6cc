"""Structured control flow: many loops and branches, in sequence and nested."""

from benchmarks.shapes.text import (
    BOUNDS,
    VECTOR,
    Lines,
    accumulate,
    extract,
    function,
    insert,
    listed,
    multiply,
    return_sum,
    splats,
    sum_elements,
)

# MLIR's parser and printer recurse, and overflow the stack at a few thousand regions.
MAX_DEPTH = 900


def _open_loop(result: str, carried: str, init: str, counter: str) -> str:
    return f"{result} = scf.for {counter} = %c0 to %i step %c1 iter_args({carried} = {init}) -> ({VECTOR}) {{"


def _yield(tensor: str) -> str:
    return f"scf.yield {tensor} : {VECTOR}"


def loops_with_branches(steps: int) -> Lines:
    """Loops in sequence, each of which updates the tensor on one side of a branch."""

    def body() -> Lines:
        yield from BOUNDS
        for n in range(steps):
            yield _open_loop(f"%t{n + 1}", "%carried", f"%t{n}", "%k")
            yield extract("%e", "%carried")
            yield "%less = arith.cmpf olt, %e, %x : f32"
            yield f"%next = scf.if %less -> ({VECTOR}) {{"
            yield insert("%updated", "%x", "%carried")
            yield _yield("%updated")
            yield "} else {"
            yield _yield("%carried")
            yield "}"
            yield _yield("%next")
            yield "}"
        yield f"return %t{steps} : {VECTOR}"

    return function(body())


def deep_nesting(steps: int) -> Lines:
    """A step nests a loop and a branch. Nests follow one another once they reach MAX_DEPTH."""

    def nest(result: str, tensor: str, levels: int) -> Lines:
        for n in range(levels):
            yield _open_loop(f"%loop{n}" if n else result, f"%carried{n}", tensor, f"%k{n}")
            tensor = f"%updated{n}"
            yield insert(tensor, "%x", f"%carried{n}")
            yield f"%branch{n} = scf.if %c -> ({VECTOR}) {{"
        for n in reversed(range(levels)):
            yield from (_yield(tensor), "} else {", _yield(f"%updated{n}"), "}")
            yield from (_yield(f"%branch{n}"), "}")
            tensor = f"%loop{n}"

    def body() -> Lines:
        yield from BOUNDS
        firsts = range(0, steps, MAX_DEPTH // 2)
        for n, first in enumerate(firsts):
            yield from nest(f"%t{n + 1}", f"%t{n}", min(firsts.step, steps - first))
        yield f"return %t{len(firsts)} : {VECTOR}"

    return function(body())


def reads_in_branches(steps: int) -> Lines:
    """One tensor is read on one side of every branch, and updated on the other."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%e{n} = scf.if %c -> (f32) {{"
            yield from (extract("%old", "%t0"), "scf.yield %old : f32", "} else {")
            yield insert("%updated", "%x", "%t0")
            yield from (extract("%new", "%updated"), "scf.yield %new : f32", "}")
            yield accumulate(n)
        yield f"return %s{steps} : f32"

    return function(body(), results="f32")


def rotating_loop(steps: int) -> Lines:
    """One loop passes each iter_arg to the next slot, so one write reaches every slot in turn."""
    types = listed(VECTOR, steps)

    def body() -> Lines:
        yield from BOUNDS
        yield from splats(steps, "%init")
        yield f"%last:{steps} = scf.for %k = %c0 to %i step %c1 iter_args({listed('%slot{0} = %init{0}', steps)}) -> ({types}) {{"
        yield insert("%updated", "%x", f"%slot{steps - 1}")
        rotated = ["%updated", *(f"%slot{n}" for n in range(steps - 1))]
        yield from (f"scf.yield {', '.join(rotated)} : {types}", "}")
        yield from return_sum(steps, "%last#")

    return function(body(), results="f32")


def _loop_with_temporary(n: int) -> Lines:
    yield _open_loop(f"%t{n + 1}", "%old", f"%t{n}", "%k")
    yield from (multiply("%new", "%old", "%old"), extract("%e", "%old"))
    yield from (insert("%u", "%e", "%new"), _yield("%u"), "}")


def loops_with_slots(steps: int) -> Lines:
    """Loops in sequence, each of which alternates between two buffers."""
    loops = (line for n in range(steps) for line in _loop_with_temporary(n))
    return function([*BOUNDS, *loops, f"return %t{steps} : {VECTOR}"])


def slots_in_one_loop(steps: int) -> Lines:
    """One loop has many temporaries, which are all live at once."""

    def body() -> Lines:
        yield from BOUNDS
        yield "%r = scf.for %k = %c0 to %i step %c1 iter_args(%old = %x) -> (f32) {"
        yield from splats(steps)
        yield from sum_elements(steps)
        yield from (f"scf.yield %s{steps} : f32", "}", "return %r : f32")

    return function(body(), results="f32")
