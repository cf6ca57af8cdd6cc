"""--eliminate-empty-tensors saves the copy where it can, and never changes a result."""

from dataclasses import replace

import numpy as np
import pytest

from insitu.passes import eliminate_empty_tensors
from tests.fuzz.generator import sample_from_seed
from tests.fuzz.harness import assert_right, assert_right_as_drop_in
from tests.support import DROP_IN, ROOT, Compiled, bufferized, ops_in, parse

FILL = """
  %e = tensor.empty() : !T
  %f = linalg.fill ins(%k : i32) outs(%e : !T) -> !T
"""
INSERT = "%r = tensor.insert_slice %f into %t[%i] [4] [1] : !T into tensor<8xi32>"
MATERIALIZE = "bufferization.materialize_in_destination %f in restrict writable %m : (!T, memref<4xi32>) -> ()"


def generic(module):
    """MLIR cannot parse all of its own custom syntax again."""
    return module.operation.get_asm(print_generic_op_form=True)


def eliminated(text):
    module = parse(text)
    eliminate_empty_tensors(module)
    module.operation.verify()
    return generic(module)


def on_tensor(body):
    return f"""func.func @main(%t: tensor<8xi32>, %k: i32, %i: index, %c: i1) -> tensor<8xi32> {{
      {body}
      return %r : tensor<8xi32>
    }}"""


def on_memref(body):
    return f"""func.func @main(%m: memref<4xi32>, %other: memref<4xi32>, %k: i32, %i: index) {{
      {body}
      return
    }}
    func.func private @peek()"""


FORWARDED = {
    "a fill": FILL + INSERT,
    "an offset that is computed late": FILL
    + """%one = arith.constant 1 : index
      %j = arith.subi %i, %one : index
      %r = tensor.insert_slice %f into %t[%j] [4] [1] : !T into tensor<8xi32>""",
    "a cast": """%n = arith.constant 4 : index
      %e = tensor.empty(%n) : tensor<?xi32>
      %g = linalg.fill ins(%k : i32) outs(%e : tensor<?xi32>) -> tensor<?xi32>
      %f = tensor.cast %g : tensor<?xi32> to !T
    """
    + INSERT,
    "two parts from one empty tensor": FILL
    + """%g = linalg.fill ins(%k : i32) outs(%e : !T) -> !T
      %a = tensor.insert_slice %f into %t[0] [4] [1] : !T into tensor<8xi32>
      %r = tensor.insert_slice %g into %a[4] [4] [1] : !T into tensor<8xi32>""",
    "a part of a part": """%e = tensor.empty() : tensor<2xi32>
      %g = linalg.fill ins(%k : i32) outs(%e : tensor<2xi32>) -> tensor<2xi32>
      %h = linalg.fill ins(%k : i32) outs(%e : tensor<2xi32>) -> tensor<2xi32>
      %p = tensor.empty() : !T
      %q = tensor.insert_slice %g into %p[0] [2] [1] : tensor<2xi32> into !T
      %f = tensor.insert_slice %h into %q[2] [2] [1] : tensor<2xi32> into !T
    """
    + INSERT,
    "a loop": """%e = tensor.empty() : !T
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %f = scf.for %j = %c0 to %c4 step %c1 iter_args(%a = %e) -> !T {
        %b = tensor.insert %k into %a[%j] : !T
        scf.yield %b : !T
      }
    """
    + INSERT,
    "both arms of a branch": """%e = tensor.empty() : !T
      %f = scf.if %c -> !T {
        %g = linalg.fill ins(%k : i32) outs(%e : !T) -> !T
        scf.yield %g : !T
      } else {
        %zero = arith.constant 0 : i32
        %g = linalg.fill ins(%zero : i32) outs(%e : !T) -> !T
        scf.yield %g : !T
      }
    """
    + INSERT,
    "a parallel loop": f"""%r = scf.forall (%j) = (0) to (8) step (4) shared_outs(%o = %t) -> tensor<8xi32> {{
        {FILL}
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %f into %o[%j] [4] [1] : !T into tensor<8xi32>
        }}
      }}""",
    "a materialization": """%e = tensor.empty() : tensor<8xi32>
      %f = linalg.fill ins(%k : i32) outs(%e : tensor<8xi32>) -> tensor<8xi32>
      %r = bufferization.materialize_in_destination %f in %t : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi32>""",
}


