"""Following memrefs takes nearly linear work. Work is a count of calls."""

import pytest

from insitu.read.module import read_program
from insitu.support.options import Options
from tests.read.test_input_memrefs import function
from tests.support import Compiled, parse, work_of


def allocations_across_blocks(count):
    """Each is made in a block of its own, and all are live up to the last."""
    made = "".join(
        f"cf.br ^make{n}\n^make{n}:\n%m{n} = memref.alloc() : !M\n%brief{n} = memref.alloc() : !M\n"
        f"cf.cond_br %c, ^make{n}_, ^on{n}\n^make{n}_:\ncf.br ^on{n}\n^on{n}:\n"
        for n in range(count)
    )
    stores = "".join(f"memref.store %nine, %m{n}[%c0] : !M\n" for n in range(count))
    end = "%r = memref.load %m0[%c0] : !M\nreturn %r : i32"
    return function("@main(%c: i1) -> i32", made + stores + end)


def allocations_of_one_call(count):
    types, names = ", ".join(["!M"] * count), ", ".join(f"%m{n}" for n in range(count))
    made = "".join(f"%m{n} = memref.alloc() : !M\n" for n in range(count))
    callee = function(f"private @make() -> ({types})", f"{made}return {names} : {types}")
    call = f"%r:{count} = call @make() : () -> ({types})\nreturn %nine : i32"
    return callee + function("@main(%c: i1) -> i32", call)


def materializations_after_one_call(count):
    types, names = ", ".join(["!T"] * count), ", ".join(f"%t{n}" for n in range(count))
    arguments = ", ".join(f"%t{n}: !T" for n in range(count))
    callee = function(f"private @same({arguments}) -> ({types})", f"return {names} : {types}")
    body = "%s = tensor.splat %nine : !T\n"
    for n in range(count):
        body += f"%m{n} = memref.alloca() : !M\n%t{n} = TO_TENSOR %m{n} restrict writable AS_T\n"
    body += f"%r:{count} = call @same({names}) : ({types}) -> ({types})\n"
    body += "".join(f"%u{n} = MATERIALIZE %s in %r#{n} IN_T\n" for n in range(count))
    body += "%x = memref.load %m1[%c0] : !M\nreturn %x : i32"
    return callee + function("@main(%c: i1) -> i32", body)


@pytest.mark.parametrize(
    "program", [allocations_across_blocks, allocations_of_one_call, materializations_after_one_call]
)
def test_many_memrefs_take_nearly_linear_work_to_follow(program):
    def calls(count):
        module = parse(program(count))
        with module.context, module.operation.location:
            return work_of(read_program, module.operation, Options())

    assert Compiled(program(5))(True) == 9
    assert calls(400) < 14 * calls(40)
