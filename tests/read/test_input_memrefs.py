"""Tensors that meet the input's own memrefs: what changes them, and what they change."""

import pytest

import insitu
from insitu.api.steps import make_plan
from insitu.program.models import REGISTRY
from insitu.program.nodes import Cause
from insitu.support.options import Options
from tests.fuzz.trials import least_limits
from tests.support import DROP_IN, Compiled, bufferized, copies, ops_in, parse

A, B = [1, 2, 3, 4], [10, 20, 30, 40]
CONSTANTS = """%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c3 = arith.constant 3 : index
%nine = arith.constant 9 : i32"""
SPELLINGS = {
    "TO_TENSOR": "bufferization.to_tensor",
    "TO_BUFFER": "bufferization.to_buffer",
    "MATERIALIZE": "bufferization.materialize_in_destination",
    "AS_T": ": !M to !T",
    "AS_M": ": !T to !M",
    "IN_M": ": (!T, !M) -> ()",
    "IN_T": ": (!T, !T) -> !T",
    "!M": "memref<4xi32>",
}


def function(signature, body):
    text = f"func.func {signature} {{\n{CONSTANTS}\n{body}\n}}\n"
    for short, spelled in SPELLINGS.items():
        text = text.replace(short, spelled)
    return text


def add(name, left, right, out=None):
    empty = "" if out else f"{name}_e = tensor.empty() : !T\n"
    return f"{empty}{name} = linalg.add ins({left}, {right} : !T, !T) outs({out or name + '_e'} : !T) -> !T\n"


TAKE_A = "%t = TO_TENSOR %a restrict AS_T\n"
TAKE_OUT = "%o = TO_TENSOR %out restrict writable AS_T\n"
KERNELS = {
    "into a memref": TAKE_A + add("%r", "%t", "%t") + "MATERIALIZE %r in writable %out IN_M",
    "into a tensor": TAKE_A + TAKE_OUT + add("%r", "%t", "%t") + "%s = MATERIALIZE %r in %o IN_T",
    "taken last": TAKE_A + add("%r", "%t", "%t") + TAKE_OUT + "%s = MATERIALIZE %r in %o IN_T",
    "accumulated": TAKE_A
    + TAKE_OUT
    + add("%r", "%t", "%o", "%o")
    + "MATERIALIZE %r in writable %out IN_M",
    "through its buffer": TAKE_A
    + TAKE_OUT
    + add("%r", "%t", "%o", "%o")
    + "%b = TO_BUFFER %r read_only AS_M\nmemref.copy %b, %out : !M to !M",
}
KERNELS["into a memref"] = KERNELS["into a memref"].replace("in writable", "in restrict writable")
CALLERS = {
    "none": "",
    "both ways round": function(
        "@caller(%x: !M, %y: !M)",
        "call @kernel(%x, %y) : (!M, !M) -> ()\ncall @kernel(%y, %x) : (!M, !M) -> ()\nreturn",
    ),
    "on globals": 'memref.global "private" @x : memref<4xi32>\nmemref.global "private" @y : memref<4xi32>\n'
    + function(
        "@caller()",
        """%x = memref.get_global @x : !M
        %y = memref.get_global @y : !M
        call @kernel(%x, %y) : (!M, !M) -> ()
        call @kernel(%y, %x) : (!M, !M) -> ()
        return""",
    ),
}


