"""Many buffers meet many ways out of a function, so a free of each on each would be quadratic."""

from benchmarks.shapes.text import MEMORY, VECTOR, Lines, function, return_sum, splats


def _early_returns(count: int) -> Lines:
    for n in range(count):
        yield f"cf.cond_br %c, ^exit{n}, ^next{n}"
        yield from (f"^exit{n}:", "return %x : f32", f"^next{n}:")


def many_exits(steps: int) -> Lines:
    """Many buffers are live at each of many early returns."""

    def body() -> Lines:
        yield from splats(steps)
        yield from _early_returns(steps)
        yield from return_sum(steps)

    return function(body(), results="f32")


def branches_and_exits(steps: int) -> Lines:
    """Likewise, where each buffer is the result of a branch that allocates on one side."""

    def body() -> Lines:
        yield "%is_old = arith.cmpf ogt, %x, %x : f32"
        for n in range(steps):
            yield from (
                f"%b{n} = scf.if %is_old -> {VECTOR} {{",
                f"scf.yield %t0 : {VECTOR}",
                "} else {",
            )
            yield from (f"%new = tensor.splat %x : {VECTOR}", f"scf.yield %new : {VECTOR}", "}")
        yield from _early_returns(steps)
        yield from return_sum(steps)

    return function(body(), results="f32")


def growing_exits(steps: int) -> Lines:
    """Each step makes one more buffer, and may then leave for a common end."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%b{n} = tensor.splat %x : {VECTOR}"
            yield from (f"cf.cond_br %c, ^exit, ^next{n}", f"^next{n}:")
        yield from return_sum(steps)
        yield from ("^exit:", "return %x : f32")

    return function(body(), results="f32")


def memrefs_and_exits(steps: int) -> Lines:
    """Many allocations that the input never frees are live at each of many early returns."""

    def body() -> Lines:
        yield from (f"%m{n} = memref.alloc() : {MEMORY}" for n in range(steps))
        yield from _early_returns(steps)
        yield from (f"memref.store %x, %m{n}[%i] : {MEMORY}" for n in range(steps))
        yield "return %x : f32"

    return function(body(), results="f32")
