"""`ml_program` globals, which keep their contents from one run to the next."""

from ..checksums import checksum
from ..program import Global
from ..rules import add_effect, add_statements, statement, updated
from ..scalars import MAX_TRIPS, binary, condition, mixed, trip_count
from ..tensors import splat, tensor_of
from ..values import I32, Index, Tensor, high
from .scf import for_op


def any_global(b):
    if not b.globals or (len(b.globals) < 3 and b.chance(0.2)):
        shape = tuple(max(1, high(dim)) for dim in b.pick(b.palette))
        b.globals.append(Global(b.name("g"), Tensor(shape), b.numbers(shape), not b.chance(0.15)))
    return b.pick(b.globals)


def load(b, variable):
    name = "global_load" if variable.mutable else "global_load_const"
    text = f"ml_program.{name} @{variable.name} : {variable.type}"
    return b.op(text, variable.type, lambda f: f.globals[variable])


def store(b, variable, tensor):
    text = f"ml_program.global_store @{variable.name} = {tensor.typed}"
    b.effect(text, lambda f: f.globals.update({variable: f[tensor]}))
    b.scope.function.has_effects = True


@statement("globals")
def load_global(b):
    return load(b, any_global(b))


@statement("globals", weight=3)
def store_global(b):
    variable = any_global(b)
    if b.scope.parallel or not variable.mutable:
        return None
    old = load(b, variable)
    new = tensor_of(b, old.shape, exact=True) if b.chance(0.4) else updated(b, old)
    add_statements(b, most=1, probability=0.3)
    add_effect(b, 0.3)
    store(b, variable, new)
    return [old] * b.chance(0.5) + [new] * b.chance(0.3)


def _once(b, act):
    act()


def _in_branch(b, act):
    which = condition(b)
    with b.region() as then:
        act()
    b.effect(f"scf.if {which} {then}", lambda f: then(f) if f[which] else None)


@statement("globals", weight=4, nests=True)
def update_global(b):
    """An update that could be in place, or would be but for one thing."""
    variable = any_global(b)
    if b.scope.parallel or not variable.mutable:
        return None
    seen = []

    def step(old):
        new = updated(b, old) if b.chance(0.7) else binary(b, "addi", old, splat(b, old.shape))
        if b.chance(0.15):
            seen.append(checksum(b, load(b, variable)))
        add_effect(b, 0.15)
        return new

    def commit(new):
        b.pick((_once, _once, _once, _in_branch))(b, lambda: store(b, variable, new))

    old = load(b, variable)
    if b.chance(0.4):
        trips, stores_inside = trip_count(b), b.chance(0.5)
        with b.region([Index(0, MAX_TRIPS - 1), old.type, I32]) as body:
            _, carried, total = body.arguments
            seen += [checksum(b, load(b, variable))] if b.chance(0.15) else []
            new = step(carried)
            if stores_inside:
                commit(new)
            b.terminate("scf.yield", [new, mixed(b, [total, *seen])])
        inits = [old, b.constant(1, I32)]
        new, *seen = for_op(b, trips, inits, body, [old.type, I32])
    else:
        new = step(old)
    if not b.chance(0.1):
        commit(new)
    later = [updated(b, new)] if b.chance(0.2) else []
    return [*seen, *later, *[old] * b.chance(0.15), checksum(b, load(b, variable))]
