"""Functions, calls, branches and loops of other dialects than func, scf and cf."""

import re

import numpy as np
import pytest

import insitu
from insitu import InsituError
from insitu.passes import buffer_results_to_out_params, drop_equivalent_buffer_results
from tests.fuzz.trials import Outcome, Trial, run
from tests.support import DROP_IN, Compiled, bufferized, copies, ops_in, own_registry, parse


@pytest.fixture(autouse=True)
def _my_dialect():
    with own_registry():
        insitu.module_like("my.module")
        insitu.function_like("my.func")
        insitu.call_like("my.call")
        insitu.return_like("my.return")
        insitu.branch_like("my.if", "my.goto")
        insitu.loop_like("my.repeat")
        yield


PATCH = "%c0 = arith.constant 0 : index\n%r = tensor.insert %x into %t[%c0] : !T"


def function(name, body, results="!T", properties="", op="my.func", arguments="%t: !T, %x: i32"):
    inputs = ", ".join(re.findall(r": (\S+?)(?:,|$)", arguments))
    marks = f'sym_name = "{name}", function_type = ({inputs}) -> ({results}) {properties}'
    return f'"{op}"() <{{{marks}}}> ({{ ^bb0({arguments}):\n{body} }}) : () -> ()\n'


PRIVATE = ', sym_visibility = "private"'
CALLEE = function("patch", f'{PATCH}\n"my.return"(%r) : (!T) -> ()', properties=PRIVATE)
CALL = '%r = "my.call"(%t, %x) <{callee = @patch}> : (!T, i32) -> !T'
CALLER = function("main", f'{CALL}\n"my.return"(%r) : (!T) -> ()')


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_are_right_in_a_users_dialect(seed):
    outcome, detail = run(Trial(seed, "disguised"))
    assert outcome in (Outcome.RIGHT, Outcome.CONFLICT), detail


def test_a_declared_function_has_a_summary_and_is_called_in_place():
    module = parse(CALLEE + CALLER)
    plan = insitu.bufferize(module, donate=True, verify=True)
    assert plan.summary("patch").writes == {0}
    assert plan.summary("patch").results[0].equivalent == 0
    assert ops_in(module)["memref.alloc"] == 0 and "tensor<" not in str(module)
    assert copies(CALLEE + CALLER) == 1


@pytest.mark.parametrize("donate", [False, True])
def test_declared_functions_run(donate):
    given = np.array([1, 2, 3, 4], np.int32)
    assert Compiled(CALLEE + CALLER, donate=donate)(given, 9) == [9, 2, 3, 4]
    assert given[0] == (9 if donate else 1)


def test_a_constant_in_an_unregistered_function_becomes_a_global():
    body = '%w = arith.constant dense<[5, 6, 7, 8]> : !T\n"my.return"(%w) : (!T) -> ()'
    assert Compiled(function("main", body))([0] * 4, 0) == [5, 6, 7, 8]


def test_a_declared_module_is_a_scope_of_its_own():
    inner = f'"my.module"() <{{sym_name = "inner"}}> ({{ {CALLEE} }}) : () -> ()\n'
    module = parse(inner + CALLER.replace("@patch", "@inner::@patch"))
    plan = insitu.bufferize(module, verify=True)
    # Its caller goes by its type alone, so it keeps to the convention of a public function.
    assert plan.summary("inner::patch").results[0].equivalent is None
    assert str(module).count("(memref<4xi32>, i32) -> memref<4xi32>") == 3