@pytest.mark.parametrize("caller", CALLERS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_plain_kernel_needs_no_buffer(kernel, caller):
    text = function("@kernel(%a: !M, %out: !M)", KERNELS[kernel] + "\nreturn") + CALLERS[caller]
    ops = ops_in(bufferized(text))
    assert ops["memref.alloc"] == 0
    assert ops["memref.copy"] == (kernel == "through its buffer")  # That one is the input's.


def test_a_kernel_that_is_called_on_one_memref_twice_keeps_its_input():
    reverse = """%r = tensor.generate { ^bb0(%i: index):
      %j = arith.subi %c3, %i : index
      %x = tensor.extract %t[%j] : !T
      tensor.yield %x : i32
    } : !T
    MATERIALIZE %r in restrict writable %out IN_M
    return"""
    main = "call @kernel(%m, %m) : (!M, !M) -> ()\n%r = TO_TENSOR %m AS_T\nreturn %r : !T"
    text = function("@kernel(%a: !M, %out: !M)", TAKE_A + reverse)
    assert Compiled(text + function("@main(%m: !M) -> !T", main))(A) == [4, 3, 2, 1]


SNAPSHOT = "%now = TO_TENSOR %out AS_T\nreturn %now : !T"
STAYS = {
    "a later op names the older tensor as its destination": TAKE_OUT
    + "%s = MATERIALIZE %x in %o IN_T\n%f = linalg.fill ins(%nine : i32) outs(%o : !T) -> !T\n"
    + "%e = tensor.extract %f[%c0] : !T\nvector.print %e : i32\n",
    "a loop starts from the older tensor": TAKE_OUT
    + """MATERIALIZE %x in writable %out IN_M
    %l = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %o) -> !T {
      %f = linalg.fill ins(%nine : i32) outs(%a : !T) -> !T
      scf.yield %f : !T
    }
    """,
    "a callee is given the result, and could use it as scratch": TAKE_OUT
    + "%s = MATERIALIZE %x in %o IN_T\ncall @scratch(%s) : (!T) -> ()\n",
    "a callee materializes": TAKE_OUT + "call @put(%x, %o) : (!T, !T) -> ()\n",
    "the destination comes back from a callee": TAKE_OUT
    + "%u = call @patch(%o) : (!T) -> !T\n%s = MATERIALIZE %x in %u IN_T\n",
    "the destination comes out of a branch": TAKE_OUT
    + """%yes = arith.constant true
    %u = scf.if %yes -> !T {
      %p = tensor.insert %nine into %o[%c0] : !T
      scf.yield %p : !T
    } else { scf.yield %o : !T }
    %s = MATERIALIZE %x in %u IN_T
    """,
}
CALLEES = (
    function(
        "private @scratch(%t: !T)",
        "%d = arith.addi %t, %t : !T\n%e = tensor.extract %d[%c0] : !T\nvector.print %e : i32\nreturn",
    )
    + function("private @put(%x: !T, %o: !T)", "%s = MATERIALIZE %x in %o IN_T\nreturn")
    + function(
        "private @patch(%t: !T) -> !T", "%u = tensor.insert %nine into %t[%c0] : !T\nreturn %u : !T"
    )
)


@pytest.mark.parametrize("name", STAYS)
def test_a_materialized_value_arrives_and_stays(name):
    text = CALLEES + function("@main(%x: !T, %out: !M) -> !T", STAYS[name] + SNAPSHOT)
    assert Compiled(text)(A, B) == A


def test_a_load_sees_the_old_contents_until_the_op_that_changes_them():
    body = f"""{TAKE_OUT}%tile = tensor.splat %nine : tensor<2xi32>
    %old = memref.load %out[%c0] : !M
    %u = tensor.insert_slice %tile into %o[0] [2] [1] : tensor<2xi32> into !T
    return %old, %u : i32, !T"""
    assert Compiled(function("@main(%out: !M) -> (i32, !T)", body))(A) == (1, [9, 9, 3, 4])


def test_an_op_does_not_load_what_it_has_written_itself():
    body = f"""{TAKE_OUT}%r = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}}
        outs(%o : !T) {{
    ^bb0(%unused: i32):
      %i = linalg.index 0 : index
      %j = arith.subi %c3, %i : index
      %x = memref.load %out[%j] : !M
      linalg.yield %x : i32
    }} -> !T
    return %r : !T"""
    assert Compiled(function("@main(%out: !M) -> !T", body))(A) == [4, 3, 2, 1]


def test_a_materialization_reaches_the_memref_of_another_tensor():
    body = f"%out = TO_BUFFER %y AS_M\n{TAKE_OUT}%s = MATERIALIZE %x in %o IN_T\n{SNAPSHOT}"
    assert Compiled(function("@main(%x: !T, %y: !T) -> !T", body))(A, B) == A


def test_a_callee_that_writes_a_memref_through_a_tensor_does_not_change_the_callers():
    callee = function(
        "private @clear(%out: !M)",
        f"{TAKE_OUT}%f = linalg.fill ins(%nine : i32) outs(%o : !T) -> !T\nreturn",
    )
    body = f"{TAKE_A}call @clear(%a) : (!M) -> ()\nreturn %t : !T"
    assert Compiled(callee + function("@main(%a: !M) -> !T", body))(A) == A


def test_an_overwrite_of_dynamic_size_leaves_a_later_store_alone():
    text = """func.func @main(%m: memref<?xi32>, %x: i32, %i: index) -> tensor<?xi32> {
      %t = bufferization.to_tensor %m restrict writable : memref<?xi32> to tensor<?xi32>
      memref.store %x, %m[%i] : memref<?xi32>
      %f = linalg.fill ins(%x : i32) outs(%t : tensor<?xi32>) -> tensor<?xi32>
      %old = memref.load %m[%i] : memref<?xi32>
      %u = tensor.insert %old into %f[%i] : tensor<?xi32>
      bufferization.materialize_in_destination %u in restrict writable %m : (tensor<?xi32>, memref<?xi32>) -> ()
      return %f : tensor<?xi32>
    }"""
    assert Compiled(text)(A, 7, 1) == [7] * 4


def test_each_return_copies_its_result_into_the_memory_space_of_the_signature():
    body = """cf.cond_br %c, ^far, ^near
    ^far:
    %m = memref.alloc() : memref<4xi32, 1>
    linalg.fill ins(%nine : i32) outs(%m : memref<4xi32, 1>)
    %t = TO_TENSOR %m restrict : memref<4xi32, 1> to !T
    return %t : !T
    ^near:
    return %x : !T"""
    main = Compiled(function("@main(%x: !T, %c: i1) -> !T", body))
    assert (main(A, True), main(A, False)) == ([9] * 4, A)


def test_a_write_that_overtakes_an_assertion_stays_out_of_a_donated_argument():
    body = f"""{add("%d", "%t", "%t")}%tile = tensor.splat %nine : tensor<2xi32>
    %part = arith.addi %tile, %tile : tensor<2xi32>
    cf.assert %c, "stop"
    %r = tensor.insert_slice %part into %d[0] [2] [1] : tensor<2xi32> into !T
    return %r : !T"""
    main = Compiled(function("@main(%t: !T, %c: i1) -> !T", body), donate=True)
    assert main(A, True) == [18, 18, 6, 8]


LOST = {
    "an argument that is not donated, through a callee": (
        "call @put(%x, %y) : (!T, !T) -> ()",
        "--donate",
    ),
    "a slice of such an argument": (
        """%w = tensor.extract_slice %y[0] [4] [1] : !T to !T
        %s = MATERIALIZE %x in %w IN_T
        %u = tensor.insert_slice %s into %y[0] [4] [1] : !T into !T""",
        "--donate",
    ),
    "a memref that is not writable": (
        "%o = TO_TENSOR %out restrict AS_T\n%s = MATERIALIZE %x in %o IN_T",
        "restrict writable",
    ),
    "a snapshot of a memref": (
        "%o = TO_TENSOR %out writable AS_T\n%s = MATERIALIZE %x in %o IN_T",
        "restrict writable",
    ),
    "a memref whose tensor is needed after the callee has written it": (
        TAKE_OUT
        + "call @put(%x, %o) : (!T, !T) -> ()\n%e = tensor.extract %o[%c0] : !T\nvector.print %e : i32",
        "read them before the write",
    ),
}


@pytest.mark.parametrize("name", LOST)
def test_a_write_that_would_be_lost_is_refused(name):
    body, cure = LOST[name]
    with pytest.raises(insitu.InsituError, match="must work in") as raised:
        bufferized(CALLEES + function("@main(%x: !T, %y: !T, %out: !M)", body + "\nreturn"))
    assert raised.value.place.line and cure in str(raised.value)


def test_one_call_that_feeds_a_materialization_does_not_pin_the_others():
    body = f"""{TAKE_OUT}%u = call @patch(%o) : (!T) -> !T
    %v = call @patch(%x) : (!T) -> !T
    %s = MATERIALIZE %o in %v IN_T
    return %u, %s : !T, !T"""
    text = CALLEES + function("@main(%x: !T, %out: !M) -> (!T, !T)", body)
    assert Compiled(text)(A, B) == ([9, 20, 30, 40], B)


def filled(name, scalar="%nine"):
    return f"{name} = memref.alloc() : !M\nlinalg.fill ins({scalar} : i32) outs({name} : !M)\n"


def test_an_op_with_a_model_only_borrows_a_memref(monkeypatch):
    monkeypatch.setattr(REGISTRY, "by_name", dict(REGISTRY.by_name))
    monkeypatch.setattr(REGISTRY, "has_users_models", False)
    body = '%m = TO_BUFFER %t read_only AS_M\n"my.dma"(%m) : (!M) -> ()\nreturn'
    text = function("@f(%t: !T)", body)
    assert copies(text) == 1
    insitu.model("my.dma")(insitu.retype)
    assert copies(text) == 0


def test_an_unknown_op_may_write_a_memref_that_it_was_given_earlier():
    body = f""""my.keep"(%a) : (!M) -> ()
    {TAKE_A}"my.later"() : () -> ()
    %r = tensor.extract %t[%c0] : !T
    return %r : i32"""
    text = function("@f(%a: !M) -> i32", body)
    assert copies(text) == 1
    assert copies(text.replace('"my.keep"(%a) : (memref<4xi32>) -> ()', "")) == 0


@pytest.mark.parametrize("keywords", ["restrict", "restrict writable"])
def test_an_unknown_op_may_take_a_memref_and_its_tensor(keywords):
    body = f"""%t = TO_TENSOR %a {keywords} AS_T
    "my.both"(%t, %a) : (!T, !M) -> ()
    AFTER
    return"""
    text = function("@f(%a: !M)", body)
    assert copies(text.replace("AFTER", ""), allow_unknown_ops=True) == 0
    read = "%x = tensor.extract %t[%c0] : !T\nvector.print %x : i32"
    assert copies(text.replace("AFTER", read), allow_unknown_ops=True) == 1


def test_a_memref_of_a_tensor_lasts_until_the_region_that_uses_it_is_waited_for():
    body = f"""{add("%d", "%t", "%t")}%m = TO_BUFFER %d read_only AS_M
    %token = async.execute {{
      %x = memref.load %m[%c0] : !M
      vector.print %x : i32
      async.yield
    }}
    %u = tensor.insert %nine into %d[%c0] : !T
    %group = async.create_group %c1 : !async.group
    %rank = async.add_to_group %token, %group : !async.token
    async.await_all %group
    return %u : !T"""
    printed = str(bufferized(function("@f(%t: !T) -> !T", body)))
    assert printed.count("memref.copy") == 1
    assert printed.index("async.await_all") < printed.index("memref.dealloc")


CALL = """%t = TO_TENSOR %m restrict writable AS_T
%r = func.call @patch(%t) : (!T) -> !T
MATERIALIZE %r in writable %m IN_M
"""
HOSTS = {
    "llvm.func": ("llvm.func @f()", filled("%m") + CALL + "llvm.return"),
    "async.func": ("async.func @f(%m: !M) -> !async.token", CALL + "async.return"),
}


@pytest.mark.parametrize("options", [{}, DROP_IN])
@pytest.mark.parametrize("name", HOSTS)
def test_a_function_of_another_dialect_may_call_one_on_tensors(name, options):
    text = CALLEES + function(*HOSTS[name]).removeprefix("func.func ")
    module = bufferized(text, **options)
    assert "tensor<" not in str(module)
    assert ops_in(module, "f")["memref.copy"] == 0


def test_a_call_keeps_its_result_attributes_beside_a_new_flag():
    callee = function(
        "private @maybe(%t: !T, %c: i1) -> !T",
        add("%d", "%t", "%t") + "%r = arith.select %c, %t, %d : !T\nreturn %r : !T",
    )
    call = """%r = "func.call"(%t, %c) <{callee = @maybe, res_attrs = [{my.tag}]}> : (!T, i1) -> !T
    %e = tensor.extract %r[%c0] : !T
    return %e : i32"""
    module = bufferized(callee + function("@f(%t: !T, %c: i1) -> i32", call))
    assert "res_attrs = [{my.tag}, {}]" in module.operation.get_asm(print_generic_op_form=True)


def test_a_users_attributes_outlive_the_ops_between_tensors_and_memrefs():
    body = f"""%t = TO_TENSOR %a restrict {{my.first}} AS_T
    {add("%r", "%t", "%t")}MATERIALIZE %r in restrict writable %out {{my.second}} IN_M
    %m = TO_BUFFER %t read_only {{my.third}} AS_M
    bufferization.dealloc_tensor %t {{my.last}} : !T
    return"""
    printed = str(bufferized(function("@f(%a: !M, %out: !M)", body)))
    assert all(f"my.{mark}" in printed for mark in ("first", "second", "third", "last"))


def test_a_search_that_gives_up_is_the_reason_and_no_conflict_is_invented():
    body = """%low = tensor.extract_slice %t[0] [2] [1] : !T to tensor<2xi32>
    %high = tensor.extract_slice %t[2] [2] [1] : !T to tensor<2xi32>
    %u = tensor.insert %nine into %low[%c0] : tensor<2xi32>
    %x = tensor.extract %high[%c0] : tensor<2xi32>
    %y = tensor.extract %u[%c1] : tensor<2xi32>
    return %x, %y : i32, i32"""
    text = function("@main(%t: !T) -> (i32, i32)", body)
    assert copies(text, donate=True) == 0
    with least_limits():
        plan = make_plan(parse(text).operation, Options(donate=True))
    reasons = [
        copy.reason for each in plan.functions.values() for copy in each.edits.copies.values()
    ]
    assert [(r.cause, r.limit) for r in reasons] == [(Cause.LIMIT, "comparisons_per_function")]


def test_an_indirect_call_writes_what_its_targets_write():
    body = f"""%f = constant @poke : (!M) -> ()
    {TAKE_A}call_indirect %f(%a) : (!M) -> ()
    return %t : !T"""
    text = function("private @poke(%m: !M)", "memref.store %nine, %m[%c0] : !M\nreturn")
    assert Compiled(text + function("@main(%a: !M) -> !T", body))(A) == A


@pytest.mark.parametrize("other", ["%c1", "%minus"])
def test_an_iteration_cannot_materialize_in_a_slice_that_another_reads(other):
    body = f"""{TAKE_OUT}%minus = arith.constant -1 : index
    scf.forall (%i) = (1) to (3) step (1) {{
      %j = arith.addi %i, {other} : index
      %own = tensor.extract_slice %o[%i] [1] [1] : !T to tensor<1xi32>
      %near = tensor.extract_slice %o[%j] [1] [1] : !T to tensor<1xi32>
      %sum = arith.addi %own, %near : tensor<1xi32>
      %s = MATERIALIZE %sum in %own : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
    }}
    return"""
    with pytest.raises(insitu.InsituError, match="old contents are still needed"):
        bufferized(function("@main(%out: !M)", body))
