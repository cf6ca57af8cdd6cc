"""Structured control flow: many loops and branches, in sequence and nested."""

from benchmarks.shapes.text import VECTOR, Lines, add, extract, function, insert, listed

# MLIR's parser and printer recurse, and overflow the stack at a few thousand regions.
MAX_DEPTH = 900
_BOUNDS = ("%c0 = arith.constant 0 : index", "%c1 = arith.constant 1 : index")


def _open_loop(result: str, carried: str, init: str, counter: str) -> str:
    return f"{result} = scf.for {counter} = %c0 to %i step %c1 iter_args({carried} = {init}) -> ({VECTOR}) {{"


def _yield(tensor: str) -> str:
    return f"scf.yield {tensor} : {VECTOR}"


def loops_with_branches(steps: int) -> Lines:
    """Loops in sequence, each of which updates the tensor on one side of a branch."""

    def body() -> Lines:
        yield from _BOUNDS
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
        yield from _BOUNDS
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
            yield add(f"%s{n + 1}", f"%s{n}" if n else "%x", f"%e{n}")
        yield f"return %s{steps} : f32"

    return function(body(), results="f32")


def rotating_loop(steps: int) -> Lines:
    """One loop passes each iter_arg to the next slot, so one write reaches every slot in turn."""
    types = listed(VECTOR, steps)

    def body() -> Lines:
        yield from _BOUNDS
        yield from (f"%init{n} = tensor.splat %x : {VECTOR}" for n in range(steps))
        yield f"%last:{steps} = scf.for %k = %c0 to %i step %c1 iter_args({listed('%slot{0} = %init{0}', steps)}) -> ({types}) {{"
        yield insert("%updated", "%x", f"%slot{steps - 1}")
        rotated = ["%updated", *(f"%slot{n}" for n in range(steps - 1))]
        yield from (f"scf.yield {', '.join(rotated)} : {types}", "}")
        for n in range(steps):
            yield extract(f"%e{n}", f"%last#{n}")
            yield add(f"%s{n + 1}", f"%s{n}" if n else "%x", f"%e{n}")
        yield f"return %s{steps} : f32"

    return function(body(), results="f32")
