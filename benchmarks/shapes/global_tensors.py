"""Tensors that `ml_program` globals hold: many globals, or many uses of one."""

from benchmarks.shapes.text import VECTOR, Lines, function, insert, multiply


def _globals(count: int) -> Lines:
    for n in range(count):
        yield f"ml_program.global private mutable @w{n}(dense<1.0> : {VECTOR}) : {VECTOR}"


def globals_and_calls(steps: int) -> Lines:
    """Each layer loads a weight from a global, and passes it to a call."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%w{n} = ml_program.global_load @w{n} : {VECTOR}"
            yield f"%t{n + 1} = func.call @layer(%t{n}, %w{n}) : ({VECTOR}, {VECTOR}) -> {VECTOR}"
        yield f"return %t{steps} : {VECTOR}"

    yield from _globals(steps)
    yield from function(body())
    layer = [multiply("%r", "%t", "%w"), f"return %r : {VECTOR}"]
    yield from function(layer, f"%t: {VECTOR}, %w: {VECTOR}", name="private @layer")


def updated_globals(steps: int) -> Lines:
    """Each layer updates a global of its own, as a cache."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%w{n} = ml_program.global_load @w{n} : {VECTOR}"
            yield insert(f"%u{n}", "%x", f"%w{n}")
            yield f"ml_program.global_store @w{n} = %u{n} : {VECTOR}"
            yield multiply(f"%t{n + 1}", f"%t{n}", f"%u{n}")
        yield f"return %t{steps} : {VECTOR}"

    yield from _globals(steps)
    yield from function(body())


def globals_in_callees(steps: int) -> Lines:
    """Each function of a chain updates a global of its own."""
    yield from _globals(steps)
    for n in range(steps):
        body = [
            f"%w = ml_program.global_load @w{n} : {VECTOR}",
            insert("%u", "%x", "%w"),
            f"ml_program.global_store @w{n} = %u : {VECTOR}",
            f"%deeper = func.call @f{n + 1}(%i, %x) : (index, f32) -> f32",
            "return %deeper : f32",
        ]
        yield from function(body, "%i: index, %x: f32", "f32", f"private @f{n}" if n else "@main")
    yield from function(["return %x : f32"], "%i: index, %x: f32", "f32", f"private @f{steps}")


def one_global(steps: int) -> Lines:
    """One global is loaded, updated and stored again and again."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%w{n} = ml_program.global_load @w0 : {VECTOR}"
            yield insert(f"%u{n}", "%x", f"%w{n}")
            yield f"ml_program.global_store @w0 = %u{n} : {VECTOR}"
        yield "return %x : f32"

    yield from _globals(1)
    yield from function(body(), results="f32")