@pytest.mark.parametrize("options", [{}, {"donate": True, "arena": True}, DROP_IN])
@pytest.mark.parametrize("wrapped", ["BODY", "module { BODY }"])
def test_a_function_that_an_unknown_op_holds_is_bufferized_but_for_its_type(wrapped, options):
    inner = f"func.func @patch(%t: !T, %x: i32) -> !T {{ {PATCH}\nreturn %r : !T }}"
    holder = f'"other.variant"() ({{ {wrapped.replace("BODY", inner)} }}) : () -> ()'
    module = bufferized(holder, **options)
    ops = ops_in(module)
    assert (ops["memref.store"], ops["memref.copy"], ops["memref.dealloc"]) == (1, 1, 0)
    assert "(%arg0: tensor<4xi32>, %arg1: i32) -> tensor<4xi32>" in str(module)


@pytest.mark.parametrize("mention", ["{target = @patch}", "<{targets = [@patch]}>"])
def test_a_private_function_that_an_unknown_op_names_keeps_its_argument(mention):
    callee = f"func.func private @patch(%t: !T, %x: i32) -> !T {{ {PATCH}\nreturn %r : !T }}"
    assert copies(callee + '"other.export"() : () -> ()') == 0
    assert copies(callee + f'"other.export"() {mention} : () -> ()') == 1


@pytest.mark.parametrize("run_pass", [buffer_results_to_out_params, drop_equivalent_buffer_results])
def test_a_pass_keeps_the_type_of_a_function_that_a_property_names(run_pass):
    callee = """func.func private @patch(%t: !T, %x: i32) -> (!T, !T) {
      %new = tensor.splat %x : !T
      return %t, %new : !T, !T
    }"""
    call = CALL.replace("%r", "%r, %s").replace("-> !T", "-> (!T, !T)")
    module = bufferized(callee + returning(call))
    before = str(module)
    run_pass(module)
    assert str(module) == before


SORT = '%r = "tm_tensor.sort"(%t) ({ ^bb0(%a: i32): "tm_tensor.yield"(%a) : (i32) -> () }) : (!T) -> !T'
NEW = '%n = tensor.splat %x : !T\n"my.return"(%n) : (!T) -> ()'
MAKERS = {
    "body": SORT,
    "call": CALL,
    "loop": f'%r = "my.repeat"(%t) ({{ ^bb0(%a: !T): {NEW} }}) : (!T) -> !T',
    "branch": f'%r = "my.if"(%x) ({{ {NEW} }}, {{ {NEW} }}) : (i32) -> !T',
    "jump": '%n = tensor.splat %x : !T\n"my.goto"(%n) [^next] : (!T) -> ()\n^next(%r: !T):',
}


@pytest.mark.parametrize("maker", MAKERS)
def test_out_params_free_a_result_that_came_through_a_declared_op(maker):
    main = f"func.func @main(%t: !T, %x: i32) -> !T {{ {MAKERS[maker]}\nreturn %r : !T }}"
    module = bufferized(CALLEE + main)
    frees = ops_in(module)["memref.dealloc"]
    buffer_results_to_out_params(module, modify_public_functions=True, deallocate=True)
    assert module.operation.verify() and ops_in(module)["memref.dealloc"] == frees + 1


def test_out_params_do_not_free_an_argument_that_a_result_is_tied_to():
    module = parse("""func.func @main(%m: memref<4xi32>) -> memref<4xi32> {
      %r = "util.call"(%m) <{callee = @away, tied_operands = [0 : index]}>
        : (memref<4xi32>) -> memref<4xi32>
      return %r : memref<4xi32>
    }""")
    buffer_results_to_out_params(module, modify_public_functions=True, deallocate=True)
    assert (ops_in(module)["memref.copy"], ops_in(module)["memref.dealloc"]) == (1, 0)


def test_a_loop_reads_its_other_tensors_for_as_long_as_it_runs():
    body = f"""%n = "my.repeat"(%t, %x) ({{ ^bb0(%sum: i32):
        {PATCH}
        %y = tensor.extract %r[%c0] : !T
        "my.return"(%y) : (i32) -> ()
      }}) : (!T, i32) -> i32
      "my.return"(%n) : (i32) -> ()"""
    text = str(bufferized(function("main", body, "i32"), donate=True))
    assert '"my.repeat"(%arg0, %arg1)' in text
    assert not re.search(r'"memref.store"\(%\w+, %arg0|memref.store %\w+, %arg0', text)


