"""Programs in which a great many tensors are live at once."""

from benchmarks.shapes.blocks import diamonds
from benchmarks.shapes.text import VECTOR, Lines, add, extract, function, insert, listed


def _define_all(count: int) -> Lines:
    for n in range(count):
        yield f"%splat{n} = tensor.splat %x : {VECTOR}"
        yield insert(f"%live{n}", "%x", f"%splat{n}")


def _sum_all(count: int) -> Lines:
    for n in range(count):
        yield extract(f"%e{n}", f"%live{n}")
        yield add(f"%s{n + 1}", f"%s{n}" if n else "%x", f"%e{n}")


def all_live(steps: int) -> Lines:
    """Every tensor is defined before the first is read."""
    body = [*_define_all(steps), *_sum_all(steps), f"return %s{steps} : f32"]
    return function(body, results="f32")


def all_live_across_cf(steps: int) -> Lines:
    """As many tensors as diamonds are live across them all: live-in sets would be quadratic."""

    def body() -> Lines:
        yield from _define_all(steps)
        yield from diamonds(steps)
        yield from _sum_all(steps)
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
