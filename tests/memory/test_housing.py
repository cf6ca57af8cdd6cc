"""Out params, workspaces, and arenas that reach over loops, branches, callees and dynamic sizes."""

import re

import numpy as np
import pytest

from insitu import InsituError, model
from tests.fuzz.trials import DEPLOYMENTS, Trial, run
from tests.support import Compiled, bufferized, ops_in, own_registry

NO_HEAP = {"out_params": True, "workspace": True}
A, B = [1, 2, 3, 4], [10, 20, 30, 40]
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(5))
REVERSE = """func.func private @reverse(%t: !T) -> !T {
  %e = tensor.empty() : !T
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (3 - i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]} ins(%t : !T) outs(%e : !T) {
  ^bb0(%x: i32, %old: i32):
    linalg.yield %x : i32
  } -> !T
  return %r : !T
}"""
TWICE = f"""{REVERSE}
func.func private @twice(%t: !T) -> !T {{
  %a = func.call @reverse(%t) : (!T) -> !T
  %b = func.call @reverse(%a) : (!T) -> !T
  %r = arith.addi %b, %t : !T
  return %r : !T
}}"""
LOOP = f"""{REVERSE}
func.func @main(%t: !T, %n: index) -> !T {{ {CONSTANTS}
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t) -> !T {{
    %b = func.call @reverse(%a) : (!T) -> !T
    scf.yield %b : !T
  }}
  return %r : !T
}}"""
CALLS = f"""{TWICE}
func.func @main(%t: !T, %u: !T) -> (!T, i32, !T) {{ {CONSTANTS}
  %a = func.call @twice(%t) : (!T) -> !T
  %b = func.call @twice(%u) : (!T) -> !T
  %x = tensor.extract %b[%c0] : !T
  return %a, %x, %b : !T, i32, !T
}}"""
PARALLEL = f"""{TWICE}
func.func @main(%t: tensor<?xi32>) -> tensor<?xi32> {{ {CONSTANTS}
  %n = tensor.dim %t, %c0 : tensor<?xi32>
  %e = tensor.empty(%n) : tensor<?xi32>
  %r = scf.forall (%i) = (0) to (%n) step (4) shared_outs(%o = %e) -> tensor<?xi32> {{
    %tile = tensor.extract_slice %t[%i] [4] [1] : tensor<?xi32> to !T
    %new = func.call @twice(%tile) : (!T) -> !T
    scf.forall.in_parallel {{
      tensor.parallel_insert_slice %new into %o[%i] [4] [1] : !T into tensor<?xi32>
    }}
  }}
  return %r : tensor<?xi32>
}}"""
DYNAMIC = f"""func.func @main(%t: tensor<?xi32>, %n: index) -> tensor<?xi32> {{ {CONSTANTS}
  %wide = arith.extsi %t : tensor<?xi32> to tensor<?xi64>
  %square = arith.muli %wide, %wide : tensor<?xi64>
  %narrow = arith.trunci %square : tensor<?xi64> to tensor<?xi32>
  %x = tensor.extract %narrow[%c1] : tensor<?xi32>
  %more = tensor.splat %x[%n] : tensor<?xi32>
  %r = tensor.concat dim(0) %narrow, %more : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  return %r : tensor<?xi32>
}}"""


def signature(module, name="main"):
    return next(
        line for line in str(module).splitlines() if f"@{name}(" in line and "func.func" in line
    )


def workspace_bytes(text, **options):
    line = signature(bufferized(text, **NO_HEAP, **options))
    return int(re.search(r"memref<(\d+)xi8> \{insitu.workspace", line)[1])


@pytest.mark.parametrize("configuration", DEPLOYMENTS)
@pytest.mark.parametrize("seed", range(25))
def test_random_programs_are_right(seed, configuration):
    outcome, detail = run(Trial(seed, configuration))
    assert not outcome.is_fault, detail


@pytest.mark.parametrize("options", [*DEPLOYMENTS.values(), {"arena": True}], ids=str)
@pytest.mark.parametrize("trips", range(4))
def test_a_loop_of_calls_takes_turns_in_two_buffers(options, trips):
    main = Compiled(LOOP, **options)
    assert main(A, trips) == (A[::-1] if trips % 2 else A)
    allocations = ops_in(bufferized(LOOP, **options))["memref.alloc"]
    assert allocations == ("workspace" not in options) + ("out_params" not in options)


