"""Transform schedules that bufferize, through `insitu-opt` and from Python."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mlir import ir
from mlir.passmanager import PassManager

import insitu
from tests.cli import test_opt_driver
from tests.stacks import needs_iree, needs_torch_mlir
from tests.support import ROOT

opt, UPDATE = test_opt_driver.opt, test_opt_driver.UPDATE
OP = "!transform.any_op"
TO = f": ({OP}) -> {OP}"
RUN = "--transform-interpreter"
PRELOAD = "--transform-preload-library=transform-library-paths=lib.mlir"
WHOLE = "{bufferize_function_boundaries = true}"
# Upstream refuses this loop, so whatever bufferizes it is insitu.
SWAP = """func.func @swap(%a: tensor<2xi32>, %b: tensor<2xi32>, %n: index) -> tensor<2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a, %q = %b) -> (tensor<2xi32>, tensor<2xi32>) {
    %s = linalg.add ins(%p, %q : tensor<2xi32>, tensor<2xi32>) outs(%p : tensor<2xi32>) -> tensor<2xi32>
    scf.yield %q, %s : tensor<2xi32>, tensor<2xi32>
  }
  return %r#1 : tensor<2xi32>
}
"""
OTHER = SWAP.replace("@swap", "@other")
TEMPORARY = """func.func @f(%x: i1, %i: index, %n: index) -> i1 {
  %e = tensor.empty(%n) : tensor<?xi1>
  %t = tensor.insert %x into %e[%i] : tensor<?xi1>
  %y = tensor.extract %t[%n] : tensor<?xi1>
  return %y : i1
}
"""
UNKNOWN = """func.func @f() -> tensor<2xf32> {
  %0 = "my.op"() : () -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
"""


def sequence(*steps, name="__transform_main", arguments=f"%root: {OP} {{transform.consumed}}"):
    body = "\n".join(steps)
    return f"transform.named_sequence @{name}({arguments}) {{\n{body}\ntransform.yield\n}}\n"


def module(*parts):
    return f"module attributes {{transform.with_named_sequence}} {{\n{''.join(parts)}}}\n"


def script(*steps):
    """One that only reads its root."""
    return module(sequence(*steps, arguments=f"%root: {OP} {{transform.readonly}}"))


def match(result, name, within="%root"):
    return f'{result} = transform.structured.match ops{{["{name}"]}} in {within} {TO}'


def bufferize(target="%root", options="", result="%done"):
    return f"{result} = transform.bufferization.one_shot_bufferize {target} {options} {TO}"


def apply(name, target="%root", options="", result="%done"):
    options = options and f"with options = {{{options}}}"
    return f'{result} = transform.apply_registered_pass "{name}" {options} to {target} {TO}'


FUNCTIONS = match("%fs", "func.func")


def succeeded(result):
    assert (result.status, result.err) == (0, "")
    return result.out


def is_bufferized(text):
    return "linalg.add" in text and "-> tensor<2xi32>\n" not in text and "outs(" in text


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("cases/*")), ids=lambda p: p.stem
)
def test_case(opt, path):
    if (checker := shutil.which("FileCheck-22")) is None:
        pytest.skip("needs FileCheck")
    text = path.read_text()
    flags = text.partition("FileCheck %s")[2].partition("\n")[0].split()
    subprocess.run([checker, path, *flags], input=succeeded(opt(text, RUN)), text=True, check=True)


ROUTES = {
    "module": module(sequence(bufferize(options=WHOLE))),
    "functions": script(FUNCTIONS, bufferize("%fs")),
    "pass": script(FUNCTIONS, apply("one-shot-bufferize", "%fs")),
    "foreach": script(FUNCTIONS, f"transform.foreach %fs : {OP} {{ ^bb0(%f: {OP}): {bufferize('%f')} }}"),
    "sequence": script(FUNCTIONS, f"transform.sequence %fs : {OP} failures(propagate) {{ ^bb0(%f: {OP}): {bufferize('%f')} }}"),
    "includes": module(
        sequence(bufferize(), name="inner"),
        sequence(f"transform.include @inner failures(propagate) (%root) : ({OP}) -> ()", name="outer"),
        sequence(f"transform.include @outer failures(propagate) (%root) : ({OP}) -> ()"),
    ),
    "foreach_match": module(
        f"""transform.named_sequence @is_function(%op: {OP} {{transform.readonly}}) -> {OP} {{
          transform.match.operation_name %op ["func.func"] : {OP}
          transform.yield %op : {OP} }}\n""",
        sequence(bufferize(), name="act"),
        sequence(f"%new = transform.foreach_match in %root @is_function -> @act {TO}"),
    ),
    "interpreter": module(
        sequence(bufferize(), name="inner"),
        sequence(apply("transform-interpreter", options='"entry-point" = "inner"')),
    ),
}  # fmt: skip


@pytest.mark.parametrize("route", ROUTES)
def test_insitu_bufferizes_and_the_script_stays(opt, route):
    text = SWAP + OTHER + ROUTES[route]
    before, after = succeeded(opt(text)), succeeded(opt(text, RUN))
    assert is_bufferized(after) and not is_bufferized(before)
    assert after.partition("module attributes")[2] == before.partition("module attributes")[2]
    assert "insitu." not in after and "target_tag" not in after


@pytest.mark.parametrize("route", sorted(ROUTES.keys() - {"interpreter"}))
def test_a_library_is_no_way_to_upstreams_pass(opt, route):
    Path("lib.mlir").write_bytes(b"\xef\xbb\xbf" + ROUTES[route].replace("\n", "\r\n").encode())
    assert is_bufferized(succeeded(opt(SWAP + OTHER, PRELOAD, RUN)))


def test_a_folder_of_libraries_defines_what_the_script_declares(opt):
    Path("my libs").mkdir()
    Path("my libs/a.mlir").write_text(module(sequence(bufferize(), name="lower")))
    declared = f"transform.named_sequence private @lower(%root: {OP} {{transform.consumed}})\n"
    call = f"transform.include @lower failures(propagate) (%root) : ({OP}) -> ()"
    text = SWAP + module(declared, sequence(call))
    flag = "--transform-preload-library=transform-library-paths='my libs'"
    assert is_bufferized(succeeded(opt(text, flag, RUN)))


def include(name):
    return f"transform.include @{name} failures(propagate) (%root) : ({OP}) -> ()"


def declaration(name, effect="consumed"):
    return f"transform.named_sequence private @{name}(%root: {OP} {{transform.{effect}}})\n"


@pytest.mark.parametrize("is_in_library", [True, False])
def test_a_sequence_that_draws_a_warning_links(opt, is_in_library):
    idle = module(sequence(FUNCTIONS, bufferize("%fs")))
    other = module(sequence(name="other", arguments=""))
    Path("lib.mlir").write_text(idle if is_in_library else other)
    result = opt(SWAP + ("" if is_in_library else idle), PRELOAD, RUN)
    assert result.status == 0 and is_bufferized(result.out)
    assert result.err.count("is not consumed") == 1


def test_private_sequences_of_one_name_stay_apart(opt):
    def helper(step):
        return sequence(step, name="helper").replace("@helper", "private @helper")

    lower = sequence(include("helper"), name="lower")
    Path("lib.mlir").write_text(module(helper(bufferize()), lower))
    steps = [include("lower").replace("%root", "%fs")]
    main = sequence(FUNCTIONS, *steps, arguments=f"%root: {OP} {{transform.readonly}}")
    text = SWAP + module(helper(apply("cse")), declaration("lower"), main)
    assert is_bufferized(succeeded(opt(text, PRELOAD, RUN)))


@pytest.mark.parametrize(
    ("own", "library", "said"),
    [
        (declaration("lower", "readonly"), sequence(bufferize(), name="lower"), "another signature"),
        (declaration("lower"), sequence(name="lower", arguments=""), "another signature"),
        (sequence(bufferize(), name="lower"), sequence(bufferize(), name="lower"), "defined twice"),
        (declaration("lower"), declaration("__transform_main") + sequence(include("__transform_main"), name="lower"), "recursion"),
    ],
)  # fmt: skip
def test_sequences_that_do_not_fit_together_are_refused(opt, own, library, said):
    Path("lib.mlir").write_text(module(library))
    result = opt(SWAP + module(own, sequence(include("lower"))), PRELOAD, RUN)
    assert result.status == 1 and said in result.err and ": error: cannot link" in result.err


def test_a_bad_library_is_refused_at_its_place(opt):
    assert opt(SWAP, PRELOAD, RUN).err.startswith("lib.mlir: error: cannot read it")
    Path("lib.mlir").write_text("\nnonsense")
    assert opt(SWAP, PRELOAD, RUN).err.startswith("lib.mlir:2:1: error:")
    Path("lib.mlir").write_text(ROUTES["module"])
    assert "cannot link" in opt(SWAP, PRELOAD, PRELOAD, RUN).err
    assert "name: absent" in opt(SWAP, PRELOAD, f"{RUN}=entry-point=absent").err


@pytest.mark.parametrize("inner", ["transform-interpreter", "transform-preload-library"])
def test_no_script_runs_in_the_options_of_a_pass(opt, inner):
    result = opt(SWAP + ROUTES["module"], f"--composite-fixed-point-pass=pipeline={inner}")
    assert result.status == 1 and f"{inner} cannot run inside the options" in result.err


def test_the_interpreters_options_hold(opt):
    tagged = SWAP.replace("{\n", 'attributes {transform.target_tag = "it"} {\n', 1)
    arguments = f"%root: {OP} {{transform.consumed}}, %adds: {OP} {{transform.readonly}}, %n: !transform.param<i64> {{transform.readonly}}"
    note = f'transform.annotate %adds "seen" = %n : {OP}, !transform.param<i64>'
    text = tagged + OTHER + module(sequence(note, bufferize(), name="go", arguments=arguments))
    options = "entry-point=go debug-payload-root-tag=it debug-bind-trailing-args=linalg.add,#7"
    first, _, second = succeeded(opt(text, f"{RUN}={options}")).partition("@other")
    assert is_bufferized(first) and "seen = 7" in first and 'target_tag = "it"' in first
    assert not is_bufferized(second) and "seen = 7" not in second


def test_a_nested_interpreter_runs_on_each_function(opt):
    Path("lib.mlir").write_text(module(sequence(bufferize())))
    passes = "transform-preload-library{transform-library-paths=lib.mlir},func.func(transform-interpreter)"
    assert is_bufferized(succeeded(opt(SWAP + OTHER, f"--pass-pipeline=builtin.module({passes})")))


def test_older_handles_and_params_live_on(opt):
    steps = [
        FUNCTIONS,
        f"%one, %two = transform.split_handle %fs : ({OP}) -> ({OP}, {OP})",
        match("%add", "linalg.add", "%two"),
        "%p = transform.param.constant 5 -> !transform.param<i64>",
        bufferize("%one"),
        f'transform.annotate %add "kept" = %p : {OP}, !transform.param<i64>',
        f'transform.annotate %done "returned" : {OP}',
    ]
    first, _, second = succeeded(opt(SWAP + OTHER + script(*steps), RUN)).partition("@other")
    assert "attributes {returned}" in first and "linalg.add {kept = 5" in second


def test_a_handle_into_the_target_dies_as_upstream(opt):
    steps = [FUNCTIONS, match("%add", "linalg.add"), bufferize("%fs")]
    result = opt(SWAP + script(*steps, f'transform.annotate %add "x" : {OP}'), RUN)
    assert result.status == 1 and "invalidated by a previously executed" in result.err


@pytest.mark.parametrize(
    ("target", "options", "flag"),
    [
        ("%root", WHOLE, ""),
        ("layout{IdentityLayoutMap} %root", WHOLE, "function-boundary-type-conversion=identity-layout-map"),
        ("layout{FullyDynamicLayoutMap} %root", WHOLE, "function-boundary-type-conversion=fully-dynamic-layout-map"),
        ("layout{InferLayoutMap} %root", WHOLE, ""),
        ("%root", WHOLE[:-1] + ", test_analysis_only = true, print_conflicts = true, dump_alias_sets = true}", "test-analysis-only print-conflicts dump-alias-sets"),
        ("%root", WHOLE[:-1] + ", allow_return_allocs_from_loops = true, allow_unknown_ops = true, check_parallel_regions = false}", "allow-unknown-ops check-parallel-regions=false"),
    ],
)  # fmt: skip
def test_the_op_gives_what_the_pass_gives(opt, target, options, flag):
    Path("lib.mlir").write_text(module(sequence(bufferize(target, options))))
    text = SWAP + TEMPORARY
    expected = succeeded(opt(text, f"--one-shot-bufferize=bufferize-function-boundaries {flag}"))
    assert succeeded(opt(text, PRELOAD, RUN)) == expected


def test_a_pass_takes_options_from_attributes_and_params(opt):
    step = f"""%p = transform.param.constant 16 -> !transform.any_param
      %done = transform.apply_registered_pass "insitu-bufferize"
        with options = {{"buffer-alignment" = %p, "deallocate" = false, "dialect-filter" = ["tensor", "func"]}}
        to %root : ({OP}, !transform.any_param) -> {OP}"""
    out = succeeded(opt(TEMPORARY + module(sequence(step)), RUN))
    assert "{alignment = 16 :" in out and "memref.dealloc" not in out


def test_a_param_may_hold_a_list(opt):
    step = f"""%a = transform.param.constant "swap" -> !transform.any_param
      %b = transform.param.constant "other" -> !transform.any_param
      %both = transform.merge_handles %a, %b : !transform.any_param
      %done = transform.apply_registered_pass "one-shot-bufferize"
        with options = {{"bufferize-function-boundaries" = true, "no-analysis-func-filter" = %both}}
        to %root : ({OP}, !transform.any_param) -> {OP}"""
    flag = "--one-shot-bufferize=bufferize-function-boundaries no-analysis-func-filter=swap,other"
    text = SWAP + OTHER + module(sequence(step))
    assert succeeded(opt(text, RUN)) == succeeded(opt(text, flag))


def test_the_commands_copy_op_holds_in_a_script(opt):
    out = succeeded(opt(SWAP + ROUTES["functions"], RUN, "--copy-op=linalg.copy"))
    assert "linalg.copy" in out and "memref.copy " not in out


def test_eliminating_empty_tensors_keeps_every_handle(opt):
    text = """func.func @f(%t: tensor<8xf32>, %x: f32) -> tensor<8xf32> {
      %e = tensor.empty() : tensor<4xf32>
      %f = linalg.fill ins(%x : f32) outs(%e : tensor<4xf32>) -> tensor<4xf32>
      %r = tensor.insert_slice %f into %t[1] [4] [1] : tensor<4xf32> into tensor<8xf32>
      return %r : tensor<8xf32>
    }"""
    eliminate = f"transform.bufferization.eliminate_empty_tensors %root : {OP}"
    steps = [match("%e", "tensor.empty"), eliminate, f'transform.annotate %e "old" : {OP}']
    out = succeeded(opt(text + script(*steps), RUN))
    assert "outs(%extracted_slice" in out and "tensor.empty() {old}" in out


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([match("%add", "linalg.add"), bufferize("%add")], "in.mlir:13:9: error: expected module or function"),
        ([match("%loop", "scf.for"), apply("one-shot-bufferize", "%loop")], "in.mlir:13:9: error: expected module or function"),
        ([match("%add", "linalg.add"), apply("eliminate-empty-tensors", "%add")], "in.mlir:13:9: error: expected module or function"),
        ([FUNCTIONS, apply("insitu-bufferize", "%fs", '"nonsense" = 1')], "in.mlir:13:9: error: insitu-bufferize has no option"),
        ([FUNCTIONS, bufferize("%fs", '{memcpy_op = "linalg.copy"}'), apply("sparsifier", "%done", result="%x")], "in.mlir:14:6: error: sparsifier"),
        ([FUNCTIONS, apply("composite-fixed-point-pass", "%fs", '"pipeline" = "sparsifier"')], "in.mlir:13:9: error: sparsifier"),
        ([FUNCTIONS, apply("composite-fixed-point-pass", "%fs", '"pipeline" = "one-shot-bufferize"')], "cannot run inside"),
    ],
)  # fmt: skip
def test_a_wrong_step_is_refused_at_its_place(opt, steps, said):
    result = opt(SWAP + script(*steps), RUN, "-o", "out.mlir")
    assert result.status == 1 and said in result.err and not Path("out.mlir").exists()


def test_no_pipeline_bufferizes_a_loop_apart_from_its_function(opt):
    result = opt(SWAP, "-p", "builtin.module(func.func(scf.for(one-shot-bufferize)))")
    assert result.status == 1 and "in.mlir:4:10: error: expected a module or a func" in result.err


def test_a_trial_on_a_copy_is_refused_even_if_another_alternative_works(opt):
    tries = f"transform.alternatives %fs : {OP} {{ ^bb0(%f: {OP}): {bufferize('%f')} }}, {{ ^bb0(%f: {OP}): }}"
    result = opt(SWAP + script(FUNCTIONS, tries), RUN)
    assert result.status == 1 and result.err.startswith("in.mlir:13:")
    assert "split the script" in result.err


def test_a_failure_names_both_ops_and_can_be_suppressed(opt):
    text = UNKNOWN + script(FUNCTIONS, bufferize("%fs"))
    result = opt(text, RUN, "--allow-unregistered-dialect")
    assert result.status == 1 and result.err.startswith("in.mlir:2:8: error:")
    assert "in.mlir:8:9: error: bufferization failed" in result.err
    quiet = (
        f"transform.sequence %fs : {OP} failures(suppress) {{ ^bb0(%f: {OP}): {bufferize('%f')} }}"
    )
    text = UNKNOWN + script(FUNCTIONS, quiet)
    result = opt(text, RUN, "--allow-unregistered-dialect")
    assert (result.status, result.out) == (0, opt(text, "--allow-unregistered-dialect").out)


def test_frees_that_a_script_placed_are_known_in_it_and_after_it(opt):
    freeing = apply("insitu-bufferize")
    again = apply("buffer-deallocation-pipeline", "%done", result="%x")
    assert "free buffers again" in opt(TEMPORARY + module(sequence(freeing, again)), RUN).err
    after = opt(TEMPORARY + module(sequence(freeing)), RUN, "--buffer-deallocation-pipeline")
    assert "free buffers again" in after.err
    out = succeeded(opt(TEMPORARY + module(sequence(bufferize(options=WHOLE), again)), RUN))
    assert out.count("memref.dealloc") == 1


def test_the_hoisting_transform_is_refused_only_once_frees_are_placed(opt):
    text = TEMPORARY + script(FUNCTIONS, f"transform.bufferization.buffer_loop_hoisting %fs : {OP}")
    result = opt(text, "--insitu-bufferize", RUN)
    assert result.err.startswith("in.mlir:10:1: error:") and "would break the frees" in result.err
    assert "memref.alloc" in succeeded(opt(text, "--insitu-bufferize=deallocate=false", RUN))


def test_a_script_lowers_the_narrow_buffers_that_it_made(opt):
    lower = apply("finalize-memref-to-llvm", "%done", result="%x")
    out = succeeded(opt(TEMPORARY + module(sequence(apply("insitu-bufferize"), lower)), RUN))
    assert "llvm.trunc" in out and "memref.load" not in out


def test_a_script_tiles_bufferizes_frees_and_lowers(tmp_path):
    tile = (
        f"%t:2 = transform.structured.tile_using_for %add tile_sizes [1] : ({OP}) -> ({OP}, {OP})"
    )
    passes = "buffer-deallocation-pipeline convert-bufferization-to-memref convert-linalg-to-loops"
    passes += " expand-strided-metadata lower-affine convert-scf-to-cf convert-to-llvm"
    steps = [match("%add", "linalg.add"), tile, bufferize(options=WHOLE, result="%r0")]
    steps += [apply(name, f"%r{n}", result=f"%r{n + 1}") for n, name in enumerate(passes.split())]
    (path := tmp_path / "in.mlir").write_text(module(SWAP, sequence(*steps)))
    # In a process of its own, since MLIR aborts if a pass extends the context too late.
    command = [Path(sys.executable).with_name("insitu-opt"), path, RUN]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "llvm.func @swap" in done.stdout and "memref.load" not in done.stdout


def test_python_runs_a_schedule_again_and_again_and_leaves_the_context_clean():
    with ir.Context() as context:
        schedule, threads = ir.Module.parse(ROUTES["module"]), context.get_num_threads()
        for _ in range(2):
            payload = ir.Module.parse(SWAP)
            insitu.apply_schedule(payload, schedule)
            assert is_bufferized(str(payload)) and payload.operation.verify()
        assert context.get_num_threads() == threads and not context.emit_error_diagnostics
        plain = ir.Module.parse(script())
        before = str(plain)
        PassManager.parse("any(transform-interpreter)").run(plain.operation)
        assert str(plain) == before


def test_python_gives_the_module_back_after_a_failure():
    with ir.Context():
        steps = [bufferize(), match("%add", "linalg.add", "%done"), bufferize("%add", result="%x")]
        payload = ir.Module.parse(SWAP + module(sequence(*steps)))
        before = str(payload)
        with pytest.raises(insitu.InsituError, match="expected module or function") as raised:
            insitu.apply_schedule(payload)
        assert raised.value.place.line == 14 and str(payload) == before
        with pytest.raises(insitu.InsituError, match="another context"):
            insitu.apply_schedule(payload, ir.Module.parse(script(), ir.Context()))
        with pytest.raises(insitu.InsituError, match="expected an MLIR module"):
            insitu.apply_schedule(payload, "lib.mlir")


def test_python_does_not_reach_a_library_that_mlir_holds(tmp_path):
    (path := tmp_path / "lib.mlir").write_text(module(sequence(bufferize(), name="lower")))
    declared = f"transform.named_sequence private @lower(%root: {OP} {{transform.consumed}})\n"
    call = f"transform.include @lower failures(propagate) (%root) : ({OP}) -> ()"
    with ir.Context():
        payload = ir.Module.parse(TEMPORARY + module(declared, sequence(call)))
        preload = f"any(transform-preload-library{{transform-library-paths={path}}})"
        PassManager.parse(preload).run(payload.operation)
        with pytest.raises(insitu.InsituError, match="unresolved external"):
            insitu.apply_schedule(payload)


@pytest.mark.stacks
@pytest.mark.parametrize(
    "package",
    [
        pytest.param("iree.compiler", marks=needs_iree),
        pytest.param("torch_mlir", marks=needs_torch_mlir),
    ],
)
def test_python_runs_on_other_bindings(package):
    # In generic form, since the op's own syntax differs between versions.
    options = (
        "<{bufferize_function_boundaries = true, function_boundary_type_conversion = 1 : i32}>"
    )
    step = f'%done = "transform.bufferization.one_shot_bufferize"(%root) {options} {TO}'
    again = f"""%p = transform.param.constant true -> !transform.any_param
      %a = transform.param.constant "f" -> !transform.any_param
      %both = transform.merge_handles %a, %a : !transform.any_param
      %x = transform.apply_registered_pass "insitu-bufferize"
        with options = {{"donate" = %p, "no-analysis-func-filter" = %both}}
        to %done : ({OP}, !transform.any_param, !transform.any_param) -> {OP}"""
    schedule = module(sequence(step, again))
    code = f"""import insitu; from {package} import ir
with ir.Context():
    payload = ir.Module.parse({UPDATE!r})
    insitu.apply_schedule(payload, ir.Module.parse({schedule!r}))
    print(payload)"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "@f(%arg0: memref<4xf32>," in done.stdout, done.stderr
