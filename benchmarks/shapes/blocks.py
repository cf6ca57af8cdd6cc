"""Unstructured control flow: long graphs of `cf` blocks."""

from benchmarks.shapes.text import VECTOR, Lines, extract, function, insert, listed


def diamonds(count: int) -> Lines:
    """Takes %t0 to %t{count} through diamonds that update it on one side."""
    for n in range(count):
        yield f"cf.cond_br %c, ^update{n}, ^keep{n}"
        yield f"^update{n}:"
        yield insert(f"%u{n}", "%x", f"%t{n}")
        yield f"cf.br ^join{n}(%u{n} : {VECTOR})"
        yield f"^keep{n}:"
        yield f"cf.br ^join{n}(%t{n} : {VECTOR})"
        yield f"^join{n}(%t{n + 1}: {VECTOR}):"


def cf_diamonds(steps: int) -> Lines:
    """Diamonds in sequence."""

    def body() -> Lines:
        yield from diamonds(steps)
        yield f"return %t{steps} : {VECTOR}"

    return function(body())


def cf_loops(steps: int) -> Lines:
    """Loops in sequence, each of which updates the tensor until an element is large enough."""

    def body() -> Lines:
        for n in range(steps):
            yield f"cf.br ^head{n}(%t{n} : {VECTOR})"
            yield f"^head{n}(%t{n + 1}: {VECTOR}):"
            yield extract(f"%e{n}", f"%t{n + 1}")
            yield f"%less{n} = arith.cmpf olt, %e{n}, %x : f32"
            yield f"cf.cond_br %less{n}, ^body{n}, ^exit{n}"
            yield f"^body{n}:"
            yield insert(f"%u{n}", "%x", f"%t{n + 1}")
            yield f"cf.br ^head{n}(%u{n} : {VECTOR})"
            yield f"^exit{n}:"
        yield f"return %t{steps} : {VECTOR}"

    return function(body())


def switch_loop(steps: int) -> Lines:
    """An interpreter: each case of one `cf.switch` updates the state and goes round again."""

    def body() -> Lines:
        yield from ("%zero = arith.constant 0 : i32", "%one = arith.constant 1 : i32")
        yield f"cf.br ^head(%t0, %zero : {VECTOR}, i32)"
        yield f"^head(%state: {VECTOR}, %at: i32):"
        yield "%next = arith.addi %at, %one : i32"
        yield f"cf.switch %at : i32, [default: ^exit, {listed('{0}: ^case{0}', steps)}]"
        for n in range(steps):
            yield f"^case{n}:"
            yield insert(f"%u{n}", "%x", "%state")
            yield f"cf.br ^head(%u{n}, %next : {VECTOR}, i32)"
        yield from ("^exit:", f"return %state : {VECTOR}")

    return function(body())