def test_results_become_parameters_in_their_order_and_scalars_stay():
    line = signature(bufferized(CALLS, out_params=True))
    assert re.findall(r"%arg(\d)[^%]*bufferize.result, insitu.result = (\d)", line) == [
        ("2", "0"),
        ("3", "2"),
    ]
    assert line.endswith("-> i32 {")
    assert Compiled(CALLS, **NO_HEAP)(A, B) == ([2, 4, 6, 8], 20, [20, 40, 60, 80])


def test_a_callee_writes_the_out_param_itself():
    assert ops_in(bufferized(CALLS, out_params=True))["memref.copy"] == 0


def test_calls_that_are_not_live_together_share_the_workspace():
    assert workspace_bytes(CALLS) == 16


def test_a_donated_result_gets_no_parameter():
    text = """func.func @main(%t: !T {bufferization.writable = false}, %u: !T) -> (!T, !T) {
      %r = arith.addi %u, %u : !T
      return %r, %r : !T, !T }"""
    line = signature(bufferized(text, out_params=True, donate=True))
    assert "%arg1: memref<4xi32> {insitu.result = 0 : i64}" in line
    assert line.count("bufferize.result") == 1
    assert Compiled(text, out_params=True, donate=True)(A, B) == ([20, 40, 60, 80],) * 2


def test_an_out_param_is_scratch_until_its_result_is_made():
    text = f"""{REVERSE}
    func.func @main(%t: !T) -> tensor<8xi32> {{ {CONSTANTS}
      %a = func.call @reverse(%t) : (!T) -> !T
      %x = tensor.extract %a[%c0] : !T
      %r = tensor.splat %x : tensor<8xi32>
      return %r : tensor<8xi32>
    }}"""
    assert workspace_bytes(text) == 0
    assert Compiled(text, **NO_HEAP)(A) == [4] * 8


def test_temporaries_lie_side_by_side_in_a_large_out_param():
    text = f"""func.func @main(%t: !T) -> tensor<64xi32> {{ {CONSTANTS}
      %a = arith.addi %t, %t : !T
      %b = arith.muli %t, %t : !T
      %half = tensor.extract_slice %b[2] [2] [1] : !T to tensor<2xi32>
      %x = tensor.extract %a[%c1] : !T
      %y = tensor.extract %half[%c1] : tensor<2xi32>
      %z = arith.subi %y, %x : i32
      %r = tensor.splat %z : tensor<64xi32>
      return %r : tensor<64xi32>
    }}"""
    assert workspace_bytes(text) == 0
    assert Compiled(text, **NO_HEAP)(A) == [12] * 64


@pytest.mark.parametrize("trips", range(3))
def test_results_that_a_loop_swaps_do_not_overwrite_each_other(trips):
    text = f"""{REVERSE}
    func.func @main(%t: !T, %u: !T, %n: index) -> (!T, !T) {{ {CONSTANTS}
      %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t, %b = %u) -> (!T, !T) {{
        %new = func.call @reverse(%a) : (!T) -> !T
        scf.yield %b, %new : !T, !T
      }}
      return %r#0, %r#1 : !T, !T
    }}"""
    expected = [(A, B), (B, A[::-1]), (A[::-1], B[::-1])][trips]
    assert Compiled(text, **NO_HEAP)(A, B, trips) == expected


def test_each_parallel_iteration_has_its_own_part_of_the_workspace():
    options = {**NO_HEAP, "stack_limit": 0}
    assert Compiled(PARALLEL, **options)(A + B) == [2 * x for x in A + B]
    ops = ops_in(bufferized(PARALLEL, **options))
    assert ops["memref.alloc"] == ops["memref.alloca"] == 0


@pytest.mark.parametrize("options", [NO_HEAP, {"arena": True}], ids=str)
def test_dynamic_sizes_get_offsets_on_entry(options):
    main = Compiled(DYNAMIC, **options)
    assert main(A, 2) == [1, 4, 9, 16, 4, 4]
    assert main(np.arange(100, dtype=np.int32), 0) == [n * n for n in range(100)]
    assert ops_in(bufferized(DYNAMIC, **options))["memref.alloc"] == 2 * ("arena" in options)


