"""Many of one thing in a single function or module: globals, exits, results, memrefs, sizes."""

from benchmarks.shapes.blocks import diamonds
from benchmarks.shapes.text import LENGTH, VECTOR, Lines, add, extract, function, insert, listed

MEMORY = f"memref<{LENGTH}xf32>"
DYNAMIC = "tensor<?xf32>"
_BOUNDS = ("%c0 = arith.constant 0 : index", "%c1 = arith.constant 1 : index")


def _splats(count: int, name: str = "%b") -> Lines:
    return (f"{name}{n} = tensor.splat %x : {VECTOR}" for n in range(count))


def _sum(count: int, name: str = "%b") -> Lines:
    """Returns the sum of one element of each tensor."""
    for n in range(count):
        yield extract(f"%e{n}", f"{name}{n}")
        yield add(f"%s{n + 1}", f"%s{n}" if n else "%x", f"%e{n}")
    yield f"return %s{count} : f32"


def _exits(count: int) -> Lines:
    for n in range(count):
        yield f"cf.cond_br %c, ^exit{n}, ^next{n}"
        yield from (f"^exit{n}:", "return %x : f32", f"^next{n}:")


def _globals(count: int) -> Lines:
    for n in range(count):
        yield f"ml_program.global private mutable @w{n}(dense<1.0> : {VECTOR}) : {VECTOR}"


def _multiply(result: str, left: str, right: str, type_: str = VECTOR) -> str:
    return f"{result} = arith.mulf {left}, {right} : {type_}"


def globals_and_calls(steps: int) -> Lines:
    """Each layer loads a weight from a global, and passes it to a call."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%w{n} = ml_program.global_load @w{n} : {VECTOR}"
            yield f"%t{n + 1} = func.call @layer(%t{n}, %w{n}) : ({VECTOR}, {VECTOR}) -> {VECTOR}"
        yield f"return %t{steps} : {VECTOR}"

    yield from _globals(steps)
    yield from function(body())
    layer = [_multiply("%r", "%t", "%w"), f"return %r : {VECTOR}"]
    yield from function(layer, f"%t: {VECTOR}, %w: {VECTOR}", name="private @layer")


def updated_globals(steps: int) -> Lines:
    """Each layer updates a global of its own, as a cache."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%w{n} = ml_program.global_load @w{n} : {VECTOR}"
            yield insert(f"%u{n}", "%x", f"%w{n}")
            yield f"ml_program.global_store @w{n} = %u{n} : {VECTOR}"
            yield _multiply(f"%t{n + 1}", f"%t{n}", f"%u{n}")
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


def rotating_recursion(steps: int) -> Lines:
    """A function passes each argument to the next slot, so one write reaches every slot in turn."""
    rotated = ", ".join(f"%b{(n + 1) % steps}" for n in range(steps))
    type_ = f"({listed(VECTOR, steps)}, index, f32, i1) -> {VECTOR}"
    call = f"%r = func.call @turn({listed('%b{}', steps)}, %i, %x, %c) : {type_}"
    yield from function([*_splats(steps), call, f"return %r : {VECTOR}"])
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


def rotating_memref_recursion(steps: int) -> Lines:
    """Likewise with memrefs, of which it stores to the first."""
    type_ = f"({listed(MEMORY, steps)}, index, f32) -> ()"
    allocations = [f"%m{n} = memref.alloc() : {MEMORY}" for n in range(steps)]
    call = f"func.call @turn({listed('%m{}', steps)}, %i, %x) : {type_}"
    yield from function([*allocations, call, "return %x : f32"], results="f32")
    rotated = ", ".join(f"%m{(n + 1) % steps}" for n in range(steps))
    store = f"memref.store %x, %m0[%i] : {MEMORY}"
    body = [store, f"func.call @turn({rotated}, %i, %x) : {type_}", "return"]
    parameters = f"{listed('%m{}: ' + MEMORY, steps)}, %i: index, %x: f32"
    yield from function(body, parameters, "", "private @turn")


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


def many_exits(steps: int) -> Lines:
    """Many buffers are live at each of many early returns."""

    def body() -> Lines:
        yield from _splats(steps)
        yield from _exits(steps)
        yield from _sum(steps)

    return function(body(), results="f32")


def branches_and_exits(steps: int) -> Lines:
    """Likewise, where each buffer is the result of a branch that allocates on one side."""

    def body() -> Lines:
        yield "%is_old = arith.cmpf ogt, %x, %x : f32"
        for n in range(steps):
            yield from (
                f"%b{n} = scf.if %is_old -> {VECTOR} {{",
                f"scf.yield %t0 : {VECTOR}",
                "} else {",
            )
            yield from (f"%new = tensor.splat %x : {VECTOR}", f"scf.yield %new : {VECTOR}", "}")
        yield from _exits(steps)
        yield from _sum(steps)

    return function(body(), results="f32")