def returning(line):
    return function("main", f'{line}\n"my.return"(%r) : (!T) -> ()')


def region_op(name, body, operands="%t", types="!T", results="!T"):
    return returning(f'%r = "{name}"({operands}) ({{ {body} }}) : ({types}) -> ({results})')


YIELD = '"my.return"(%a) : (!T) -> ()'
MISFITS = {
    "match its callee's type": CALLEE + returning(CALL.replace(", %x", "").replace(", i32", "")),
    "no symbol in an attribute 'callee'": returning(CALL.replace("callee", "target")),
    "no function type": CALLER.replace("function_type", "type"),
    "do not match its type": CALLER.replace("(!T, i32) -> (!T)", "(i32, !T) -> (!T)"),
    "match the results of @main": function("main", '"my.return"(%x) : (i32) -> ()'),
    "not declared as return-like": function("main", '"my.end"(%t) : (!T) -> ()'),
    "declared as return-like": region_op("my.repeat", '^bb0(%a: !T): "my.end"(%a) : (!T) -> ()'),
    "match the arguments of a block": region_op("my.repeat", '"my.return"(%t) : (!T) -> ()'),
    "match the results of 'my.if'": region_op("my.if", '"my.return"() : () -> ()'),
    "passes on each tensor": region_op(
        "my.repeat", '^bb0(%a: !T): "my.return"(%t, %a) : (!T, !T) -> ()'
    ),
    "has one region, or two": returning('%r = "my.repeat"(%t) : (!T) -> !T'),
    "declared `exhaustive`": function(
        "main",
        '"my.if"(%t) ({ ^bb0(%a: !T): "my.return"() : () -> () }) : (!T) -> ()\n'
        '"my.return"(%t) : (!T) -> ()',
    ),
    "a terminator ends its block": function("main", '"my.return"(%t) : (!T) -> ()\n' * 2),
    "no regions and no results": region_op("my.if", '%r = "my.return"(%t) : (!T) -> !T'),
    "'sym_name' is not a string": CALLEE.replace('"patch"', "3"),
    "'arg_attrs' of 'my.func' is not a list of 2": CALLEE.replace("}>", ", arg_attrs = []}>"),
    "'res_attrs' of 'my.call' is not a list of 1": CALLEE
    + returning(CALL.replace("}>", ", res_attrs = [1]}>")),
    "'tied_operands' of 'util.func' is not a list of integers": CALLEE.replace(
        "my.func", "util.func"
    ).replace("}>", ', tied_operands = ["a"]}>'),
    "the operands that it passes match": function(
        "main", f'"my.goto"(%x) [^next] : (i32) -> ()\n^next(%a: !T): {YIELD}'
    ),
}


@pytest.mark.parametrize("problem", MISFITS)
def test_an_op_that_does_not_fit_its_declaration_is_refused_where_it_stands(problem):
    module = parse(MISFITS[problem])
    before = str(module)
    with pytest.raises(InsituError, match=re.escape(problem)) as caught:
        insitu.bufferize(module, allow_unknown_ops=True)
    assert caught.value.place is not None and str(module) == before


@pytest.mark.parametrize(
    "declare",
    [
        lambda: insitu.function_like(),
        lambda: insitu.function_like("func.func"),
        lambda: insitu.loop_like("my.new", "scf.for"),
        lambda: insitu.call_like("my.*"),
        lambda: insitu.call_like("my.new", callee=3),
        lambda: insitu.loop_like("my.new", bounds=(0, 1, 1)),
        lambda: insitu.return_like("my.new", "my.new"),
    ],
)
def test_a_wrong_declaration_is_refused_and_declares_nothing(declare):
    with pytest.raises(InsituError, match="inconsistent op model"):
        declare()
    insitu.return_like("my.new")


