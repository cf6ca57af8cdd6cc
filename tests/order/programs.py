"""Pieces of programs that another order helps, and ways to look at what became of them."""

import numpy as np

import insitu
from insitu.explain.stats import measure
from tests.support import Compiled, parse

BIG = "tensor<256xi32>"  # 1 KiB
PARAMETERS = f"%a: {BIG}, %x: i32, %i: index, %p: i1"
INPUTS = (np.arange(256, dtype=np.int32), 7, 3, True)


def function(body, results="i32", name="@main", parameters=PARAMETERS):
    return f"func.func {name}({parameters}) -> ({results}) {{\n{body}\n}}\n"


def late_read(between="", tag="", type_=BIG):
    """`%old` is read after `%new` would overwrite it. `%s` needs both."""
    return f"""%t{tag} = arith.addi %a, %a : {type_}
        %new{tag} = tensor.insert %x into %t{tag}[%i] : {type_}
        {between}
        %old{tag} = tensor.extract %t{tag}[%i] : {type_}
        %y{tag} = tensor.extract %new{tag}[%i] : {type_}
        %s{tag} = arith.subi %old{tag}, %y{tag} : i32"""


def all_live(count, between="", tag="", type_=BIG):
    """Every tensor is made before the first is read. `%s` needs them all."""
    names = [f"{tag}_{n}" for n in range(count)]
    sums = ["%x", *(f"%s{name}" for name in names[:-1]), f"%s{tag}"]
    made = (f"%t{name} = arith.muli %a, %a : {type_}" for name in names)
    read = (
        f"%e{name} = tensor.extract %t{name}[%i] : {type_}\n{new} = arith.addi {old}, %e{name} : i32"
        for name, old, new in zip(names, sums, sums[1:], strict=False)
    )
    return "\n".join([*made, between, *read])


def planned(text, **options):
    return insitu.analyze(parse(text), **{"verify": True, **options})


def cost(text, **options):
    """The copies and the peak."""
    total = measure(planned(text, **options)).total
    return len(total.copies), total.peak


def reordered(text, **options):
    """The names of the functions in which ops move."""
    functions = planned(text, **options).functions
    return [function.name for function, each in functions.items() if each.edits.reorders]


def assert_same_results(text, inputs=INPUTS, **options):
    moved, written = Compiled(text, **options), Compiled(text, private_copies=True)
    expected = written(*inputs)
    assert moved(*(np.copy(x) if isinstance(x, np.ndarray) else x for x in inputs)) == expected
    assert moved.printed == written.printed
