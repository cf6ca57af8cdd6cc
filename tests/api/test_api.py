"""The Python API: analyze, rewrite, the plan, extensions, hooks, compile and add_to."""

import re
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest
from mlir import ir
from mlir.dialects import memref
from mlir.passmanager import PassManager

import insitu
from insitu import InsituError
from insitu.support.options import Options
from tests.fuzz.generator import sample_from_seed
from tests.support import CONTEXT, ROOT, bufferized, ops_in, parse

PROGRAM = """
func.func private @patch(%t: !T, %unused: !T, %x: i32) -> !T {
  %c0 = arith.constant 0 : index
  %r = tensor.insert %x into %t[%c0] : !T
  return %r : !T
}
func.func @main(%t: !T, %x: i32) -> i32 {
  %c1 = arith.constant 1 : index
  %a = tensor.insert %x into %t[%c1] : !T
  %b = call @patch(%a, %t, %x) : (!T, !T, i32) -> !T
  %part = tensor.extract_slice %b[0] [2] [1] : !T to tensor<2xi32>
  %e = tensor.extract %part[%c1] : tensor<2xi32>
  vector.print %e : i32
  return %e : i32
}"""
UNMODELLED = 'func.func @f(%t: !T) {\n  "my.op"(%t) : (!T) -> ()\n  return\n}'


def body_of(module, name="main"):
    return ir.SymbolTable(module.operation)[name].regions[0].blocks[0]


def test_analyze_changes_nothing():
    module = parse(PROGRAM)
    before = module.operation.get_asm(enable_debug_info=True)
    insitu.analyze(module, verify=True)
    assert module.operation.get_asm(enable_debug_info=True) == before


def test_the_two_steps_give_what_bufferize_does():
    module = parse(PROGRAM)
    insitu.rewrite(module, insitu.analyze(module, verify=True))
    assert str(module) == str(bufferized(PROGRAM)) and "tensor" not in str(module)


@pytest.mark.parametrize("foreign", [lambda: insitu.analyze(parse(PROGRAM)), lambda: None])
def test_a_foreign_plan_is_refused(foreign):
    with pytest.raises(InsituError, match="not made for this module"):
        insitu.rewrite(parse(PROGRAM), foreign())


@pytest.mark.parametrize(
    "edit",
    [
        lambda body: body.operations[5].erase(),
        lambda body: body.operations[2].operands.__setitem__(0, body.arguments[0]),
        lambda body: body.operations[1].attributes.__setitem__("a", ir.UnitAttr.get(CONTEXT)),
    ],
)
def test_a_stale_plan_is_refused(edit):
    module = parse(PROGRAM)
    plan = insitu.analyze(module)
    edit(body_of(module))
    with pytest.raises(InsituError, match="changed since"):
        insitu.rewrite(module, plan)


def test_a_plan_applies_once():
    module = parse(PROGRAM)
    plan = insitu.bufferize(module)
    with pytest.raises(InsituError, match="applied already"):
        insitu.rewrite(module, plan)


def test_the_plan_answers_questions():
    module = parse(PROGRAM)
    plan, body = insitu.analyze(module, verify=True), body_of(module)
    _, insert, call, part, *_ = body.operations
    assert not plan.is_in_place(insert, 1) and plan.is_in_place(call, 0)
    assert plan.are_equivalent(insert.result, call.result)
    assert plan.may_alias(part.result, insert.result)
    assert not plan.are_equivalent(part.result, call.result)
    assert not plan.may_alias(body.arguments[0], insert.result)
    assert insitu.analyze(module, donate=True).is_in_place(insert, 1)
    with pytest.raises(InsituError, match="no tensor of this plan"):
        plan.is_in_place(insert, 0)
    with pytest.raises(InsituError, match="no tensor of this plan"):
        plan.may_alias(body.arguments[1], insert.result)
    with pytest.raises(InsituError, match="no summary"):
        plan.summary("absent")