def test_bounds_that_raise_are_blamed():
    insitu.loop_like("my.for", bounds=lambda loop: loop.operands[:1])
    with pytest.raises(InsituError, match=r"finding the bounds of 'my.for' raised ValueError"):
        bufferized(region_op("my.for", f"^bb0(%i: index, %a: !T): {YIELD}"))


CONSTANT_IN_LOOP = """func.func @main(%t: !T) -> !T {
  %r = "my.repeat"(%t) ({ ^bb0(%a: !T):
    %w = arith.constant dense<[5, 6, 7, 8]> : !T
    %b = arith.addi %a, %w : !T
    "my.return"(%b) : (!T) -> ()
  }) : (!T) -> !T
  return %r : !T
}"""


@pytest.mark.parametrize("options", [{}, DROP_IN])
def test_a_constant_in_an_unregistered_loop_is_loaded_where_mlir_finds_its_global(options):
    text = str(bufferized(CONSTANT_IN_LOOP, **options))
    assert text.index("memref.get_global") < text.index("my.repeat")


def test_a_declared_loop_that_cannot_be_run_is_named():
    with pytest.raises(InsituError, match=r":2:8: .* no lowering to LLVM for this 'my.repeat'"):
        Compiled(CONSTANT_IN_LOOP)


KERNEL = f"""module attributes {{gpu.container_module}} {{
  gpu.module @device {{
    gpu.func @kernel(%t: !T, %x: i32, %out: memref<4xi32>) kernel {{
      {PATCH}
      %y = tensor.extract %r[%c0] : !T
      memref.store %y, %out[%c0] : memref<4xi32>
      gpu.return
    }}
  }}
  func.func @host(%big: tensor<8xi32>, %x: i32, %out: memref<4xi32>, %n: index) {{
    %t = tensor.extract_slice %big[0] [4] [2] : tensor<8xi32> to !T
    LAUNCH @device::@kernel blocks in (%n, %n, %n) threads in (%n, %n, %n)
      args(%t : !T, %x : i32, %out : memref<4xi32>)
    return
  }}
}}"""


@pytest.mark.parametrize("options", [{"donate": True}, DROP_IN])
def test_a_kernel_never_writes_the_tensors_that_its_threads_share(options):
    text = str(bufferized(KERNEL.replace("LAUNCH", "gpu.launch_func"), **options))
    assert "tensor<" not in text
    assert not re.search(r"memref.store %\w+, %arg0", text)


def test_a_launch_that_outlasts_its_tensors_is_refused():
    with pytest.raises(InsituError, match="may still be running"):
        bufferized(KERNEL.replace("LAUNCH", "%token = gpu.launch_func async"))


def test_an_ml_program_function_runs():
    text = f"ml_program.func @main(%t: !T, %x: i32) -> !T {{ {PATCH}\nml_program.return %r : !T }}"
    assert Compiled(text)([1, 2, 3, 4], 7) == [7, 2, 3, 4]
    assert copies(text, donate=True) == 0


def test_irees_ties_say_where_each_result_lies():
    def as_util(text):
        return text.replace("my.", "util.").replace("}>", ", tied_operands = [-1 : index]}>")

    text = str(bufferized(as_util(CALLEE + CALLER)))
    assert text.count("tied_operands = [0 : index]") == 2  # the private function and its call
    assert text.count("tied_operands = [-1 : index]") == 1


@pytest.mark.parametrize("width", [32, 64])
def test_ties_may_be_a_dense_array(width):
    text = CALLEE.replace("my.", "util.").replace("}>", f", tied_operands = array<i{width}: -1>}}>")
    assert f"tied_operands = array<i{width}: 0>" in str(bufferized(text))


