"""`ml_program` globals, which keep their contents from one run to the next."""

from ..program import Global
from ..rules import add_effect, add_statements, statement, updated
from ..tensors import tensor_of
from ..values import Tensor, high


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
