"""Straight-line chains, in which each step depends on the one before."""

from benchmarks.shapes.text import (
    DYNAMIC,
    LENGTH,
    VECTOR,
    Lines,
    accumulate,
    add,
    extract,
    function,
    insert,
)

_TWO_TENSORS = f"%a0: {VECTOR}, %b0: {VECTOR}, %i: index, %x: f32, %c: i1"


def element_chain(steps: int) -> Lines:
    """Extract, add, insert: every update is in place."""

    def body() -> Lines:
        for n in range(steps):
            yield extract(f"%e{n}", f"%t{n}")
            yield add(f"%s{n}", f"%e{n}", "%x")
            yield insert(f"%t{n + 1}", f"%s{n}", f"%t{n}")
        yield f"return %t{steps} : {VECTOR}"

    return function(body())


def copy_chain(steps: int) -> Lines:
    """Two updates a step. The old contents are read after the first, so it must copy."""

    def body() -> Lines:
        for n in range(steps):
            yield insert(f"%u{n}", "%x", f"%t{n}")
            yield extract(f"%old{n}", f"%t{n}")
            yield insert(f"%t{n + 1}", f"%old{n}", f"%u{n}")
        yield f"return %t{steps} : {VECTOR}"

    return function(body())


def view_chain(steps: int) -> Lines:
    """Views of views, each one read, and a write through the last."""
    matrix = f"tensor<2x{LENGTH // 2}xf32>"

    def body() -> Lines:
        for n in range(steps):
            yield f"%m{n} = tensor.expand_shape %t{n} [[0, 1]] output_shape [2, {LENGTH // 2}] : {VECTOR} into {matrix}"
            yield f"%v{n} = tensor.collapse_shape %m{n} [[0, 1]] : {matrix} into {VECTOR}"
            yield f"%d{n} = tensor.cast %v{n} : {VECTOR} to {DYNAMIC}"
            yield f"%t{n + 1} = tensor.extract_slice %d{n}[0] [{LENGTH}] [1] : {DYNAMIC} to {VECTOR}"
            yield extract(f"%e{n}", f"%t{n + 1}")
            yield accumulate(n)
        yield insert("%result", f"%s{steps}", f"%t{steps}")
        yield f"return %result : {VECTOR}"

    return function(body())


def select_chain(steps: int) -> Lines:
    """Each select may pass on a new tensor, so the last may alias any of them."""

    def body() -> Lines:
        for n in range(steps):
            yield extract(f"%e{n}", f"%t{n}")
            yield f"%new{n} = tensor.splat %e{n} : {VECTOR}"
            yield f"%t{n + 1} = arith.select %c, %t{n}, %new{n} : {VECTOR}"
        yield insert("%result", "%x", f"%t{steps}")
        yield f"return %result : {VECTOR}"

    return function(body())


def crossed_chains(steps: int) -> Lines:
    """Two chains of updates, and at each step a select of both that is read after an update."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%either{n} = arith.select %c, %a{n}, %b{n} : {VECTOR}"
            yield insert(f"%a{n + 1}", "%x", f"%a{n}")
            yield extract(f"%old{n}", f"%either{n}")
            yield insert(f"%b{n + 1}", f"%old{n}", f"%b{n}")
        yield f"return %a{steps}, %b{steps} : {VECTOR}, {VECTOR}"

    return function(body(), _TWO_TENSORS, f"{VECTOR}, {VECTOR}")


def failed_merges(steps: int) -> Lines:
    """Many selects offer to merge two large classes, which one live range alone keeps apart.

    The selects come first, so a bottom-up analysis has built both classes when it meets them.
    """

    def body() -> Lines:
        for n in range(steps):
            yield f"%either{n} = arith.select %c, %a0, %b0 : {VECTOR}"
            yield extract(f"%e{n}", f"%either{n}")
        yield from (insert(f"%a{n + 1}", f"%e{n}", f"%a{n}") for n in range(steps))
        yield extract("%last", f"%a{steps}")
        yield from (insert(f"%b{n + 1}", "%last", f"%b{n}") for n in range(steps))
        yield f"return %b{steps} : {VECTOR}"

    return function(body(), _TWO_TENSORS)