def test_the_tied_result_of_a_function_with_no_body_is_not_freed_twice():
    marks = f'sym_name = "patch", function_type = (!T, i32) -> !T {PRIVATE}'
    external = f'"util.func"() <{{{marks}, tied_operands = [0 : index]}}> ({{}}) : () -> ()'
    body = f'{CALL}\n%c0 = arith.constant 0 : index\n%y = tensor.extract %r[%c0] : !T\n"my.return"(%y) : (i32) -> ()'
    ops = ops_in(bufferized(external + function("main", body, "i32")))
    assert ops["memref.alloc"] == ops["memref.dealloc"] == 1


SUMS = """func.func @main(%t: tensor<3x2x4xi32>, %z: !T, %n: index, %x: i32) -> (!T, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %r:2 = scf.parallel (%i, %j) = (%c0, %c0) to (%n, %c2) step (%c1, %c1) init (%x, %z) -> (i32, !T) {
    %row = tensor.extract_slice %t[%i, %j, 0] [1, 1, 4] [1, 1, 1] : tensor<3x2x4xi32> to !T
    %first = tensor.extract %row[%c0] : !T
    scf.reduce(%first, %row : i32, !T) {
    ^bb0(%a: i32, %b: i32):
      %s = arith.addi %a, %b : i32
      scf.reduce.return %s : i32
    }, {
    ^bb0(%a: !T, %b: !T):
      %s = arith.addi %b, %a : !T
      scf.reduce.return %s : !T
    }
  } {mine}
  return %r#1, %r#0 : !T, i32
}"""


@pytest.mark.parametrize("rows", [0, 3])
def test_a_parallel_loop_reduces_tensors_and_scalars_with_no_buffer_in_the_loop(rows):
    t = np.arange(24, dtype=np.int32).reshape(3, 2, 4)
    expected = (t[:rows].sum((0, 1)) + 1).tolist(), int(t[:rows, :, 0].sum()) + 5
    assert Compiled(SUMS)(t, [1] * 4, rows, 5) == expected
    module = bufferized(SUMS, donate=True)
    assert ops_in(module)["memref.alloc"] + ops_in(module)["memref.alloca"] == 0
    assert "{mine}" in str(module)


def reducing(type_, part, total):
    return f"""func.func @main(%t: {type_}, %n: index) -> {type_} {{
      %c1 = arith.constant 1 : index
      %r = scf.parallel (%i) = (%c1) to (%n) step (%c1) init (%t) -> {type_} {{
        %part = {part}
        scf.reduce(%part : {type_}) {{ ^bb0(%a: {type_}, %b: {type_}):
          scf.reduce.return {total} : {type_}
        }}
      }}
      return %r : {type_}
    }}"""


@pytest.mark.parametrize(("total", "factor"), [("%a", 1), ("%b", 2), ("%t", 1)])
def test_a_reduction_may_pass_on_a_tensor_as_it_is(total, factor):
    text = reducing("!T", "arith.addi %t, %t : !T", total)
    assert Compiled(text)([1, 2, 3, 4], 3) == [factor * n for n in (1, 2, 3, 4)]


OWN_KERNEL = """module attributes {gpu.container_module} {
  gpu.module @device { gpu.func @kernel(%t: !my.tensor) kernel { gpu.return } }
  func.func @host(%t: !my.tensor, %n: index) {
    gpu.launch_func @device::@kernel blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%t : !my.tensor)
    return
  }
}"""
OWN_REDUCTION = reducing("!my.tensor", "func.call @main(%t, %i) : (!my.tensor, index) -> !my.tensor", "%a")  # fmt: skip


@pytest.mark.parametrize("text", [OWN_KERNEL, OWN_REDUCTION])
def test_a_dialects_own_tensors_are_launched_and_reduced(text):
    def buffer_type(type_):
        return type_.parse("!my.buffer") if str(type_) == "!my.tensor" else None

    module = bufferized(text, donate=True, hooks=insitu.Hooks(buffer_type=buffer_type))
    assert "!my.tensor" not in str(module)
