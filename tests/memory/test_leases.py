"""The input's own allocations in a workspace or an arena."""

import re

import numpy as np
import pytest

from insitu import InsituError
from tests.memory.test_housing import CONSTANTS, NO_HEAP, A, signature, workspace_bytes
from tests.support import HEAP_OPS, Compiled, bufferized, ops_in

M = "memref<4xi32>"
EVERY_WAY = [NO_HEAP, {"workspace": True}, {"arena": True}]


def main(body, before="", more=""):
    """It takes a tensor, a count and a condition, and returns `%r`."""
    return f"""{before}
    func.func @main(%t: !T, %n: index, %c: i1{more}) -> i32 {{ {CONSTANTS}
      %seven = arith.constant 7 : i32
      {body}
      return %r : i32
    }}"""


def holding(name, tensor="%t"):
    return f"""{name} = memref.alloc() : {M}
    bufferization.materialize_in_destination {tensor} in writable {name} : (!T, {M}) -> ()"""


def sevens(name):
    return f"""{name} = memref.alloc() : {M}
    linalg.fill ins(%seven : i32) outs({name} : {M})"""


def reversed_into(new, old):
    """Plus one. It reads each element of `old` after it has written another of `new`."""
    return f"""linalg.generic {{indexing_maps = [affine_map<(i) -> (3 - i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}} ins({old} : {M}) outs({new} : {M}) {{
    ^bb0(%x: i32, %y: i32):
      %one = arith.constant 1 : i32
      %z = arith.addi %x, %one : i32
      linalg.yield %z : i32
    }}"""


def carried(in_loop="", after=""):
    return main(f"""{holding("%m")}
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %m) -> {M} {{
      %new = memref.alloc() : {M}
      {reversed_into("%new", "%old")}
      {in_loop}
      scf.yield %new : {M}
    }}
    %r = memref.load %last[%c0] : {M}
    {after}""")


FREED = main(f"""{holding("%m")}
    {sevens("%other")}
    %r = memref.load %m[%c1] : {M}
    memref.dealloc %m : {M}
    memref.dealloc %other : {M}""")
CHOSEN = main(f"""%m = scf.if %c -> {M} {{
      {holding("%a")}
      scf.yield %a : {M}
    }} else {{
      {sevens("%b")}
      scf.yield %b : {M}
    }}
    %later = memref.alloc() : {M}
    {reversed_into("%later", "%m")}
    %r = memref.load %later[%c3] : {M}""")
IN_A_TENSOR = main(f"""{holding("%m")}
    %u = bufferization.to_tensor %m restrict writable : {M} to !T
    %v = tensor.insert %seven into %u[%c0] : !T
    {sevens("%other")}
    %r = tensor.extract %v[%c1] : !T""")
FREE = f"""func.func private @free(%m: {M}) {{
  memref.dealloc %m : {M}
  return
}}"""
FREED_BY_CALLEE = main(
    f"""{holding("%m")}
    %r = memref.load %m[%c1] : {M}
    func.call @free(%m) : ({M}) -> ()""",
    FREE,
)
NEXT = f"""func.func private @next(%old: {M}) -> {M} {{
  %new = memref.alloc() : {M}
  {reversed_into("%new", "%old")}
  return %new : {M}
}}"""
FROM_CALLEE = main(
    f"""{holding("%m")}
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %m) -> {M} {{
      %new = func.call @next(%old) : ({M}) -> {M}
      scf.yield %new : {M}
    }}
    %r = memref.load %last[%c0] : {M}""",
    NEXT,
)
BOXED = main(f"""{holding("%m")}
    %box = memref.alloc() : memref<{M}>
    memref.store %m, %box[] : memref<{M}>
    {sevens("%other")}
    %back = memref.load %box[] : memref<{M}>
    %r = memref.load %back[%c1] : {M}""")
BUFFER_CARRIED = main(f"""{sevens("%m")}
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %m) -> {M} {{
      %twice = arith.addi %t, %t : !T
      %new = bufferization.to_buffer %twice : !T to {M}
      {reversed_into("%new", "%old")}
      scf.yield %new : {M}
    }}
    %r = memref.load %last[%c3] : {M}""")
CLONED = main(f"""{holding("%m")}
    %copy = bufferization.clone %m : {M} to {M}
    memref.store %seven, %m[%c1] : {M}
    %r = memref.load %copy[%c1] : {M}""")
DYNAMIC = main("""%more = arith.addi %n, %c2 : index
    %m = memref.alloc(%more) : memref<?xi32>
    %other = memref.alloc(%n) : memref<?xi32>
    %zero = arith.constant 0 : i32
    linalg.fill ins(%seven : i32) outs(%m : memref<?xi32>)
    linalg.fill ins(%zero : i32) outs(%other : memref<?xi32>)
    %r = memref.load %m[%n] : memref<?xi32>""")
VECTORS = main("""%m = memref.alloc() : memref<2xvector<32xi32>>
    %v = vector.broadcast %seven : i32 to vector<32xi32>
    memref.store %v, %m[%c1] : memref<2xvector<32xi32>>
    %back = memref.load %m[%c1] : memref<2xvector<32xi32>>
    %r = vector.extract %back[31] : i32 from vector<32xi32>""")