def test_companions_take_dynamic_sizes_and_the_scalars_that_matter():
    module = bufferized(DYNAMIC, **NO_HEAP)
    for name in ("main_workspace_size", "main_result_sizes"):
        assert re.findall(r"size_of = array<i64: ([\d, ]+)>", signature(module, name)) == [
            "0, 0",
            "1",
        ]


def test_the_workspace_is_tested_in_64_bits_since_an_index_may_have_32():
    printed = str(bufferized(DYNAMIC, workspace=True))
    (test,) = re.findall(r'cf.assert (%\w+), "the workspace is too small"', printed)
    assert re.search(rf"{test} = arith.cmpi sle, .* : i64", printed)


def test_a_global_workspace_takes_no_parameter():
    module = bufferized(LOOP, out_params=True, workspace="global")
    assert "xi8" not in signature(module)
    assert re.search(
        r"memref.global .*@main_workspace : memref<16xi8> = uninitialized", str(module)
    )


def test_each_memory_space_has_its_own_workspace_and_the_default_comes_last():
    text = """func.func @main(%t: !T, %i: index) -> i32 {
      %near = bufferization.alloc_tensor() copy(%t) {memory_space = 1 : i64} : !T
      %far = arith.extsi %t : !T to tensor<4xi64>
      %x = tensor.extract %near[%i] : !T
      %wide = tensor.extract %far[%i] : tensor<4xi64>
      %y = arith.trunci %wide : i64 to i32
      %r = arith.addi %x, %y : i32
      return %r : i32
    }"""
    line = signature(bufferized(text, workspace=True))
    assert re.findall(r"memref<(\d+xi8.*?)> \{insitu.workspace", line) == ["16xi8, 1", "32xi8"]
    assert Compiled(text, workspace=True)(A, 2) == 6
    assert ops_in(bufferized(text, arena=True))["memref.alloc"] == 2


RECURSIVE = f"""func.func @main(%t: !T, %n: index) -> !T {{ {CONSTANTS}
  %is_done = arith.cmpi eq, %n, %c0 : index
  %r = scf.if %is_done -> !T {{
    scf.yield %t : !T
  }} else {{
    %m = arith.subi %n, %c1 : index
    %u = arith.addi %t, %t : !T
    %v = func.call @main(%u, %m) : (!T, index) -> !T
    scf.yield %v : !T
  }}
  return %r : !T
}}"""
FROM_DATA = f"""func.func @main(%sizes: tensor<1xindex>, %x: i32) -> RESULT {{ {CONSTANTS}
  %n = tensor.extract %sizes[%c0] : tensor<1xindex>
  %t = tensor.splat %x[%n] : tensor<?xi32>
  %y = tensor.extract %t[%c0] : tensor<?xi32>
  return VALUE : RESULT
}}"""
ADDRESS_TAKEN = f"""func.func private @f(%t: !T, %n: index) -> !T {{ {CONSTANTS}
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t) -> !T {{
    %x = tensor.extract %a[%c0] : !T
    %b = tensor.splat %x : !T
    scf.yield %b : !T
  }}
  return %r : !T
}}
func.func @main() {{
  %f = func.constant @f : (!T, index) -> !T
  return
}}"""
CARRIED = f"""func.func @main(%t: !T, %n: index) {{ {CONSTANTS}
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t) -> !T {{
    func.call @main(%a, %i) : (!T, index) -> ()
    %u = arith.addi %t, %t : !T
    scf.yield %u : !T
  }}
  return
}}"""
UNPLANNED = {
    "this block argument: its function is recursive": (CARRIED, NO_HEAP, "iter_args"),
    "its function is recursive": (RECURSIVE, NO_HEAP, "arith.addi"),
    "its size does not follow": (
        FROM_DATA.replace("RESULT", "i32").replace("VALUE", "%y"),
        NO_HEAP,
        "splat",
    ),
    "can have no out param": (
        FROM_DATA.replace("RESULT", "tensor<?xi32>").replace("VALUE", "%t"),
        {"out_params": True},
        "splat",
    ),
    "it is returned, and its exact sizes": (
        FROM_DATA.replace("RESULT", "tensor<?xi32>")
        .replace("VALUE", "%t")
        .replace("@main", "private @f"),
        NO_HEAP,
        "splat",
    ),
    "its sizes are dynamic, and its function is recursive": (
        RECURSIVE.replace("!T", "tensor<?xi32>"),
        {"out_params": True},
        "scf.if",
    ),
    "its function can take no workspace": (ADDRESS_TAKEN, NO_HEAP, "return"),
    "global workspace cannot hold": (DYNAMIC, {"workspace": "global"}, "arith.extsi"),
}


