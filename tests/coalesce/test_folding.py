"""Transposes and packs of constants, done at compile time."""

import numpy as np
import pytest
from mlir import ir

import insitu
from insitu.plan import edits
from insitu.program.rearrangements import transposition
from tests.check.corruptions import changed, complaint, edited
from tests.support import CONTEXT, Compiled, bufferized, ops_in, parse

NUMBERS = np.arange(24, dtype=np.int32).reshape(4, 6)
M, TURNED = "tensor<4x6xi32>", "tensor<6x4xi32>"
DENSE = f"%w = arith.constant dense<{NUMBERS.tolist()}> : {M}"
RESOURCE = f"%w = arith.constant dense_resource<w> : {M}"


def blob(data=NUMBERS, name="w"):
    return f'{{-# dialect_resources: {{ builtin: {{ {name}: "0x40000000{data.tobytes().hex()}" }} }} #-}}'


def turn(source="%w", result="%t", old=M, new=TURNED, order=(1, 0)):
    return f"""{result}_e = tensor.empty() : {new}
      {result} = linalg.transpose ins({source} : {old}) outs({result}_e : {new}) permutation = {[*order]}"""


def main(*body, result=f"%t : {TURNED}", name="main"):
    return (
        f"func.func @{name}() -> ({result.split(' : ')[1]}) {{ {' '.join(body)} return {result} }}"
    )


def is_folded(text, **options):
    plan = insitu.analyze(parse(text), verify=True, **options)
    return any(planned.edits.folds for planned in plan.functions.values())


def pack(tiles, packed, more=""):
    return f"""%e = tensor.empty() : {packed}
      %t = linalg.pack %w {more} inner_dims_pos = [1, 0] inner_tiles = {tiles} into %e : {M} -> {packed}"""


CHAINS = {
    "a transpose": (turn(), TURNED, NUMBERS.T),
    "between reshapes": (
        f"""%cube = tensor.expand_shape %w [[0], [1, 2]] output_shape [4, 2, 3] : {M} into tensor<4x2x3xi32>
        {turn("%cube", "%u", "tensor<4x2x3xi32>", "tensor<3x4x2xi32>", (2, 0, 1))}
        %t = tensor.collapse_shape %u [[0, 1], [2]] : tensor<3x4x2xi32> into tensor<12x2xi32>""",
        "tensor<12x2xi32>",
        NUMBERS.reshape(4, 2, 3).transpose(2, 0, 1).reshape(12, 2),
    ),
    "of a slice": (
        f"""%s = tensor.extract_slice %w[1, 1] [2, 3] [2, 2] : {M} to tensor<2x3xi32>
        {turn("%s", "%t", "tensor<2x3xi32>", "tensor<3x2xi32>")}""",
        "tensor<3x2xi32>",
        NUMBERS[1::2, 1::2].T,
    ),
    "there and back": (turn(result="%u") + turn("%u", "%t", TURNED, M), M, NUMBERS),
    "a pack": (
        pack([3, 2], "tensor<2x2x3x2xi32>", "outer_dims_perm = [1, 0]"),
        "tensor<2x2x3x2xi32>",
        NUMBERS.reshape(2, 2, 2, 3).transpose(2, 0, 3, 1),
    ),
    "an unpack": (
        f"""%e = tensor.empty() : tensor<24xi32> {turn(result="%u")}
        %t = linalg.unpack %u inner_dims_pos = [0] inner_tiles = [4] into %e : {TURNED} -> tensor<24xi32>""",
        "tensor<24xi32>",
        NUMBERS.T.flatten(),
    ),
    "then written": (
        f"""{turn(result="%u")} %i = arith.constant 0 : index  %x = arith.constant 0 : i32
        %t = tensor.insert %x into %u[%i, %i] : {TURNED}""",
        TURNED,
        NUMBERS.T,
    ),
}


@pytest.mark.parametrize("constant", [DENSE, RESOURCE], ids=["dense", "resource"])
@pytest.mark.parametrize("name", CHAINS)
def test_only_the_new_constant_is_left(name, constant):
    body, type_, expected = CHAINS[name]
    text = main(constant, body, result=f"%t : {type_}") + blob()
    module = bufferized(text)
    ops = ops_in(module)
    assert (ops["memref.global"], ops["linalg.transpose"], ops["scf.for"]) == (1, 0, 0)
    assert " w:" not in str(module) and "strided" not in str(module)
    assert Compiled(text)() == expected.tolist()


@pytest.mark.parametrize(
    "element",
    [
        "i1",
        "i4",
        "i24",
        "i128",
        "index",
        "bf16",
        "f16",
        "f8E4M3FN",
        "f4E2M1FN",
        "f80",
        "complex<f32>",
    ],
)
@pytest.mark.parametrize("is_splat", [False, True])
def test_every_kind_of_element_keeps_its_value(element, is_splat):
    def dense(array):
        spell = {"i": "{}", "c": "({0}.0, -{0}.0)"}.get(element[0], "{}.0").format
        rows = [[spell(n % 2 if element == "i1" else n) for n in row] for row in array]
        type_ = f"tensor<{len(rows)}x{len(rows[0])}x{element}>"
        return f"dense<{rows}> : {type_}".replace("'", ""), type_

    numbers = np.ones((3, 5), int) if is_splat else np.arange(15).reshape(3, 5) ** 2 % 7
    (old, old_type), (new, new_type) = dense(numbers), dense(numbers.T)
    result = f"%t : {new_type}"
    text = main(f"%w = arith.constant {old}", turn(old=old_type, new=new_type), result=result)
    holder = bufferized(text).body.operations[0]
    assert holder.attributes["initial_value"] == ir.Attribute.parse(new, CONTEXT)


