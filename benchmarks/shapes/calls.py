"""Call graphs: deep, wide and recursive. Callers come first, against the order of analysis."""

from benchmarks.shapes.text import ARGUMENT_TYPES, VECTOR, Lines, function, insert


def _call(result: str, callee: int, tensor: str) -> str:
    return f"{result} = func.call @f{callee}({tensor}, %i, %x, %c) : {ARGUMENT_TYPES} -> {VECTOR}"


def _return(tensor: str) -> str:
    return f"return {tensor} : {VECTOR}"


def _private(number: int, *body: str) -> Lines:
    return function(body, name=f"private @f{number}")


def call_chain(steps: int) -> Lines:
    """Each function calls the next, and every third also updates the tensor."""
    yield from function([_call("%r", 0, "%t0"), _return("%r")])
    for n in range(steps):
        if n % 3:
            yield from _private(n, _call("%r", n + 1, "%t0"), _return("%r"))
        else:
            yield from _private(
                n, insert("%u", "%x", "%t0"), _call("%r", n + 1, "%u"), _return("%r")
            )
    yield from _private(steps, insert("%u", "%x", "%t0"), _return("%u"))


def wide_calls(steps: int) -> Lines:
    """One function calls each of the others once."""
    calls = [_call(f"%t{n + 1}", n, f"%t{n}") for n in range(steps)]
    yield from function([*calls, _return(f"%t{steps}")])
    for n in range(steps):
        yield from _private(n, insert("%u", "%x", "%t0"), _return("%u"))


def recursive_group(steps: int) -> Lines:
    """A ring of functions. Only one writes, and that fact must travel round the whole ring."""
    yield from function([_call("%r", 0, "%t0"), _return("%r")])
    for n in range(steps):
        writes = n == steps // 2
        yield from _private(
            n,
            *([insert("%u", "%x", "%t0")] if writes else []),
            f"%r = scf.if %c -> ({VECTOR}) {{",
            _call("%deeper", (n + 1) % steps, "%u" if writes else "%t0"),
            f"scf.yield %deeper : {VECTOR}",
            "} else {",
            f"scf.yield %t0 : {VECTOR}",
            "}",
            _return("%r"),
        )
