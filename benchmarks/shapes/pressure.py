"""Programs in which a great many tensors are live at once."""

from benchmarks.shapes.blocks import diamonds
from benchmarks.shapes.text import (
    VECTOR,
    Lines,
    add,
    extract,
    function,
    insert,
    listed,
    multiply,
    return_sum,
    splats,
    sum_elements,
)


def _define_all(count: int) -> Lines:
    for n in range(count):
        yield f"%splat{n} = tensor.splat %x : {VECTOR}"
        yield insert(f"%live{n}", "%x", f"%splat{n}")


def all_live(steps: int) -> Lines:
    """Every tensor is defined before the first is read."""
    return function([*_define_all(steps), *return_sum(steps, "%live")], results="f32")


def all_live_across_cf(steps: int) -> Lines:
    """As many tensors as diamonds are live across them all: live-in sets would be quadratic."""

    def body() -> Lines:
        yield from _define_all(steps)
        yield from diamonds(steps)
        yield from sum_elements(steps, "%live")
        yield f"return %t{steps}, %s{steps} : {VECTOR}, f32"

    return function(body(), results=f"{VECTOR}, f32")


def many_arguments(steps: int) -> Lines:
    """A function updates and returns each of its arguments, and another calls it."""
    types = listed(VECTOR, steps)
    parameters = f"{listed('%t{}: ' + VECTOR, steps)}, %i: index, %x: f32"

    def callee() -> Lines:
        for n in range(steps):
            yield extract(f"%e{n}", f"%t{n}")
            yield add(f"%s{n}", f"%e{n}", "%x")
            yield insert(f"%u{n}", f"%s{n}", f"%t{n}")
        yield f"return {listed('%u{}', steps)} : {types}"

    caller = [
        f"%r:{steps} = call @update({listed('%t{}', steps)}, %i, %x) : ({types}, index, f32) -> ({types})",
        f"return {listed('%r#{}', steps)} : {types}",
    ]
    yield from function(callee(), parameters, types, name="private @update")
    yield from function(caller, parameters, types)


def arguments_across_cf(steps: int) -> Lines:
    """Block arguments with buffers of their own are all live across a long graph."""

    def body() -> Lines:
        yield "cf.cond_br %c, ^left, ^right"
        for side in ("left", "right"):
            yield f"^{side}:"
            yield from splats(steps, f"%{side}")
            yield f"cf.br ^join({listed('%' + side + '{}', steps)} : {listed(VECTOR, steps)})"
        yield f"^join({listed('%b{}: ' + VECTOR, steps)}):"
        yield from diamonds(steps)
        yield from return_sum(steps)

    return function(body(), results="f32")


def live_selects(steps: int) -> Lines:
    """Many selects are live at once, and all may be one buffer."""

    def body() -> Lines:
        yield f"%shared = tensor.splat %x : {VECTOR}"
        for n in range(steps):
            yield f"%own{n} = tensor.splat %x : {VECTOR}"
            yield f"%b{n} = arith.select %c, %shared, %own{n} : {VECTOR}"
        yield from return_sum(steps)

    return function(body(), results="f32")


def many_outputs(steps: int) -> Lines:
    """Each of many results needs a temporary, which an out param could hold."""

    def body() -> Lines:
        for n in range(steps):
            yield multiply(f"%p{n}", f"%t{n}", "%t0")
            yield multiply(f"%q{n}", f"%p{n}", "%t0")
            yield multiply(f"%t{n + 1}", f"%p{n}", f"%q{n}")
        yield f"return {', '.join(f'%t{n + 1}' for n in range(steps))} : {listed(VECTOR, steps)}"

    return function(body(), results=listed(VECTOR, steps))


def many_spaces(steps: int) -> Lines:
    """Each buffer lies in a memory space of its own."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%a{n} = bufferization.alloc_tensor() {{memory_space = {n + 1} : i64}} : {VECTOR}"
            yield insert(f"%b{n}", "%x", f"%a{n}")
        yield from return_sum(steps)

    return function(body(), results="f32")