def growing_exits(steps: int) -> Lines:
    """Each step makes one more buffer, and may then leave for a common end."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%b{n} = tensor.splat %x : {VECTOR}"
            yield from (f"cf.cond_br %c, ^exit, ^next{n}", f"^next{n}:")
        yield from _sum(steps)
        yield from ("^exit:", "return %x : f32")

    return function(body(), results="f32")


def arguments_across_cf(steps: int) -> Lines:
    """Block arguments with buffers of their own are all live across a long graph."""

    def body() -> Lines:
        yield "cf.cond_br %c, ^left, ^right"
        for side in ("left", "right"):
            yield f"^{side}:"
            yield from _splats(steps, f"%{side}")
            yield f"cf.br ^join({listed('%' + side + '{}', steps)} : {listed(VECTOR, steps)})"
        yield f"^join({listed('%b{}: ' + VECTOR, steps)}):"
        yield from diamonds(steps)
        yield from _sum(steps)

    return function(body(), results="f32")


def live_selects(steps: int) -> Lines:
    """Many selects are live at once, and all may be one buffer."""

    def body() -> Lines:
        yield f"%shared = tensor.splat %x : {VECTOR}"
        for n in range(steps):
            yield f"%own{n} = tensor.splat %x : {VECTOR}"
            yield f"%b{n} = arith.select %c, %shared, %own{n} : {VECTOR}"
        yield from _sum(steps)

    return function(body(), results="f32")


def many_memrefs(steps: int) -> Lines:
    """Each step stores a tensor in an allocation of the input's, and takes it out again."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%m{n} = memref.alloc() : {MEMORY}"
            yield _multiply(f"%p{n}", f"%t{n}", f"%t{n}")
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
            yield _multiply(f"%p{n}", f"%b{n}", f"%b{n}")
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
        yield from _sum(steps)

    yield from function(body(), parameters, "f32", "private @use")


def selected_memrefs(steps: int) -> Lines:
    """Each select brings in one more allocation that the memref may be."""

    def body() -> Lines:
        yield f"%m0 = memref.alloc() : {MEMORY}"
        for n in range(steps):
            yield f"%new{n} = memref.alloc() : {MEMORY}"
            yield f"%m{n + 1} = arith.select %c, %m{n}, %new{n} : {MEMORY}"
            yield f"memref.store %x, %m{n + 1}[%i] : {MEMORY}"
        yield f"%b0 = bufferization.to_tensor %m{steps} restrict : {MEMORY} to {VECTOR}"
        yield from _sum(1)

    return function(body(), results="f32")


def lent_buffers(steps: int) -> Lines:
    """Each tensor of a chain is passed as a memref to a function with no body."""

    def body() -> Lines:
        for n in range(steps):
            yield _multiply(f"%t{n + 1}", f"%t{n}", f"%t{n}")
            yield f"%m{n} = bufferization.to_buffer %t{n + 1} read_only : {VECTOR} to {MEMORY}"
            yield f"func.call @look(%m{n}) : ({MEMORY}) -> ()"
        yield f"return %t{steps} : {VECTOR}"

    yield from function(body())
    yield from function(["return"], f"%m: {MEMORY}", "", "private @look")


def memrefs_and_exits(steps: int) -> Lines:
    """Many allocations that the input never frees are live at each of many early returns."""

    def body() -> Lines:
        yield from (f"%m{n} = memref.alloc() : {MEMORY}" for n in range(steps))
        yield from _exits(steps)
        yield from (f"memref.store %x, %m{n}[%i] : {MEMORY}" for n in range(steps))
        yield "return %x : f32"

    return function(body(), results="f32")


def many_outputs(steps: int) -> Lines:
    """Each of many results needs a temporary, which an out param could hold."""

    def body() -> Lines:
        for n in range(steps):
            yield _multiply(f"%p{n}", f"%t{n}", "%t0")
            yield _multiply(f"%q{n}", f"%p{n}", "%t0")
            yield _multiply(f"%t{n + 1}", f"%p{n}", f"%q{n}")
        yield f"return {', '.join(f'%t{n + 1}' for n in range(steps))} : {listed(VECTOR, steps)}"

    return function(body(), results=listed(VECTOR, steps))


def forwarded_results(steps: int) -> Lines:
    """One call takes many tensors and gives as many, which are all returned."""
    types, names = listed(VECTOR, steps), listed("%b{}", steps)
    call = f"%r:{steps} = func.call @each({names}) : ({types}) -> ({types})"
    body = [*_splats(steps), call, f"return {listed('%r#{}', steps)} : {types}"]
    yield from function(body, results=types)
    body = [_multiply(f"%p{n}", f"%b{n}", f"%b{(n + 1) % steps}") for n in range(steps)]
    body.append(f"return {listed('%p{}', steps)} : {types}")
    yield from function(body, listed("%b{}: " + VECTOR, steps), types, "private @each")