@pytest.mark.parametrize(
    ("element", "width"), [("i1", 1), ("i4", 1), ("bf16", 2), ("complex<f64>", 16)]
)
def test_a_blob_is_moved_as_bytes(element, width):
    data = (np.arange(24 * width) % 251).astype(np.uint8).reshape(4, 6, width)
    text = main(RESOURCE, turn()).replace("i32", element) + blob(data, '"a w"')
    output = str(bufferized(text.replace("<w>", '<"a w">')))
    assert data.transpose(1, 0, 2).tobytes().hex().upper() in output


def test_equal_transposes_in_two_functions_share_one_constant():
    text = main(RESOURCE, turn()) + main(RESOURCE, turn(), name="other") + blob()
    assert is_folded(text) and ops_in(bufferized(text))["memref.global"] == 1


def test_the_parts_of_one_weight_are_each_folded():
    half, turned = "tensor<2x6xi32>", "tensor<6x2xi32>"
    parts = [
        f"%s{n} = tensor.extract_slice %w[{n}, 0] [2, 6] [1, 1] : {M} to {half} "
        + turn(f"%s{n}", f"%t{n}", half, turned)
        for n in (0, 2)
    ]
    text = main(RESOURCE, *parts, result=f"%t0, %t2 : {turned}, {turned}") + blob()
    assert is_folded(text) and Compiled(text)() == (NUMBERS[:2].T.tolist(), NUMBERS[2:].T.tolist())


KEPT = {
    "tied": main(DENSE, turn(), result=f"%t, %w : {TURNED}, {M}"),
    "used elsewhere": main(DENSE, turn()) + main(DENSE, result=f"%w : {M}", name="other"),
    "named by a global": main(RESOURCE, turn())
    + f"memref.global constant @g : memref<4x6xi32> = dense_resource<w> {blob()}",
    "two forms": main(
        DENSE,
        turn(result="%u"),
        pack([3, 2], "tensor<2x2x3x2xi32>"),
        result=f"%u, %t : {TURNED}, tensor<2x2x3x2xi32>",
    ),
    "padded": main(
        DENSE,
        "%zero = arith.constant 0 : i32",
        pack([4, 2], "tensor<2x2x4x2xi32>", "padding_value(%zero : i32)"),
        result="%t : tensor<2x2x4x2xi32>",
    ),
    "marked": main(DENSE, turn() + " {my.mark}"),
    "a marked constant": main(DENSE.replace("constant", "constant {my.mark}"), turn()),
    "into a buffer of its own": main(
        DENSE, turn().replace("tensor.empty", "bufferization.alloc_tensor")
    ),
    "packed i4": main(RESOURCE, turn()).replace("i32", "i4") + blob(np.zeros(12, np.uint8)),
}


@pytest.mark.parametrize("name", KEPT)
def test_nothing_is_folded_that_would_add_data_or_lose_a_request(name):
    assert not is_folded(KEPT[name])
    bufferized(KEPT[name])


@pytest.mark.parametrize("option", ["fold_constants", "strided_views"])
def test_folding_can_be_turned_off(option):
    assert not is_folded(main(DENSE, turn()), **{option: False})


@pytest.mark.parametrize("name", ["absent", "__elided__"])
def test_a_weight_with_no_data_keeps_its_name_and_takes_no_buffer(name):
    square = "tensor<6x6xi32>"
    product = f"""%e = tensor.empty() : {square}
      %r = linalg.matmul ins(%t, %a : {TURNED}, {M}) outs(%e : {square}) -> {square}"""
    body = (RESOURCE.replace("<w>", f"<{name}>"), turn(), DENSE.replace("%w", "%a"), product)
    module = bufferized(main(*body, result=f"%r : {square}"))
    assert f"<{name}>" in str(module) and not ops_in(module)["linalg.transpose"]


def test_a_caller_does_not_write_the_constant_that_it_is_handed():
    callee = main(DENSE, turn(), name="weight").replace("func.func", "func.func private")
    body = f"""%u = func.call @weight() : () -> {TURNED}
      %t = linalg.add ins(%u, %u : {TURNED}, {TURNED}) outs(%u : {TURNED}) -> {TURNED}"""
    run = Compiled(callee + main(body))
    assert run() == run() == (2 * NUMBERS.T).tolist()


def test_the_checker_rejects_wrong_folds():
    module = parse(main(DENSE, CHAINS["then written"][0]))
    plan = insitu.analyze(module)
    ((function, right),) = ((f, planned) for f, planned in plan.functions.items() if f.name)
    (fold,), (copy,) = right.edits.folds.values(), right.edits.copies.values()
    unmoved = fold.recipe._replace(steps=(transposition((4, 6), (0, 1)),))
    for wrong, message in [
        (changed(right, fold, recipe=unmoved), "has other elements"),
        (edited(right, [copy, right.edits.allocs[copy.at]]), "writes read-only memory"),
        (edited(right, more=[edits.Fold(copy.at.op, fold.recipe)]), "is left out"),
    ]:
        plan.functions[function] = wrong
        assert message in str(complaint(plan))


def test_elements_of_no_bits_are_left_alone():
    type_ = "tensor<2x2xi0>"
    constant = f"%w = arith.constant dense<0> : {type_}"
    text = main(constant, turn(old=type_, new=type_), result=f"%t : {type_}")
    assert ops_in(bufferized(text))["memref.global"] == 1