def test_summaries_outlive_the_rewrite_and_tensors_do_not():
    module = parse(PROGRAM)
    argument = body_of(module).arguments[0]
    plan = insitu.bufferize(module, verify=True)
    summary = plan.summary("patch")
    assert [summary.access(0), summary.access(1)] == ["read-write", "none"]
    assert summary.results[0].equivalent == 0
    assert plan.summary("main").access(0) == "read"
    with pytest.raises(InsituError, match="was applied"):
        plan.may_alias(argument, argument)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"donat": True}, "unknown option 'donat'"),
        ({"donate": "no"}, "donate must be True or False"),
        ({"buffer_alignment": True}, "must be an integer"),
        ({"buffer_alignment": 24}, "power of two"),
        ({"buffer_alignment": -8}, "power of two"),
        ({"analysis_heuristic": "best"}, "choose from bottom-up"),
        ({"dialect_filter": "tensor"}, "a list of names"),
        ({"hooks": print}, "an insitu.Hooks"),
        ({"extensions": [insitu.Extension()]}, "subclasses of insitu.Extension"),
    ],
)
@pytest.mark.parametrize("function", [insitu.analyze, insitu.bufferize, insitu.compile])
def test_a_wrong_option_is_refused(function, options, message):
    with pytest.raises(InsituError, match=message):
        function(parse(PROGRAM), **options)


def test_text_is_no_module():
    with pytest.raises(InsituError, match="expected an MLIR module, got str"):
        insitu.bufferize(PROGRAM)


class Log(insitu.Extension):
    def __init__(self):
        self.lines = []

    def on_in_place(self, operand):
        self.lines.append((operand.op.name, operand.index, True))

    def on_out_of_place(self, operand):
        self.lines.append((operand.op.name, operand.index, False))


def test_an_extension_hears_each_decision_once_with_callees_first():
    early = insitu.bufferize(parse(PROGRAM), extensions=[Log], verify=True).extension(Log)
    assert early.lines[:3] == [
        ("tensor.insert", 1, True),
        ("func.return", 0, True),
        ("tensor.insert", 1, False),
    ]
    assert len(early.lines) == 7
    plan = insitu.analyze(parse(PROGRAM))
    assert plan.extension(Log) is plan.extension(Log)
    assert plan.extension(Log).lines == early.lines


def test_a_new_extension_is_refused_once_the_ops_are_gone():
    with pytest.raises(InsituError, match="name it in the option"):
        insitu.bufferize(parse(PROGRAM)).extension(Log)


def test_an_extension_sees_which_functions_are_analysed():
    class Progress(insitu.Extension):
        def __init__(self):
            self.seen = []

        def on_in_place(self, operand):
            states = self.extension(insitu.FunctionSummaries).states
            self.seen.append({function.name: state.value for function, state in states.items()})

    plan = insitu.analyze(parse(PROGRAM), extensions=[Progress])
    first, *_, last = plan.extension(Progress).seen
    assert first == {"patch": "analysed"}
    assert last["patch"] == last["main"] == "analysed"


def test_a_failing_extension_is_located():
    class Broken(insitu.Extension):
        def on_out_of_place(self, operand):
            raise KeyError("oops")

    module = parse(PROGRAM)
    with pytest.raises(InsituError, match="the extension Broken raised KeyError") as caught:
        insitu.bufferize(module, extensions=[Broken])
    assert caught.value.place.line == 9 and caught.value.notes[0].place.file == __file__
    assert str(module) == str(parse(PROGRAM))


def test_hooks_build_the_allocations_frees_and_copies():
    def marker(name):
        return lambda *memrefs: ir.Operation.create(name, operands=memrefs)

    def allocate(type_, sizes, alignment):
        assert alignment == 16
        return ir.Operation.create("my.allocate", [type_], sizes).result

    hooks = insitu.Hooks(allocate=allocate, free=marker("my.free"), copy=marker("my.copy"))
    ops = ops_in(bufferized(PROGRAM, hooks=hooks, buffer_alignment=16))
    assert [ops["my.allocate"], ops["my.copy"], ops["my.free"]] == [1, 1, 1]
    assert not ops.keys() & {"memref.alloc", "memref.copy", "memref.dealloc"}


