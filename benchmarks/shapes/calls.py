"""Call graphs: deep, wide and recursive. Callers come first, against the order of analysis."""

from benchmarks.shapes.text import (
    ARGUMENT_TYPES,
    VECTOR,
    Lines,
    function,
    insert,
    listed,
    multiply,
    splats,
)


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


def rotating_recursion(steps: int) -> Lines:
    """A function passes each argument to the next slot, so one write reaches every slot in turn."""
    rotated = ", ".join(f"%b{(n + 1) % steps}" for n in range(steps))
    type_ = f"({listed(VECTOR, steps)}, index, f32, i1) -> {VECTOR}"
    call = f"%r = func.call @turn({listed('%b{}', steps)}, %i, %x, %c) : {type_}"
    yield from function([*splats(steps), call, f"return %r : {VECTOR}"])
    body = [
        f"%r = scf.if %c -> {VECTOR} {{",
        insert("%u", "%x", "%b0"),
        f"scf.yield %u : {VECTOR}",
        "} else {",
        "%true = arith.constant true",
        f"%v = func.call @turn({rotated}, %i, %x, %true) : {type_}",
        f"scf.yield %v : {VECTOR}",
        "}",
        f"return %r : {VECTOR}",
    ]
    parameters = f"{listed('%b{}: ' + VECTOR, steps)}, %i: index, %x: f32, %c: i1"
    yield from function(body, parameters, name="private @turn")


def forwarded_results(steps: int) -> Lines:
    """One call takes many tensors and gives as many, which are all returned."""
    types, names = listed(VECTOR, steps), listed("%b{}", steps)
    call = f"%r:{steps} = func.call @each({names}) : ({types}) -> ({types})"
    body = [*splats(steps), call, f"return {listed('%r#{}', steps)} : {types}"]
    yield from function(body, results=types)
    body = [multiply(f"%p{n}", f"%b{n}", f"%b{(n + 1) % steps}") for n in range(steps)]
    body.append(f"return {listed('%p{}', steps)} : {types}")
    yield from function(body, listed("%b{}: " + VECTOR, steps), types, "private @each")


def call_lattice(steps: int) -> Lines:
    """Each function calls the next two, so the paths through the call graph double at each."""
    for n in range(steps):
        body = [
            f"%a = func.call @f{min(n + 1, steps)}(%t) : ({VECTOR}) -> {VECTOR}",
            f"%b = func.call @f{min(n + 2, steps)}(%t) : ({VECTOR}) -> {VECTOR}",
            multiply("%r", "%a", "%b"),
            f"return %r : {VECTOR}",
        ]
        yield from function(body, f"%t: {VECTOR}", name=f"private @f{n}" if n else "@main")
    last = [multiply("%r", "%t", "%t"), f"return %r : {VECTOR}"]
    yield from function(last, f"%t: {VECTOR}", name=f"private @f{steps}")
