"""Results of calls that point into other buffers, and so must keep those alive."""

from benchmarks.shapes.text import LENGTH, VECTOR, Lines, function, insert, listed

PAIR = f"{VECTOR}, {VECTOR}"


def _fresh(result: str) -> str:
    return f"{result} = arith.addf %t0, %t0 : {VECTOR}"


def _call(results: str, first: str, second: str) -> str:
    return f"{results} = func.call @order(%c, {first}, {second}) : (i1, {PAIR}) -> ({PAIR})"


def _order(*first: str) -> Lines:
    body = [
        *(first or [f"%x = arith.select %c, %a, %b : {VECTOR}"]),
        f"%y = arith.select %c, %b, %a : {VECTOR}",
        f"return %x, %y : {PAIR}",
    ]
    return function(body, f"%c: i1, %a: {VECTOR}, %b: {VECTOR}", PAIR, "private @order")


def _swaps(steps: int) -> Lines:
    calls = [_call(f"%a{n + 1}, %b{n + 1}", f"%a{n}", f"%b{n}") for n in range(steps)]
    end = [insert("%r", "%x", f"%a{steps}"), f"return %r : {VECTOR}"]
    return function([_fresh("%a0"), _fresh("%b0"), *calls, *end])


def sort_network(steps: int) -> Lines:
    """Each call may swap two tensors."""
    yield from _swaps(steps)
    yield from _order()


def swaps_or_allocates(steps: int) -> Lines:
    """Each call may also hand back a new buffer, so a flag tells who owns it."""
    yield from _swaps(steps)
    yield from _order(
        f"%new = arith.addf %a, %b : {VECTOR}", f"%x = arith.select %c, %new, %b : {VECTOR}"
    )


def tournament(steps: int) -> Lines:
    """Each call brings in one more tensor that the winner may be."""
    body = [_fresh("%a0")]
    for n in range(steps):
        body += [_fresh(f"%new{n}"), _call(f"%a{n + 1}, %b{n + 1}", f"%a{n}", f"%new{n}")]
    yield from function([*body, f"return %a{steps} : {VECTOR}"])
    yield from _order()


def many_results(steps: int) -> Lines:
    """One call gives many slices of one new tensor."""
    whole, types = f"tensor<{LENGTH * steps}xf32>", listed(VECTOR, steps)
    sums = [f"%t{n + 1} = arith.addf %t{n}, %r#{n} : {VECTOR}" for n in range(steps)]
    call = f"%r:{steps} = func.call @split(%x) : (f32) -> ({types})"
    yield from function([call, *sums, f"return %t{steps} : {VECTOR}"])
    slices = [
        f"%e{n} = tensor.extract_slice %u[{LENGTH * n}] [{LENGTH}] [1] : {whole} to {VECTOR}"
        for n in range(steps)
    ]
    body = [f"%u = tensor.splat %x : {whole}", *slices, f"return {listed('%e{}', steps)} : {types}"]
    yield from function(body, "%x: f32", types, "private @split")