@pytest.mark.parametrize("problem", UNPLANNED)
def test_what_cannot_be_planned_is_refused_at_its_op(problem):
    text, options, op = UNPLANNED[problem]
    with pytest.raises(InsituError, match=problem) as caught:
        bufferized(text, **options)
    assert op in text.splitlines()[caught.value.place.line - 1] and caught.value.notes
    bufferized(text, arena=True)  # An arena leaves it on the heap.


SQUARES = """%s = tensor.splat %x[%n] : tensor<?xi32>
  %q = arith.muli %s, %s : tensor<?xi32>
  %y = tensor.extract %q[%c0] : tensor<?xi32>"""
STATIC_SQUARES = SQUARES.replace("[%n]", "").replace("?", "4")
DYNAMIC_ROOM = {
    "func.call": "%y = func.call @g(%n, %x) : (index, i32) -> i32",
    "scf.forall": f"scf.forall (%i) in (%n) {{\n {STATIC_SQUARES}\n vector.print %y : i32 }}",
    "tensor.splat": """%s = tensor.splat %x[%n] : tensor<?xi32>
      %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %s, %b = %s) -> (!D, !D) {
        %sum = arith.addi %a, %b : !D
        scf.yield %sum, %a : !D, !D
      }
      %y = tensor.extract %r#1[%c0] : !D
      vector.print %y : i32""",
}


@pytest.mark.parametrize("op", DYNAMIC_ROOM)
def test_a_global_workspace_is_refused_at_the_op_that_makes_it_dynamic(op):
    text = f"""!D = tensor<?xi32>
    func.func private @g(%n: index, %x: i32) -> i32 {{ {CONSTANTS} {SQUARES}
      return %y : i32
    }}
    func.func @main(%n: index, %x: i32) {{ {CONSTANTS} {DYNAMIC_ROOM[op]}
      return
    }}"""
    with pytest.raises(InsituError, match="global workspace cannot hold") as caught:
        bufferized(text, workspace="global", stack_limit=0)
    assert op in text.splitlines()[caught.value.place.line - 1]


def of_vectors(lanes, size):
    """Gives 3 * x, from two tensors of vectors that are live together."""
    return f"""!V = vector<2x{lanes}xi32>  !S = tensor<{size}x!V>
    func.func @main(%x: i32, %n: index) -> i32 {{ {CONSTANTS}
      %v = vector.broadcast %x : i32 to !V
      %w = arith.addi %v, %v : !V
      %e = tensor.empty({"%n" * (size == "?")}) : !S
      %old = tensor.insert %v into %e[%c2] : !S
      %first = tensor.insert %v into %old[%c0] : !S
      %new = tensor.insert %w into %first[%c0] : !S
      %last = arith.subi %n, %c1 : index
      %start = arith.subi %n, %c3 : index
      %a = tensor.extract %first[%last] : !S
      %b = tensor.extract %new[%start] : !S
      %sum = arith.addi %a, %b : !V
      %r = vector.extract %sum[1, {lanes - 1}] : i32 from !V
      return %r : i32
    }}"""


@pytest.mark.parametrize("size", [3, "?"])
@pytest.mark.parametrize("lanes", [3, 16])
def test_tensors_of_vectors_lie_in_the_workspace(lanes, size):
    text = of_vectors(lanes, size)
    assert Compiled(text, **NO_HEAP, reorder=False)(5, 3) == 15
    assert ops_in(bufferized(text, arena=True, reorder=False))["memref.alloc"] == 1


def test_long_vectors_need_a_workspace_that_is_aligned_for_them():
    text = of_vectors(17, 3)
    with pytest.raises(InsituError, match="need more alignment"):
        bufferized(text, **NO_HEAP)
    assert Compiled(text, **NO_HEAP, buffer_alignment=128)(5, 3) == 15