ALIGNED = main(f"""{sevens("%first")}
    %m = memref.alloc() {{alignment = 4096}} : {M}
    %address = memref.extract_aligned_pointer_as_index %m : {M} -> index
    %page = arith.constant 4096 : index
    %rest = arith.remui %address, %page : index
    %r = arith.index_cast %rest : index to i32
    memref.copy %first, %m : {M} to {M}
    memref.dealloc %m : {M}""")
PARALLEL = main(f"""{holding("%all")}
    scf.forall (%i) in (4) {{
      {sevens("%a")}
      {holding("%b")}
      %m = scf.if %c -> {M} {{
        {sevens("%inner")}
        scf.yield %inner : {M}
      }} else {{
        scf.yield %b : {M}
      }}
      %x = memref.load %m[%i] : {M}
      memref.store %x, %all[%i] : {M}
    }}
    %r = memref.load %all[%c2] : {M}""")


def heap_ops(text, **options):
    return {name: n for name, n in ops_in(bufferized(text, **options)).items() if name in HEAP_OPS}


def only_arena(options):
    return {} if "workspace" in options else {"memref.alloc": 1, "memref.dealloc": 1}


@pytest.mark.parametrize("options", EVERY_WAY, ids=str)
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (FREED, 2),
        (CHOSEN, 2),
        (IN_A_TENSOR, 2),
        (FREED_BY_CALLEE, 2),
        (BOXED, 2),
        (BUFFER_CARRIED, 10),
        (CLONED, 2),
        (DYNAMIC, 7),
        (VECTORS, 7),
        (ALIGNED, 0),
    ],
    ids=range(10),
)
def test_it_leaves_the_heap(text, expected, options):
    assert Compiled(text, **options)(A, 3, True) == expected
    assert heap_ops(text, **options) == only_arena(options)


@pytest.mark.parametrize("options", EVERY_WAY, ids=str)
@pytest.mark.parametrize(
    "frees", [(), (f"memref.dealloc %old : {M}", f"memref.dealloc %last : {M}")], ids=bool
)
def test_what_a_loop_carries_takes_turns_in_two_slots(frees, options):
    text = carried(*frees)
    compiled = Compiled(text, **options)
    assert [compiled(A, trips, True) for trips in range(4)] == [1, 5, 3, 7]
    assert heap_ops(text, **options) == only_arena(options)


def test_a_carried_view_from_the_middle_keeps_its_slot():
    text = main(f"""{holding("%m")}
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %m) -> {M} {{
      %bytes = memref.alloc() : memref<32xi8>
      %half = arith.constant 16 : index
      %new = memref.view %bytes[%half][] : memref<32xi8> to {M}
      {reversed_into("%new", "%old")}
      scf.yield %new : {M}
    }}
    %r = memref.load %last[%c3] : {M}""")
    assert Compiled(text, **NO_HEAP)(A, 3, True) == 4


def test_what_a_private_function_returns_stays_in_its_workspace():
    compiled = Compiled(FROM_CALLEE, **NO_HEAP)
    assert [compiled(A, trips, True) for trips in range(4)] == [1, 5, 3, 7]
    assert heap_ops(FROM_CALLEE, **NO_HEAP) == {}


@pytest.mark.parametrize("condition", [False, True])
def test_each_parallel_iteration_has_its_own_and_needs_no_flags(condition):
    assert Compiled(PARALLEL, **NO_HEAP)(A, 0, condition) == (7 if condition else 3)
    assert heap_ops(PARALLEL, **NO_HEAP) == {}
    assert ops_in(bufferized(PARALLEL, **NO_HEAP))["memref.alloca"] == 0


def test_those_that_are_not_live_together_share_their_bytes():
    text = main(f"""{sevens("%a")}
    %x = memref.load %a[%c0] : {M}
    {holding("%b")}
    %y = memref.load %b[%c0] : {M}
    %r = arith.addi %x, %y : i32""")
    assert workspace_bytes(text) == 16
    assert Compiled(text, **NO_HEAP)(A, 0, True) == 8


def test_it_keeps_its_layout_and_its_memory_space():
    type_ = "memref<4xi32, strided<[3], offset: 2>, 1>"
    text = main(f"""%m = memref.alloc() : {type_}
    %other = memref.alloc() : memref<4xi32, 1>
    %zero = arith.constant 0 : i32
    linalg.fill ins(%seven : i32) outs(%m : {type_})
    linalg.fill ins(%zero : i32) outs(%other : memref<4xi32, 1>)
    %r = memref.load %m[%c3] : {type_}""")
    assert re.search(r"memref<\d+xi8, 1>", signature(bufferized(text, **NO_HEAP)))
    assert Compiled(text, **NO_HEAP)(A, 0, True) == 7


