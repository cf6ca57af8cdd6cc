"""Programs in which nearly every op is worth moving, or seems to be."""

from benchmarks.shapes.text import (
    ARGUMENT_TYPES,
    VECTOR,
    Lines,
    add,
    extract,
    function,
    insert,
    listed,
)


def _matmul(result: str, maps: str, left: str, right: str, zeros: str, types: str) -> str:
    first, second, third = types.split()
    return f"{result} = linalg.matmul indexing_maps = [{maps}, #mn] ins({left}, {right} : {first}, {second}) outs({zeros} : {third}) -> {third}"


def training_step(steps: int) -> Lines:
    """A forward pass, a backward pass, and only then the update of each weight."""

    def body() -> Lines:
        yield "%rows = arith.constant dense<0.0> : !R"
        yield "%weights = arith.constant dense<0.0> : !W"
        for n in range(steps):
            yield _matmul(f"%t{n + 1}", "#mk, #kn", f"%t{n}", f"%w{n}", "%rows", "!R !W !R")
        yield f"%d{steps} = arith.subf %t{steps}, %wanted : !R"
        for n in reversed(range(steps)):
            yield _matmul(f"%g{n}", "#km, #kn", f"%t{n}", f"%d{n + 1}", "%weights", "!R !R !W")
            yield _matmul(f"%d{n}", "#mk, #nk", f"%d{n + 1}", f"%w{n}", "%rows", "!R !W !R")
        for n in range(steps):
            yield f"%new{n} = arith.subf %w{n}, %g{n} : !W"
        yield f"return {listed('%new{}', steps)}, %d0 : {listed('!W', steps)}, !R"

    yield "!R = tensor<4x64xf32>"
    yield "!W = tensor<64x64xf32>"
    for first, second in ("mk", "km", "kn", "nk", "mn"):
        yield f"#{first}{second} = affine_map<(m, n, k) -> ({first}, {second})>"
    weights = listed("%w{}: !W {{bufferization.writable = true}}", steps)
    yield from function(body(), f"%t0: !R, %wanted: !R, {weights}", f"{listed('!W', steps)}, !R")


def late_reads(steps: int) -> Lines:
    """Each version of a tensor is read after the last is made, and the oldest last."""

    def body() -> Lines:
        for n in range(steps):
            yield insert(f"%t{n + 1}", "%x", f"%t{n}")
        for n in reversed(range(steps)):
            yield extract(f"%e{n}", f"%t{n}")
            yield add(f"%s{n}", f"%s{n + 1}" if n + 1 < steps else "%x", f"%e{n}")
        yield f"return %t{steps}, %s0 : {VECTOR}, f32"

    return function(body(), results=f"{VECTOR}, f32")


def hindered_reads(steps: int) -> Lines:
    """Likewise, but each read needs the last version, by a long way round."""

    def body() -> Lines:
        for n in range(steps):
            yield insert(f"%t{n + 1}", "%x", f"%t{n}")
        yield extract("%e0", f"%t{steps}")
        for n in range(steps):
            yield f"%bits{n} = arith.fptoui %e{n} : f32 to i6"
            yield f"%at{n} = arith.index_castui %bits{n} : i6 to index"
            yield f"%e{n + 1} = tensor.extract %t{n}[%at{n}] : {VECTOR}"
        yield f"return %e{steps} : f32"

    return function(body(), results="f32")


def reordered_calls(steps: int) -> Lines:
    """Each function of a chain has a read to move ahead of its call."""
    for n in range(steps):
        call = f"%new = call @f{n + 1}(%t, %i, %x, %c) : {ARGUMENT_TYPES} -> {VECTOR}"
        body = [
            f"%t = arith.mulf %t0, %t0 : {VECTOR}",
            call if n + 1 < steps else insert("%new", "%x", "%t"),
            insert("%newer", "%x", "%t"),
            extract("%old", "%t"),
            extract("%e", "%newer"),
            add("%s", "%old", "%e"),
            insert("%r", "%s", "%new"),
            f"return %r : {VECTOR}",
        ]
        yield from function(body, name=f"private @f{n}" if n else "@main")