@pytest.mark.parametrize("case", FORWARDED)
def test_the_producer_needs_no_buffer_of_its_own(case):
    before = on_tensor(FORWARDED[case])
    after = eliminated(before)
    assert ops_in(bufferized(before, **DROP_IN))["memref.alloc"] > 0
    assert ops_in(bufferized(after, **DROP_IN))["memref.alloc"] == 0
    arguments = (list(range(8)), 9, 2, True)
    assert Compiled(after)(*arguments) == Compiled(before)(*arguments)


def test_a_memref_takes_the_result_directly():
    after = eliminated(on_memref(FILL + MATERIALIZE))
    assert ops_in(bufferized(after, **DROP_IN))["memref.alloc"] == 0
    assert after.count("restrict") == 1


LEFT_ALONE = {
    "the offset is read from the result": on_tensor(
        FILL
        + """%x = tensor.extract %f[%i] : !T
        %j = arith.index_cast %x : i32 to index
        %r = tensor.insert_slice %f into %t[%j] [4] [1] : !T into tensor<8xi32>"""
    ),
    "the window may be out of bounds where it is not inserted": on_tensor(
        FILL
        + """%r = scf.if %c -> tensor<8xi32> {
          %s = tensor.insert_slice %f into %t[%i] [4] [1] : !T into tensor<8xi32>
          scf.yield %s : tensor<8xi32>
        } else {
          scf.yield %t : tensor<8xi32>
        }"""
    ),
    "the loop changes the shape": on_tensor(
        """%c1 = arith.constant 1 : index
        %e = tensor.empty(%c1) : tensor<?xi32>
        %whole = tensor.cast %t : tensor<8xi32> to tensor<?xi32>
        %f = scf.for %j = %c1 to %i step %c1 iter_args(%a = %e) -> tensor<?xi32> {
          scf.yield %whole : tensor<?xi32>
        }
        %r = tensor.insert_slice %f into %t[0] [%i] [1] : tensor<?xi32> into tensor<8xi32>"""
    ),
    "the memref is read meanwhile": on_memref(
        f"{FILL} %x = memref.load %m[%i] : memref<4xi32> {MATERIALIZE}"
    ),
    "a possible alias is written meanwhile": on_memref(
        f"{FILL} memref.store %k, %other[%i] : memref<4xi32> {MATERIALIZE}"
    ),
    "a callee may look at the memref": on_memref(
        f"{FILL} func.call @peek() : () -> () {MATERIALIZE}"
    ),
    "the tensor outlives the materialization": on_memref(
        f"{FILL} {MATERIALIZE} %x = tensor.extract %f[%i] : !T"
    ),
    "the memref is not restricted": on_memref(FILL + MATERIALIZE.replace("restrict", "")),
}


@pytest.mark.parametrize("case", LEFT_ALONE)
def test_changes_nothing_where(case):
    assert eliminated(LEFT_ALONE[case]) == generic(parse(LEFT_ALONE[case]))


def test_a_memref_keeps_its_contents_until_the_materialization():
    (path,) = ROOT.glob("tests/**/empty-elimination-overwrites-memref-early.mlir")
    program = Compiled(eliminated(path.read_text()))
    program()
    assert "".join(program.printed).split() == ["5", "9"]


def test_a_long_concatenation_is_built_in_place():
    count = 300
    whole = f"tensor<{4 * count}xi32>"
    lines = [f"%f{n} = linalg.fill ins(%k : i32) outs(%e : !T) -> !T" for n in range(count)]
    lines += [f"%r0 = tensor.empty() : {whole}"]
    lines += [
        f"%r{n + 1} = tensor.insert_slice %f{n} into %r{n}[{4 * n}] [4] [1] : !T into {whole}"
        for n in range(count)
    ]
    after = eliminated(f"""func.func @main(%k: i32) -> {whole} {{
      %e = tensor.empty() : !T
      {" ".join(lines)}
      return %r{count} : {whole}
    }}""")
    assert ops_in(bufferized(after, **DROP_IN))["memref.alloc"] == 1
    assert np.all(np.equal(Compiled(after)(7), 7))


def test_random_programs_keep_their_results():
    changed = 0
    for seed in range(80):
        sample = sample_from_seed(seed, size=20)
        after = eliminated(sample.text)
        if after != generic(parse(sample.text)):
            changed += 1
            assert_right(replace(sample, text=after))
            assert_right_as_drop_in(replace(sample, text=after))
    assert changed >= 5
