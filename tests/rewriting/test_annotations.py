"""test-analysis-only, beside upstream's pass in the bindings."""

import re

import pytest
from mlir.passmanager import PassManager

from tests.support import CONTEXT, DROP_IN, bufferized, parse

PROGRAM = """
func.func private @outside(!T {bufferization.access = "read"})
func.func @patch(%t: !T, %unused: !T, %x: i32, %i: index) -> !T {
  %r = tensor.insert %x into %t[%i] : !T
  return %r : !T
}
func.func @main(%t: !T, %scratch: !T, %fixed: !T {bufferization.writable = false}, %x: i32, %i: index) -> (!T, i32, !T, !T) {
  %first = call @patch(%t, %t, %x, %i) : (!T, !T, i32, index) -> !T
  %second = call @patch(%t, %t, %x, %i) : (!T, !T, i32, index) -> !T
  %filled = linalg.fill ins(%x : i32) outs(%scratch : !T) -> !T
  call @outside(%filled) : (!T) -> ()
  %patched = tensor.insert %x into %fixed[%i] : !T
  return %first, %x, %second, %patched : !T, i32, !T, !T
}"""


def annotated(**options):
    return str(bufferized(PROGRAM, **DROP_IN, test_analysis_only=True, **options))


@pytest.mark.parametrize("order", ["bottom-up", "top-down", "bottom-up-from-terminators"])
def test_prints_what_upstream_prints(order):
    peer = parse(PROGRAM)
    options = f"bufferize-function-boundaries test-analysis-only analysis-heuristic={order}"
    PassManager.parse(f"builtin.module(one-shot-bufferize{{{options}}})", CONTEXT).run(
        peer.operation
    )
    assert annotated(analysis_heuristic=order) == str(peer)


def test_names_each_kind_of_access():
    accesses = re.findall(r'access = "([\w-]+)"', annotated())
    assert accesses == ["read", "read-write", "none", "read-write", "write", "read"]


def test_the_seed_decides_the_shuffled_order():
    fills = "\n".join(f"%f{n} = linalg.fill ins(%x : i32) outs(%t : !T) -> !T" for n in range(3))
    text = f"func.func @f(%t: !T, %x: i32) -> (!T, !T, !T) {{ {fills} return %f0, %f1, %f2 : !T, !T, !T }}"

    def under(seed):
        options = {
            "test_analysis_only": True,
            "analysis_heuristic": "fuzzer",
            "analysis_fuzzer_seed": seed,
        }
        return str(bufferized(text, **DROP_IN, **options))

    assert len({under(seed) for seed in range(20)}) == 3
    assert under(5) == under(5)


def test_prints_conflicts_and_alias_sets():
    text = annotated(print_conflicts=True, dump_alias_sets=True)
    assert all(
        mark in text
        for mark in ("[DEF: bbArg 0]", "[CONFL-WRITE: 0]", "[READ: 0]", "[NOT-WRITABLE: bbArg 2]")
    )
    assert '__opresult_alias_set_attr__ = [["%inserted", "%arg0"]]' in text
