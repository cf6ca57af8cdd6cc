"""Single fusions and recomputations at the edges of what they may do, and the erasing after them."""

import pytest
from mlir import ir

from insitu.fitting.building import erase_unused
from insitu.fitting.fusing import fusions
from insitu.fitting.recomputing import recomputations
from insitu.fitting.survey import Survey
from insitu.support.options import Options
from tests.fitting.programs import TYPES, bits_of
from tests.fuzz.fitted import ANYTHING
from tests.support import ops_in, parse


def apply_last_offer(module, offers):
    with module.context, ir.Location.unknown():
        profiles = Survey(module.operation, Options()).profiles()
        *_, relief = (each for profile in profiles for each in offers(profile, ANYTHING))
        relief.apply()
        erase_unused(relief.ops)


def after_last_offer(text, offers):
    module = parse(text)
    apply_last_offer(module, offers)
    assert bits_of(str(module)) == bits_of(text)
    return ops_in(module)


def test_a_fused_tensor_that_was_also_the_output_goes():
    text = f"""{TYPES}
    func.func @main(%x: !X, %y: !X) -> !X {{
      %a = arith.mulf %x, %x : !X
      %b = arith.negf %y : !X
      %r = linalg.add ins(%a, %b : !X, !X) outs(%b : !X) -> !X
      return %r : !X
    }}"""
    ops = after_last_offer(text, fusions)
    assert (ops["linalg.generic"], ops["arith.negf"]) == (1, 1)


@pytest.mark.parametrize(
    "loop",
    [
        """%r = scf.forall (%i) in (1) shared_outs(%out = %x) -> !X {
          BODY
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %a into %out[0, 0] [30, 8] [1, 1] : !X into !X
          }
        }""",
        """%r = scf.parallel (%i) = (%c0) to (%c1) step (%c1) init (%x) -> !X {
          BODY
          scf.reduce(%a : !X) {
          ^bb0(%one: !X, %other: !X):
            %sum = arith.addf %one, %other : !X
            scf.reduce.return %sum : !X
          }
        }""",
    ],
    ids=["forall", "parallel"],
)
def test_a_tensor_is_made_again_for_the_end_of_a_parallel_loop(loop):
    body = """%a = arith.mulf %y, %y : !X
          %b = arith.negf %a : !X
          %s = tensor.extract %b[%c0, %c1] : !X
          memref.store %s, %m[%c0] : memref<1xf32>"""
    text = f"""{TYPES}
    func.func @main(%x: !X, %y: !X, %m: memref<1xf32>) -> !X {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {loop.replace("BODY", body)}
      return %r : !X
    }}"""
    assert after_last_offer(text, recomputations)["arith.mulf"] == 2


def test_a_tensor_is_made_again_for_an_asynchronous_region():
    module = parse(f"""{TYPES}
    func.func @main(%x: !X, %i: index) -> f32 {{
      %a = arith.mulf %x, %x : !X
      %b = arith.negf %a : !X
      %s = tensor.extract %b[%i, %i] : !X
      %token = async.execute {{
        %t = tensor.extract %a[%i, %i] : !X
        vector.print %t : f32
        async.yield
      }}
      async.await %token : !async.token
      return %s : f32
    }}""")
    apply_last_offer(module, recomputations)
    assert module.operation.verify() and ops_in(module)["arith.mulf"] == 2


def test_an_op_goes_after_its_user_in_an_inner_block():
    module = parse(f"""{TYPES}
    func.func @main(%x: !X, %c: i1) -> !X {{
      %a = arith.mulf %x, %x : !X
      scf.if %c {{
        %b = linalg.add ins(%x, %x : !X, !X) outs(%a : !X) -> !X
      }}
      return %x : !X
    }}""")
    with module.context, ir.Location.unknown():
        (function,) = (f for f in Survey(module.operation, Options()).plan.functions if f.name)
        for name in ("linalg.add", "arith.mulf"):
            erase_unused(op for op in function.ops if op.name == name)
    assert module.operation.verify() and not ops_in(module)["arith.mulf"]