def many_spaces(steps: int) -> Lines:
    """Each buffer lies in a memory space of its own."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%a{n} = bufferization.alloc_tensor() {{memory_space = {n + 1} : i64}} : {VECTOR}"
            yield insert(f"%b{n}", "%x", f"%a{n}")
        yield from _sum(steps)

    return function(body(), results="f32")


def many_sizes(steps: int) -> Lines:
    """Buffers that are all live at once each take their size from another argument."""

    def body() -> Lines:
        yield from (_multiply(f"%b{n}", f"%a{n}", f"%a{n}", DYNAMIC) for n in range(steps))
        for n in range(steps):
            yield f"%e{n} = tensor.extract %b{n}[%i] : {DYNAMIC}"
            yield add(f"%s{n + 1}", f"%s{n}" if n else "%x", f"%e{n}")
        yield f"return %s{steps} : f32"

    return function(body(), f"{listed('%a{}: ' + DYNAMIC, steps)}, %i: index, %x: f32", "f32")


def growing_sizes(steps: int) -> Lines:
    """Each tensor is longer than the last by the size of another argument."""

    def body() -> Lines:
        for n in range(steps):
            yield f"%j{n} = tensor.concat dim(0) %t{n}, %a{n} : ({DYNAMIC}, {DYNAMIC}) -> {DYNAMIC}"
            yield _multiply(f"%t{n + 1}", f"%j{n}", f"%j{n}", DYNAMIC)
        yield f"return %t{steps} : {DYNAMIC}"

    return function(body(), f"%t0: {DYNAMIC}, {listed('%a{}: ' + DYNAMIC, steps)}", DYNAMIC)


def dynamic_callees(steps: int) -> Lines:
    """Each function of a chain keeps a temporary of dynamic size over its call."""
    for n in range(steps):
        body = [
            _multiply("%p", "%t", "%t", DYNAMIC),
            f"%deeper = func.call @f{n + 1}(%p) : ({DYNAMIC}) -> {DYNAMIC}",
            _multiply("%r", "%p", "%deeper", DYNAMIC),
            f"return %r : {DYNAMIC}",
        ]
        yield from function(body, f"%t: {DYNAMIC}", DYNAMIC, f"private @f{n}" if n else "@main")
    last = [_multiply("%r", "%t", "%t", DYNAMIC), f"return %r : {DYNAMIC}"]
    yield from function(last, f"%t: {DYNAMIC}", DYNAMIC, f"private @f{steps}")


def call_lattice(steps: int) -> Lines:
    """Each function calls the next two, so the paths through the call graph double at each."""
    for n in range(steps):
        body = [
            f"%a = func.call @f{min(n + 1, steps)}(%t) : ({VECTOR}) -> {VECTOR}",
            f"%b = func.call @f{min(n + 2, steps)}(%t) : ({VECTOR}) -> {VECTOR}",
            _multiply("%r", "%a", "%b"),
            f"return %r : {VECTOR}",
        ]
        yield from function(body, f"%t: {VECTOR}", name=f"private @f{n}" if n else "@main")
    last = [_multiply("%r", "%t", "%t"), f"return %r : {VECTOR}"]
    yield from function(last, f"%t: {VECTOR}", name=f"private @f{steps}")


def _loop_with_temporary(n: int) -> Lines:
    yield f"%t{n + 1} = scf.for %k = %c0 to %i step %c1 iter_args(%old = %t{n}) -> ({VECTOR}) {{"
    yield from (_multiply("%new", "%old", "%old"), extract("%e", "%old"))
    yield from (insert("%u", "%e", "%new"), f"scf.yield %u : {VECTOR}", "}")


def loops_with_slots(steps: int) -> Lines:
    """Loops in sequence, each of which alternates between two buffers."""
    loops = (line for n in range(steps) for line in _loop_with_temporary(n))
    return function([*_BOUNDS, *loops, f"return %t{steps} : {VECTOR}"])


def slots_in_one_loop(steps: int) -> Lines:
    """One loop has many temporaries, which are all live at once."""

    def body() -> Lines:
        yield from _BOUNDS
        yield "%r = scf.for %k = %c0 to %i step %c1 iter_args(%old = %x) -> (f32) {"
        yield from _splats(steps)
        yield from (line.replace("return", "scf.yield") for line in _sum(steps))
        yield from ("}", "return %r : f32")

    return function(body(), results="f32")