def other_shape(type_, sizes, alignment):
    return memref.alloc(ir.MemRefType.get([9], type_.element_type), [], [])


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"allocate": lambda *_: None}, "must return a value of type memref<4xi32>, not NoneType"),
        ({"allocate": other_shape}, "not memref<9xi32>"),
        ({"copy": lambda *_: 1 / 0}, "the copy hook raised ZeroDivisionError"),
        ({"free": lambda: None}, "the free hook raised TypeError"),
        ({"free": lambda _: ir.Operation.create("memref.dealloc")}, "module is not valid"),
    ],
)
def test_a_failing_hook_leaves_the_module_unchanged(hooks, message):
    module = parse(PROGRAM)
    with pytest.raises(InsituError, match=message) as caught:
        insitu.bufferize(module, hooks=insitu.Hooks(**hooks))
    assert caught.value.place.line in (9, 12)
    assert str(module) == str(parse(PROGRAM))
    insitu.bufferize(module, verify=True)
    assert str(module) == str(bufferized(PROGRAM))


def test_an_interrupted_hook_leaves_the_module_unchanged():
    def interrupt(_):
        raise KeyboardInterrupt

    module = parse(PROGRAM)
    with pytest.raises(KeyboardInterrupt):
        insitu.bufferize(module, hooks=insitu.Hooks(free=interrupt))
    assert str(module) == str(parse(PROGRAM))


@pytest.mark.parametrize("seed", range(400, 425))
def test_the_guard_around_hooks_lets_every_built_in_lowering_through(seed):
    text = sample_from_seed(seed).text
    assert str(bufferized(text, hooks=insitu.Hooks())) == str(bufferized(text))


def test_a_hook_must_be_a_function():
    with pytest.raises(InsituError, match="the free hook must be a function"):
        insitu.Hooks(free="free")


def test_compile_runs_a_copy_of_the_module():
    module, printed = parse(PROGRAM), []
    program = insitu.compile(module, heap=True, on_print=printed.append, verify=True)
    assert program.main(np.zeros(4, np.int32), 7) == 7
    assert "".join(printed) == "7\n" and str(module) == str(parse(PROGRAM))
    assert program.heap.report().allocations == 1 and program.heap.report().is_clean


def test_add_to_runs_between_other_passes():
    module = parse(PROGRAM)
    manager = PassManager.parse("builtin.module(inline)", CONTEXT)
    insitu.add_to(manager, donate=True, verify=True)
    manager.add("convert-linalg-to-loops,canonicalize")
    manager.run(module.operation)
    ops = ops_in(module)
    assert ops["memref.store"] == 2 and not ops["func.call"] and not ops["memref.alloc"]


def test_add_to_reports_a_refusal_as_mlir_does():
    manager = PassManager("builtin.module", CONTEXT)
    insitu.add_to(manager)
    with pytest.raises(ir.MLIRError, match=r"(?s)2:3: no bufferization model.*declare a model"):
        manager.run(parse(UNMODELLED).operation)


def test_add_to_loads_no_dialect_in_mid_pipeline():
    context = ir.Context(load_on_create_dialects=[])
    module, manager = ir.Module.parse("module {}", context), PassManager("builtin.module", context)
    insitu.add_to(manager)
    with pytest.raises(ir.MLIRError, match="load_all_available_dialects"):
        manager.run(module.operation)


def test_add_to_checks_its_arguments_at_once():
    with pytest.raises(InsituError, match="unknown option"):
        insitu.add_to(PassManager("builtin.module", CONTEXT), fast=True)
    with pytest.raises(InsituError, match="expected an MLIR PassManager"):
        insitu.add_to(parse(PROGRAM))


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, insitu; print({'numpy', 'mlir', 'importlib.metadata'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_manual_has_every_name_and_option():
    words = set(re.findall(r"`(?:insitu\.)?(\w+)", (ROOT / "docs/api.md").read_text()))
    assert {*insitu.__all__, *(field.name for field in fields(Options))} - words == set()


def test_compile_refuses_a_lone_function_and_a_level_that_is_no_integer():
    module = ir.Module.parse("func.func @f() { return }", ir.Context())
    with pytest.raises(insitu.InsituError, match=r"expected an MLIR module, got 'func\.func'"):
        insitu.compile(module.body.operations[0])
    for level in (2.0, 4):
        with pytest.raises(insitu.InsituError, match="opt_level must be 0, 1, 2 or 3"):
            insitu.compile(module, opt_level=level)
