"""Tensors among the input's own memrefs, whose aliases have to be followed."""

from benchmarks.shapes.text import MEMORY, VECTOR, Lines, function, listed, multiply, return_sum


def many_memrefs(steps: int) -> Lines:
    """Each step stores a tensor in an allocation of the input's, and takes it out again."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%m{n} = memref.alloc() : {MEMORY}"
            yield multiply(f"%p{n}", f"%t{n}", f"%t{n}")
            yield f"bufferization.materialize_in_destination %p{n} in writable %m{n} : ({VECTOR}, {MEMORY}) -> ()"
            yield f"memref.store %x, %m{n}[%i] : {MEMORY}"
            yield f"%t{n + 1} = bufferization.to_tensor %m{n} restrict : {MEMORY} to {VECTOR}"
        yield f"return %t{steps} : {VECTOR}"

    return function(body())


def one_memref(steps: int) -> Lines:
    """Stores to one memref alternate with tensors that are taken from it and put back."""

    def body() -> Lines:
        for n in range(steps):
            yield f"memref.store %x, %m[%i] : {MEMORY}"
            yield f"%b{n} = bufferization.to_tensor %m restrict writable : {MEMORY} to {VECTOR}"
            yield multiply(f"%p{n}", f"%b{n}", f"%b{n}")
            yield f"bufferization.materialize_in_destination %p{n} in writable %m : ({VECTOR}, {MEMORY}) -> ()"
        yield "return %x : f32"

    return function(body(), f"%m: {MEMORY}, %i: index, %x: f32", "f32")


def memref_arguments(steps: int) -> Lines:
    """A private function takes many memrefs, stores to each and takes a tensor from each."""
    parameters = f"{listed('%m{}: ' + MEMORY, steps)}, %i: index, %x: f32"
    type_ = f"({listed(MEMORY, steps)}, index, f32) -> f32"
    allocations = [f"%m{n} = memref.alloc() : {MEMORY}" for n in range(steps)]
    call = f"%r = func.call @use({listed('%m{}', steps)}, %i, %x) : {type_}"
    yield from function([*allocations, call, "return %r : f32"], results="f32")

    def body() -> Lines:
        for n in range(steps):
            yield f"memref.store %x, %m{n}[%i] : {MEMORY}"
            yield f"%b{n} = bufferization.to_tensor %m{n} restrict : {MEMORY} to {VECTOR}"
        yield from return_sum(steps)

    yield from function(body(), parameters, "f32", "private @use")


def rotating_memref_recursion(steps: int) -> Lines:
    """A function stores to its first memref, and calls itself with each memref in the next slot."""
    type_ = f"({listed(MEMORY, steps)}, index, f32) -> ()"
    allocations = [f"%m{n} = memref.alloc() : {MEMORY}" for n in range(steps)]
    call = f"func.call @turn({listed('%m{}', steps)}, %i, %x) : {type_}"
    yield from function([*allocations, call, "return %x : f32"], results="f32")
    rotated = ", ".join(f"%m{(n + 1) % steps}" for n in range(steps))
    store = f"memref.store %x, %m0[%i] : {MEMORY}"
    body = [store, f"func.call @turn({rotated}, %i, %x) : {type_}", "return"]
    parameters = f"{listed('%m{}: ' + MEMORY, steps)}, %i: index, %x: f32"
    yield from function(body, parameters, "", "private @turn")


def selected_memrefs(steps: int) -> Lines:
    """Each select brings in one more allocation that the memref may be."""

    def body() -> Lines:
        yield f"%m0 = memref.alloc() : {MEMORY}"
        for n in range(steps):
            yield f"%new{n} = memref.alloc() : {MEMORY}"
            yield f"%m{n + 1} = arith.select %c, %m{n}, %new{n} : {MEMORY}"
            yield f"memref.store %x, %m{n + 1}[%i] : {MEMORY}"
        yield f"%b0 = bufferization.to_tensor %m{steps} restrict : {MEMORY} to {VECTOR}"
        yield from return_sum(1)

    return function(body(), results="f32")


def lent_buffers(steps: int) -> Lines:
    """Each tensor of a chain is passed as a memref to a function that does nothing with it."""

    def body() -> Lines:
        for n in range(steps):
            yield multiply(f"%t{n + 1}", f"%t{n}", f"%t{n}")
            yield f"%m{n} = bufferization.to_buffer %t{n + 1} read_only : {VECTOR} to {MEMORY}"
            yield f"func.call @look(%m{n}) : ({MEMORY}) -> ()"
        yield f"return %t{steps} : {VECTOR}"

    yield from function(body())
    yield from function(["return"], f"%m: {MEMORY}", "", "private @look")
