"""Dynamic sizes, which an arena or a workspace must bound by formulas of the arguments."""

from benchmarks.shapes.text import DYNAMIC, Lines, accumulate, function, listed, multiply


def many_sizes(steps: int) -> Lines:
    """Buffers that are all live at once each take their size from another argument."""

    def body() -> Lines:
        yield from (multiply(f"%b{n}", f"%a{n}", f"%a{n}", DYNAMIC) for n in range(steps))
        for n in range(steps):
            yield f"%e{n} = tensor.extract %b{n}[%i] : {DYNAMIC}"
            yield accumulate(n)
        yield f"return %s{steps} : f32"

    return function(body(), f"{listed('%a{}: ' + DYNAMIC, steps)}, %i: index, %x: f32", "f32")


def growing_sizes(steps: int) -> Lines:
    """Each tensor is longer than the last by the size of another argument."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%j{n} = tensor.concat dim(0) %t{n}, %a{n} : ({DYNAMIC}, {DYNAMIC}) -> {DYNAMIC}"
            yield multiply(f"%t{n + 1}", f"%j{n}", f"%j{n}", DYNAMIC)
        yield f"return %t{steps} : {DYNAMIC}"

    return function(body(), f"%t0: {DYNAMIC}, {listed('%a{}: ' + DYNAMIC, steps)}", DYNAMIC)


def dynamic_callees(steps: int) -> Lines:
    """Each function of a chain keeps a temporary of dynamic size over its call."""
    for n in range(steps):
        body = [
            multiply("%p", "%t", "%t", DYNAMIC),
            f"%deeper = func.call @f{n + 1}(%p) : ({DYNAMIC}) -> {DYNAMIC}",
            multiply("%r", "%p", "%deeper", DYNAMIC),
            f"return %r : {DYNAMIC}",
        ]
        yield from function(body, f"%t: {DYNAMIC}", DYNAMIC, f"private @f{n}" if n else "@main")
    last = [multiply("%r", "%t", "%t", DYNAMIC), f"return %r : {DYNAMIC}"]
    yield from function(last, f"%t: {DYNAMIC}", DYNAMIC, f"private @f{steps}")
