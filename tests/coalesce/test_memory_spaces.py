"""What the program computes in a memory space of its choice stays there, at the cost of a copy."""

import pytest

from tests.support import Compiled, allocations, bufferized, copies

WRITES = {
    "add": "%near = linalg.add ins(%a, %a : !T, !T) outs(%e : !T) -> !T",
    "copy": "%near = linalg.copy ins(%a : !T) outs(%e : !T) -> !T",
    "fill": """%f = linalg.fill ins(%x : i32) outs(%e : !T) -> !T
        %near = linalg.add ins(%f, %a : !T, !T) outs(%f : !T) -> !T""",
}
ENDS = {
    "returned": ("!T", "return %near : !T"),
    "inserted": (
        "tensor<8xi32>",
        """%r = tensor.insert_slice %near into %whole[2] [4] [1] : !T into tensor<8xi32>
        return %r : tensor<8xi32>""",
    ),
}


def program(write, result, end):
    return f"""func.func @main(%a: !T, %whole: tensor<8xi32>, %x: i32) -> {result} {{
        %e = bufferization.alloc_tensor() {{memory_space = 1}} : !T
        {write}
        {end}
    }}"""


def written_types(text, **options):
    lines = str(bufferized(text, **options)).splitlines()
    return [line.partition("outs(")[2] for line in lines if "outs(" in line]


@pytest.mark.parametrize("donate", [False, True])
@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("write", WRITES)
def test_no_destination_takes_an_op_out_of_its_space(write, end, donate):
    text = program(WRITES[write], *ENDS[end])
    types = written_types(text, donate=donate)
    assert types and all("memref<4xi32, 1>" in each for each in types)


def test_the_result_is_then_copied_to_the_donated_argument():
    text = program(WRITES["fill"], *ENDS["returned"])
    assert "insitu.donated = 0" in str(bufferized(text, donate=True))
    assert Compiled(text, donate=True)([1, 2, 3, 4], [0] * 8, 10) == [11, 12, 13, 14]


def test_an_op_that_leaves_the_space_needs_no_copy():
    end = """%far = tensor.empty() : !T
        %r = linalg.mul ins(%near, %near : !T, !T) outs(%far : !T) -> !T
        return %r : !T"""
    assert copies(program(WRITES["add"], "!T", end)) == 0


def test_an_op_with_no_destination_overwrites_its_input_there():
    end = "%r = arith.muli %near, %near : !T \n return %r : !T"
    assert allocations(program(WRITES["add"], "!T", end), donate=True) == 1