def test_a_result_of_vectors_is_built_in_its_out_param():
    text = """!S = tensor<2xvector<4xi32>>
    func.func @main(%v: vector<4xi32>) -> !S {
      %r = tensor.from_elements %v, %v : !S
      return %r : !S
    }"""
    assert not {"memref.alloc", "memref.copy"} & set(ops_in(bufferized(text, out_params=True)))


def test_a_size_that_a_callee_computes_is_known_on_entry():
    text = """func.func private @double(%n: index) -> index {
      %r = arith.addi %n, %n : index
      return %r : index
    }
    func.func @main(%x: i32, %n: index) -> tensor<?xi32> {
      %size = func.call @double(%n) : (index) -> index
      %r = tensor.splat %x[%size] : tensor<?xi32>
      return %r : tensor<?xi32>
    }"""
    assert Compiled(text, **NO_HEAP)(7, 2) == [7] * 4


def test_a_result_that_an_unknown_terminator_takes_is_refused():
    text = f"""{REVERSE}
    func.func @main(%t: !T) {{
      %r = func.call @reverse(%t) : (!T) -> !T
      "my.end"(%r) : (!T) -> ()
    }}"""
    with pytest.raises(InsituError, match=r"result of 'func\.call': nothing tells when it ends"):
        bufferized(text, **NO_HEAP, allow_unknown_ops=True, verify=False)


def test_a_lowering_cannot_allocate_behind_the_plan():
    def lower(op, b):
        b.allocate(b.type_of(op.operands[0]))

    text = 'func.func @main(%t: !T) {\n"my.scratch"(%t) : (!T) -> ()\nreturn }'
    with own_registry(), pytest.raises(InsituError, match="lowering allocates") as caught:
        model("my.scratch")(lower)
        bufferized(text, **NO_HEAP)
    assert caught.value.place.line == 2


def test_recursion_may_have_out_params():
    assert Compiled(RECURSIVE, out_params=True)(A, 3) == [8, 16, 24, 32]


def test_an_arena_leaves_out_a_size_that_only_a_branch_keeps_sensible():
    text = f"""func.func @main(%n: index, %x: i32) -> i32 {{ {CONSTANTS}
      %is_small = arith.cmpi ult, %n, %c4 : index
      %r = scf.if %is_small -> i32 {{
        %t = tensor.splat %x[%n] : tensor<?xi32>
        %y = tensor.extract %t[%c0] : tensor<?xi32>
        scf.yield %y : i32
      }} else {{
        scf.yield %x : i32
      }}
      return %r : i32
    }}"""
    main = Compiled(text, arena=True)
    assert main(2**50, 7) == 7 and main.heap.report().peak_bytes == 0


def test_a_chain_lies_in_the_out_param_until_its_last_link():
    text = f"""func.func @main(%t: tensor<64xi32>) -> tensor<16x64xi32> {{ {CONSTANTS}
      %x = arith.addi %t, %t : tensor<64xi32>
      %wide = arith.extsi %x : tensor<64xi32> to tensor<64xi64>
      %third = tensor.extract %wide[%c2] : tensor<64xi64>
      %scale = arith.trunci %third : i64 to i32
      %scales = tensor.splat %scale : tensor<64xi32>
      %y = arith.muli %x, %scales : tensor<64xi32>
      %e = tensor.empty() : tensor<16x64xi32>
      %r = linalg.broadcast ins(%y : tensor<64xi32>) outs(%e : tensor<16x64xi32>) dimensions = [0]
      return %r : tensor<16x64xi32>
    }}"""
    assert workspace_bytes(text) == 64 * 8
    assert np.array_equal(Compiled(text, **NO_HEAP)(list(range(64))), [np.arange(64) * 8] * 16)


def test_an_empty_temporary_takes_no_room_in_an_out_param():
    text = f"""func.func @main(%t: !T, %none: tensor<0xi32>) -> !T {{ {CONSTANTS}
      %a = arith.addi %t, %t : !T
      %b = arith.addi %none, %none : tensor<0xi32>
      %c = tensor.concat dim(0) %b, %a : (tensor<0xi32>, !T) -> !T
      %x = tensor.extract %c[%c1] : !T
      %r = tensor.splat %x : !T
      return %r : !T
    }}"""
    assert Compiled(text, **NO_HEAP, forward_destinations=False)(A, []) == [4] * 4