def test_it_lasts_until_the_region_that_uses_it_is_waited_for():
    text = main(f"""%m = memref.alloc() : {M}
    %token = async.execute {{
      memref.store %seven, %m[%c0] : {M}
      async.yield
    }}
    {sevens("%other")}
    %r = memref.load %other[%c0] : {M}
    async.await %token : !async.token""")
    assert workspace_bytes(text) == 64 + 16


KERNEL = f"func.func private @kernel({M})"
CALL = f"func.call @kernel(%m) : ({M}) -> ()"
LOAD = f"%r = memref.load %m[%c1] : {M}"


@pytest.mark.parametrize("use", [CALL, f'"some.op"(%m) : ({M}) -> ()'])
def test_code_out_of_sight_may_use_what_its_own_block_frees(use):
    text = main(f"{holding('%m')}\n{use}\n{LOAD}\nmemref.dealloc %m : {M}", KERNEL)
    assert heap_ops(text, **NO_HEAP, verify=True) == {}


MIXED = main(
    f"""{holding("%m")}
    {LOAD}
    %either = arith.select %c, %m, %given : {M}
    memref.dealloc %either : {M}""",
    more=f", %given: {M}",
)
STAYING = {
    "a function with no body may free it": main(f"{holding('%m')}\n{CALL}\n{LOAD}", KERNEL),
    "gets out of sight": main(f'{holding("%m")}\n"some.op"(%m) : ({M}) -> ()\n{LOAD}'),
    "it may be returned": f"""func.func @main() -> {M} {{
      %m = memref.alloc() : {M}
      return %m : {M}
    }}""",
    "it is reallocated": main(f"""{holding("%m")}
      %more = memref.realloc %m : {M} to memref<8xi32>
      %r = memref.load %more[%c1] : memref<8xi32>"""),
    "may also get memory that stays on the heap": MIXED,
    "its size does not follow": main("""%r = tensor.extract %t[%c0] : !T
      %size = arith.index_cast %r : i32 to index
      %m = memref.alloc(%size) : memref<?xi32>"""),
    "how many trips": main(f"""%boxes = memref.alloca() : memref<4x{M}>
      scf.for %i = %c0 to %c4 step %c1 {{
        {holding("%m")}
        memref.store %m, %boxes[%i] : memref<4x{M}>
      }}
      %first = memref.load %boxes[%c0] : memref<4x{M}>
      %r = memref.load %first[%c1] : {M}"""),
}


@pytest.mark.parametrize("words", STAYING)
def test_one_that_needs_the_heap_is_refused_at_its_op_with_the_way_out(words):
    text = STAYING[words]
    with pytest.raises(InsituError, match=f"cannot hold this 'memref.alloc': .*{words}") as caught:
        bufferized(text, **NO_HEAP)
    assert "or make it with memref.alloca" in str(caught.value)
    lines = [n for n, line in enumerate(text.splitlines()) if "memref.alloc(" in line]
    assert caught.value.place.line - lines[0] in (1, 2)  # after the line that defines `!T`


@pytest.mark.parametrize("options", [{"arena": True}, {"workspace": True}], ids=str)
@pytest.mark.parametrize("words", STAYING)
def test_it_stays_on_a_heap_that_there_is(words, options):
    assert heap_ops(STAYING[words], verify=True, **options) == heap_ops(STAYING[words])


def test_all_that_share_a_free_stay_if_one_does():
    text = main(f"""%x = tensor.extract %t[%c3] : !T
    %size = arith.index_cast %x : i32 to index
    %m = scf.if %c -> memref<?xi32> {{
      %a = memref.alloc(%size) : memref<?xi32>
      scf.yield %a : memref<?xi32>
    }} else {{
      %b = memref.alloc() : {M}
      %cast = memref.cast %b : {M} to memref<?xi32>
      scf.yield %cast : memref<?xi32>
    }}
    linalg.fill ins(%seven : i32) outs(%m : memref<?xi32>)
    %r = memref.load %m[%c1] : memref<?xi32>""")
    compiled = Compiled(text, arena=True)
    assert [compiled(A, 0, condition) for condition in (False, True)] == [7, 7]
    assert heap_ops(text, arena=True) == heap_ops(text)


def test_a_workspace_alone_refuses_no_recursion_for_the_inputs_memrefs():
    helper = f"""func.func private @helper(%seven: i32) -> i32 {{ {CONSTANTS}
      {sevens("%m")}
      {LOAD}
      return %r : i32
    }}
    func.func private @again(%n: index, %x: i32) -> i32 {{ {CONSTANTS}
      %done = arith.cmpi eq, %n, %c0 : index
      %r = scf.if %done -> i32 {{
        %y = func.call @helper(%x) : (i32) -> i32
        scf.yield %y : i32
      }} else {{
        %less = arith.subi %n, %c1 : index
        %y = func.call @again(%less, %x) : (index, i32) -> i32
        scf.yield %y : i32
      }}
      return %r : i32
    }}"""
    text = main("%r = func.call @again(%n, %seven) : (index, i32) -> i32", helper)
    assert Compiled(text, workspace=True)(np.array(A, np.int32), 2, True) == 7
