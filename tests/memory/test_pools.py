"""No heap in loops: buffers on the stack, and loops that alternate between two."""

from collections import Counter

import pytest
from mlir import ir

import insitu
from insitu.api.steps import make_plan
from insitu.explain.stats import measure
from insitu.memory.storage import Pool
from insitu.support.options import Options
from tests.check.corruptions import changed, complaint, edited
from tests.native import LOWER, llvm_directory, needs_upstream, pipe
from tests.stages import Subject
from tests.support import DROP_IN, Compiled, bufferized, ops_in, parse

CONSTANTS = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
"""
T, D = "tensor<4xi32>", "tensor<?xi32>"
LOOPS = {"scf.for", "scf.forall", "scf.parallel", "scf.while", "affine.for", "linalg.generic"}


def turned(new, old, type_=T, size=None):
    """`new` is `old` reversed, plus 1. So it cannot be built where `old` is."""
    length = f"%{new}_n = tensor.dim %{old}, %c0 : {type_}"
    return f"""{length}
    %{new} = tensor.generate {size or f"%{new}_n" if "?" in type_ else ""} {{
    ^bb0(%j: index):
      %last = arith.subi %{new}_n, %c1 : index
      %at = arith.subi %last, %j : index
      %x = tensor.extract %{old}[%at] : {type_}
      %y = arith.addi %x, %one : i32
      tensor.yield %y : i32
    }} : {type_}"""


def after(turns, start=(1, 2, 3, 4)):
    return [x + turns for x in (start[::-1] if turns % 2 else start)]


def in_loops(text, **options):
    """How often each op occurs inside a loop."""
    names = Counter()

    def note(op):
        parent = op.parent
        while parent is not None and parent.name not in LOOPS:
            parent = parent.parent
        names[op.name] += parent is not None
        return ir.WalkResult.ADVANCE

    module = bufferized(text, **options)
    module.operation.walk(note)
    return names


def figures(text, **options):
    module = parse(text)
    return measure(make_plan(module.operation, Options(**options))).total


def counted(type_, init, step):
    return f"""%r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %{init}) -> {type_} {{
      {step}
      scf.yield %b : {type_}
    }}"""


def loops(type_, init):
    """Each turns %init by %n times, and gives %r."""
    step = turned("b", "a", type_)
    yield "for", counted(type_, init, step)
    yield (
        "affine",
        f"""%r = affine.for %i = 0 to %n iter_args(%a = %{init}) -> {type_} {{
          {step}
          affine.yield %b : {type_}
        }}""",
    )
    yield (
        "while",
        f"""%count, %r = scf.while (%i = %c0, %p = %{init}) : (index, {type_}) -> (index, {type_}) {{
          %more = arith.cmpi slt, %i, %n : index
          scf.condition(%more) %i, %p : index, {type_}
        }} do {{
        ^bb0(%i: index, %a: {type_}):
          {step}
          %next = arith.addi %i, %c1 : index
          scf.yield %next, %b : index, {type_}
        }}""",
    )
    inner = f"""%b = scf.for %k = %c0 to %c1 step %c1 iter_args(%p = %a) -> {type_} {{
      {turned("q", "p", type_)}
      scf.yield %q : {type_}
    }}"""
    yield "nested", counted(type_, init, inner)
    branch = f"""%always = arith.cmpi slt, %i, %n : index
    %b = scf.if %always -> {type_} {{
      {turned("q", "a", type_)}
      scf.yield %q : {type_}
    }} else {{
      scf.yield %a : {type_}
    }}"""
    yield "branch", counted(type_, init, branch)


def returning(type_, body):
    return f"""func.func @main(%t: {type_}, %n: index) -> {type_} {{
      {CONSTANTS} {body}
      return %r : {type_}
    }}"""


@pytest.mark.parametrize("type_", [T, D])
@pytest.mark.parametrize("kind", dict(loops(T, "t")))
@pytest.mark.parametrize("init", ["argument", "donated", "new"])
def test_a_loop_alternates_between_two_buffers(type_, kind, init):
    is_new = init == "new"
    body = dict(loops(type_, "u" if is_new else "t"))[kind]
    text = returning(type_, turned("u", "t", type_) * is_new + "\n" + body)
    options = {"donate": init == "donated"}
    inside = in_loops(text, **options)
    assert not (inside["memref.alloc"] or inside["memref.dealloc"] or inside["memref.copy"])
    main = Compiled(text, **options)
    for trips in (0, 1, 2, 5):
        assert main([1, 2, 3, 4], trips) == after(trips + is_new)
    if type_ == T:
        assert figures(text, **options).peak == 2 * 16


def test_a_size_that_changes_is_allocated_on_each_trip():
    step = f"%b = tensor.concat dim(0) %a, %t : ({D}, {D}) -> {D}"
    text = returning(D, counted(D, "t", step))
    assert in_loops(text)["memref.alloc"] == 1
    assert Compiled(text)([1, 2], 2) == [1, 2] * 3


def test_an_init_of_another_size_is_freed_and_is_no_slot():
    step = f"""%x = tensor.extract %a[%c0] : {D}
    %y = arith.addi %x, %one : i32
    %b = tensor.splat %y[%c3] : {D}"""
    text = returning(D, turned("u", "t", D) + counted(D, "u", step))
    assert in_loops(text)["memref.alloc"] == 0
    main = Compiled(text)
    assert [main([1, 2], trips) for trips in (0, 1, 2)] == [[3, 2], [4] * 3, [5] * 3]


def test_a_temporary_takes_the_slot_that_is_vacant():
    text = returning(T, counted(T, "t", turned("p", "a") + "\n" + turned("b", "p")))
    assert figures(text, stack_limit=0).peak == 2 * 16
    main = Compiled(text, stack_limit=0)
    assert [main([1, 2, 3, 4], trips) for trips in range(3)] == [*map(after, (0, 2, 4))]


def test_the_last_two_tensors_take_three_slots():
    body = f"""%r, %s = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t, %p = %t) -> ({T}, {T}) {{
      {turned("b", "p")}
      scf.yield %b, %a : {T}, {T}
    }}"""
    text = returning(T, body)
    assert in_loops(text)["memref.alloc"] == 0
    main = Compiled(text)
    assert [main([1, 2, 3, 4], trips) for trips in range(6)] == [*map(after, (0, 1, 1, 2, 2, 3))]


# Each makes temporaries from %t, and adds one of their elements to %m.
ADD = """%old = memref.load %m[] : memref<i32>
  %sum = arith.addi %old, %e : i32
  memref.store %sum, %m[] : memref<i32>"""
FIXED = f"{turned('b', 't')}\n %e = tensor.extract %b[%c0] : {T}\n {ADD}"
BOUNDED = f"""%size = affine.min affine_map<(d0)[s0] -> (s0 - d0, 4)>(%i)[%n]
  %tile = tensor.extract_slice %t[0] [%size] [1] : {T} to {D}
  {turned("b", "tile", D)}
  %end = arith.subi %size, %c1 : index
  %first = tensor.extract %b[%end] : {D}
  %three = arith.constant 3 : i32
  %e = arith.addi %first, %three : i32
  {ADD}"""
CHOSEN = f"""%is_first = arith.cmpi eq, %i, %c0 : index
  %r = scf.if %is_first -> {T} {{
    {turned("b", "t")}
    scf.yield %b : {T}
  }} else {{
    %five = arith.constant dense<5> : {T}
    scf.yield %five : {T}
  }}
  %e = tensor.extract %r[%c0] : {T}
  {ADD}"""
CARRIED = f"""%r = scf.for %k = %c0 to %c4 step %c1 iter_args(%a = %t) -> {T} {{
    {turned("b", "a")}
    scf.yield %b : {T}
  }}
  %e = tensor.extract %r[%c0] : {T}
  {ADD}"""
BODIES = {"fixed": FIXED, "bounded": BOUNDED, "chosen": CHOSEN, "carried": CARRIED}
AROUND = {
    "for": "scf.for %i = %c0 to %n step %c1 { BODY }",
    "affine": "affine.for %i = 0 to %n { BODY }",
    "forall": "scf.forall (%i) in (%n) { BODY }",
    "parallel": "scf.parallel (%i) = (%c0) to (%n) step (%c1) { BODY }",
    "call": f"""scf.for %i = %c0 to %n step %c1 {{
      func.call @step(%t, %m, %i, %n) : ({T}, memref<i32>, index, index) -> ()
    }}""",
    "cf": """cf.br ^head(%c0 : index)
    ^head(%i: index):
      BODY
      %next = arith.addi %i, %c1 : index
      %more = arith.cmpi slt, %next, %n : index
      cf.cond_br %more, ^head(%next : index), ^done
    ^done:""",
}


def summing(around, body, trips):
    """Prints 5 times the trips."""
    step = f"""func.func private @step(%t: {T}, %m: memref<i32>, %i: index, %n: index) {{
      {CONSTANTS} {body}
      return
    }}"""
    return f"""{step * ("@step" in around)}
    func.func @main() {{
      {CONSTANTS}
      %n = arith.constant {trips} : index
      %t = arith.constant dense<[1, 2, 3, 4]> : {T}
      %m = memref.alloca() : memref<i32>
      memref.store %zero, %m[] : memref<i32>
      {around.replace("BODY", body)}
      %total = memref.load %m[] : memref<i32>
      vector.print %total : i32
      return
    }}"""


@pytest.mark.parametrize("around", AROUND)
@pytest.mark.parametrize("body", BODIES)
def test_small_buffers_in_loops_take_no_heap_and_a_bounded_stack(around, body):
    text = summing(AROUND[around], BODIES[body], 1_000_000)
    assert ops_in(bufferized(text))["memref.alloc"] == 0
    main = Compiled(text)
    main.program.main()
    assert "".join(main.printed).split() == ["5000000"]
    total = figures(text)
    assert (total.allocations, total.peak, total.stack) == (0, 0, 128 if body == "carried" else 64)


@needs_upstream
@pytest.mark.parametrize("first", ["--cse", "--canonicalize", "--inline"])
@pytest.mark.parametrize("around", ["for", "forall", "parallel", "call"])
def test_the_stack_does_not_grow_under_upstreams_lowering(around, first):
    text = str(bufferized(summing(AROUND[around], CARRIED, 2_000_000)))
    libraries = sorted((llvm_directory() / "lib").glob("libmlir_*runner_utils.so.*"))
    flags = ["--entry-point-result=void", f"--shared-libs={','.join(map(str, libraries))}"]
    lowered = pipe(["mlir-opt-22", first, *LOWER], text).stdout
    assert pipe(["mlir-runner-22", "-e=main", *flags], lowered).stdout.split() == ["10000000"]


@needs_upstream
@pytest.mark.parametrize("after_it", ["--cse", "--canonicalize"])
def test_each_openmp_thread_has_its_own_slots(after_it):
    text = str(bufferized(summing(AROUND["parallel"], FIXED, 8)))
    lowered = pipe(["mlir-opt-22", "--convert-scf-to-openmp", after_it], text).stdout
    assert lowered.index("omp.parallel") < lowered.index(
        "memref<4xi32>\n", lowered.index("%alloca_")
    )


def test_the_body_of_an_element_has_a_stack():
    body = f"""%r = tensor.generate {{
    ^bb0(%i: index):
      {turned("b", "t")}
      %e = tensor.extract %b[%i] : {T}
      tensor.yield %e : i32
    }} : {T}"""
    assert in_loops(returning(T, body))["memref.alloc"] == 0
    assert Compiled(returning(T, body))([1, 2, 3, 4], 0) == after(1)


def test_what_runs_once_stays_on_the_heap():
    assert ops_in(bufferized(summing("BODY", FIXED, 1)))["memref.alloc"] == 1


@pytest.mark.parametrize("options", [{"stack_limit": 0}, {"stack_limit": 63}, DROP_IN])
def test_the_limit(options):
    text = summing(AROUND["forall"], FIXED, 1)
    assert in_loops(text, **options)["memref.alloc"] == 1
    assert in_loops(text, stack_limit=64)["memref.alloc"] == 0


def test_a_negative_limit_is_refused():
    with pytest.raises(insitu.InsituError, match="stack-limit"):
        Options(stack_limit=-1)


def test_a_hook_sees_every_buffer():
    def allocate(type_, sizes, alignment):
        return ir.Operation.create("test.alloc", [type_], sizes).result

    text = summing(AROUND["forall"], CARRIED, 1)
    inside = in_loops(text, hooks=insitu.Hooks(allocate=allocate))
    assert (inside["test.alloc"], inside["memref.alloca"]) == (1, 0)


def splat(name, count):
    return f"""%{name} = tensor.splat %one : tensor<{count}xi32>
    %{name}_x = tensor.extract %{name}[%i] : tensor<{count}xi32>
    vector.print %{name}_x : i32
    """


def test_buffers_that_are_never_live_together_share_a_slot():
    body = "".join(splat(f"s{n}", 1024 * (4 + n)) for n in range(8))
    text = summing(AROUND["forall"], body, 2)
    assert in_loops(text)["memref.alloca"] == 1
    assert figures(text).stack == 4096 * 11


def test_the_frames_of_successive_loops_do_not_add_up():
    loop = f"scf.forall (%i) in (%n) {{ {splat('s', 16000)} }}"
    main = Compiled(summing(loop * 150, "", 2))
    main()
    assert "".join(main.printed).split() == ["1"] * 300 + ["0"]


def test_a_function_that_returns_an_unranked_memref_does_not_pop_its_descriptor():
    text = f"""func.func private @f(%t: {T}, %i: index) -> tensor<*xi32> {{
      {CONSTANTS} {splat("s", 4)}
      %u = tensor.cast %t : {T} to tensor<*xi32>
      return %u : tensor<*xi32>
    }}"""
    call = f"%u = func.call @f(%t, %i) : ({T}, index) -> tensor<*xi32>"
    assert not ops_in(bufferized(text + summing(AROUND["for"], call, 2)))["llvm.intr.stackrestore"]


def test_a_chain_of_calls_shares_the_limit():
    call = "func.call @f{}(%i) : (index) -> ()"
    functions = "".join(
        f"""func.func private @f{n}(%i: index) {{
          {CONSTANTS} {splat("s", 6000)} {call.format(n - 1) * (n > 0)}
          return
        }}"""
        for n in range(10)
    )
    text = functions + summing(AROUND["for"], call.format(9), 2)
    assert figures(text).stack == 2 * 24000


def test_a_recursive_function_keeps_no_stack_across_its_call():
    text = f"""func.func @main(%n: index) {{
      {CONSTANTS}
      scf.for %i = %c0 to %n step %c1 {{
        {splat("s", 4)}
        func.call @main(%i) : (index) -> ()
      }}
      scf.forall (%i) in (%n) {{ {splat("s", 4)} }}
      return
    }}"""
    assert ops_in(bufferized(text))["memref.alloca"] == in_loops(text)["memref.alloca"] == 1


@pytest.mark.parametrize("body", [BOUNDED, CHOSEN, CARRIED])
def test_what_is_too_large_for_the_stack_is_hoisted(body):
    text = summing(AROUND["for"], body, 6)
    assert in_loops(text, stack_limit=0)["memref.alloc"] == 0
    main = Compiled(text, stack_limit=0)
    main()
    assert "".join(main.printed).split() == ["30"]


@pytest.mark.parametrize("space", ["private", "workgroup"])
@pytest.mark.parametrize(("size", "sizes"), [("4", ""), ("100000", ""), ("?", "%n")])
@pytest.mark.parametrize(
    "kernel",
    [
        """func.func @f(%n: index, %one: i32) {
          gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
                     threads(%i, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) { BODY gpu.terminator }
          return
        }""",
        """gpu.module @m { gpu.func @f(%n: index, %one: i32, %i: index) kernel { BODY gpu.return } }""",
        """func.func @f(%n: index, %one: i32) {
          scf.forall (%i) in (8) { BODY } {mapping = [#gpu.block<x>]}
          return
        }""",
    ],
)
def test_a_kernel_calls_no_allocator(kernel, space, size, sizes):
    type_ = f"tensor<{size}xi32>"
    body = f"""%e = bufferization.alloc_tensor({sizes}) {{memory_space = #gpu.address_space<{space}>}} : {type_}
    %f = tensor.insert %one into %e[%i] : {type_}
    %x = tensor.extract %f[%i] : {type_}
    vector.print %x : i32
    """
    ops = ops_in(bufferized(kernel.replace("BODY", body)))
    assert ops["memref.alloca"] == 1
    assert not (ops["memref.alloc"] or ops["memref.dealloc"] or ops["llvm.intr.stacksave"])


def repooled(planned, **fields):
    """The plan with these fields changed in its only pool."""
    (old,) = (edit for edit in planned.edits if isinstance(edit, Pool))
    new = Pool(**{name: getattr(old, name) for name in Pool.__slots__} | fields)
    draws = list(planned.edits.draws.values())
    return edited(planned, [old, *draws], [new, *(draw._replace(pool=new) for draw in draws)])


def first(table):
    return next(iter(table.values()))


def shrunk(planned):
    slot = first(planned.edits.slots)[0]
    slot.type = slot.type._replace(shape=(7,))
    return planned


def shared_by_iterations(planned):
    (slot,) = first(planned.edits.slots)
    slot.at = planned.function.blocks[0]
    return repooled(planned, at=slot.at)


def freed(planned):
    return changed(planned, first(planned.edits.frees)[0], keeps_memory=False)


ALTERNATING = returning(T, counted(T, "t", turned("b", "a")))
IN_PARALLEL = summing(AROUND["forall"], BOUNDED, 2)


@pytest.mark.parametrize(
    ("text", "spoil", "words"),
    [
        (ALTERNATING, lambda p: changed(p, first(p.edits.draws), avoids=()), "still live"),
        (ALTERNATING, lambda p: repooled(p, slots=first(p.edits.slots)[:1]), "no vacant slot"),
        (ALTERNATING, lambda p: repooled(p, leaving=()), "not in it"),
        (ALTERNATING, freed, "lies in a slot"),
        (IN_PARALLEL, lambda p: edited(p, [first(p.edits.pops)]), "grows the stack"),
        (IN_PARALLEL, shrunk, "does not fit"),
        (IN_PARALLEL, shared_by_iterations, "parallel iterations share"),
    ],
)
def test_the_checker_rejects_a_wrong_pool(text, spoil, words):
    s = Subject(text.replace("@main", "@f"))
    assert complaint(s.plan) is None
    s.plan.functions[s.function] = spoil(s.plan.functions[s.function])
    assert words in str(complaint(s.plan))
