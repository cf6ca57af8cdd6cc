"""The runtime, on programs that are written on memrefs or bufferized by MLIR's own passes."""

import gc
import math
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mlir import ir
from mlir.passmanager import PassManager
from numpy.testing import assert_allclose, assert_array_equal

from insitu.runtime.engine import Engine
from insitu.runtime.heap import CheckingHeap, HeapReport
from insitu.runtime.inputs import seeded_inputs
from insitu.runtime.program import Program
from insitu.support.errors import InsituError

UPSTREAM = (
    "builtin.module(one-shot-bufferize{bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map},buffer-deallocation-pipeline)"
)
CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(5))


def parse(source):
    return ir.Module.parse(source.replace("CONSTANTS", CONSTANTS), ir.Context())


def jit(source, **keywords):
    return Program(parse(source), **{"opt_level": 0, **keywords})


def jit_tensors(source, **keywords):
    module = parse(source)
    PassManager.parse(UPSTREAM, module.context).run(module.operation)
    return Program(module, **{"opt_level": 0, **keywords})


def printed(source):
    pieces = []
    jit(source, on_print=pieces.append).main()
    return "".join(pieces)


def cloner(type_, name="f"):
    return f"""func.func @{name}(%a: {type_}) -> {type_} {{
      %b = bufferization.clone %a : {type_} to {type_}
      return %b : {type_}
    }}"""


def identity(type_):
    return f"func.func @f(%a: {type_}) -> {type_} {{ return %a : {type_} }}"


def grid(*shape, dtype=np.int32):
    return np.arange(math.prod(shape), dtype=dtype).reshape(shape)


@pytest.fixture(params=["malloc", "checking heap"])
def heap(request):
    checking = CheckingHeap() if request.param == "checking heap" else None
    yield checking
    assert checking is None or checking.report().is_clean


# Values in and out.

SCALARS = [
    ("i1", True),
    ("i4", -8),
    ("ui4", 15),
    ("i8", -128),
    ("f64", 0.1),
    ("ui8", 255),
    ("complex<f32>", 1 - 2j),
    ("i16", -300),
    ("i24", -(2**23)),
    ("f16", 1.5),
    ("i32", 2**31 - 1),
    ("bf16", -2.5),
    ("i64", -(2**63)),
    ("f32", 0.25),
    ("ui64", 2**64 - 1),
    ("index", -7),
    ("complex<f64>", 0.1j),
]


def test_every_scalar_type_passes_through_one_call():
    types = ", ".join(type_ for type_, _ in SCALARS)
    names = [f"%a{n}" for n in range(len(SCALARS))]
    arguments = ", ".join(f"%a{n}: {type_}" for n, (type_, _) in enumerate(SCALARS))
    program = jit(
        f"func.func @f({arguments}) -> ({types}) {{ return {', '.join(names)} : {types} }}"
    )
    values = tuple(value for _, value in SCALARS)
    results = program.f(*values)
    assert results == values
    assert list(map(type, results)) == list(map(type, values))


@pytest.mark.parametrize(("element", "value"), SCALARS)
def test_every_element_type_is_loaded_and_stored(element, value, heap):
    f = jit_tensors(
        f"""func.func @f(%t: tensor<3x{element}>) -> tensor<3x{element}> {{
          %empty = tensor.empty() : tensor<3x{element}>
          %r = linalg.copy ins(%t : tensor<3x{element}>) outs(%empty : tensor<3x{element}>) -> tensor<3x{element}>
          return %r : tensor<3x{element}>
        }}""",
        heap=heap,
    ).f
    array = np.array([value, 0, value], f.arguments[0].dtype)
    assert_array_equal(f(array), array, strict=True)


@pytest.mark.parametrize(
    ("sizes", "shape"),
    [
        ("", ()),
        ("0x3x", (0, 3)),
        ("?x2x?x", (3, 2, 4)),
        ("?x?x", (2, 0)),
        ("*x", (2, 3)),
        ("*x", ()),
    ],
)
def test_shapes(sizes, shape, heap):
    result = jit(cloner(f"memref<{sizes}i32>"), heap=heap).f(grid(*shape))
    assert_array_equal(result, grid(*shape), strict=True)


def test_awkward_arrays_are_read_correctly():
    f = jit(cloner("memref<?x?xi32>")).f
    misaligned = np.frombuffer(b"x" + grid(6).tobytes(), np.int32, offset=1).reshape(2, 3)
    swapped = grid(2, 3).astype(np.dtype(np.int32).newbyteorder())
    broadcast = np.broadcast_to(np.int32(7), (2, 2))
    for array in (grid(3, 4).T, grid(4, 6)[::-1, ::2], misaligned, swapped, broadcast):
        assert_array_equal(f(array), array)


def test_numbers_and_rank_zero_arrays_stand_for_each_other():
    assert jit(cloner("memref<f32>")).f(2) == 2.0
    f = jit(identity("i32")).f
    assert [f(np.int64(3)), f(np.array(4, np.uint8))] == [3, 4]


@pytest.mark.parametrize(
    "layout", ["[?, ?], offset: ?", "[1, 8], offset: 5", "[?, 2]", "[3, -1], offset: 2"]
)
def test_strided_arguments(layout):
    type_ = f"memref<2x3xi32, strided<{layout}>>"
    f = jit(f"""func.func @f(%a: {type_}) -> memref<2x3xi32> {{
      %b = memref.alloc() : memref<2x3xi32>
      memref.copy %a, %b : {type_} to memref<2x3xi32>
      return %b : memref<2x3xi32>
    }}""").f
    for array in (grid(2, 3), grid(3, 8).T[:2], grid(4, 6)[::-2, ::2]):
        assert_array_equal(f(array), array)


@pytest.mark.parametrize(
    ("type_", "value", "message"),
    [
        ("memref<2xi32>", np.zeros(2), "must have dtype int32, not float64"),
        ("memref<2xi32>", grid(2, 1), "must have rank 1, but has shape (2, 1)"),
        ("memref<?x2xi32>", grid(2, 3), "must have shape (?, 2), not (2, 3)"),
        ("memref<2xi32>", [1, 2], "must be a NumPy array, not list"),
        ("memref<1xi4>", np.array([8], np.int8), "must lie between -8 and 7"),
        (
            "memref<2xi32, strided<[0]>>",
            grid(2),
            "has different values in elements that its layout overlaps",
        ),
        ("i8", 128, "must lie between -128 and 127"),
        ("i1", 2, "must lie between 0 and 1"),
        ("index", 1.0, "must be an integer, not float"),
        ("f32", "1", "must be a real number, not str"),
        ("f32", grid(2), "must be a scalar, but has shape (2,)"),
        ("f16", 1e9, "is too large for f16"),
    ],
)
def test_a_wrong_argument_is_named(type_, value, message):
    f = jit(f"func.func @f(%first: i32, %a: {type_}) {{ return }}").f
    with pytest.raises(InsituError) as error:
        f(0, value)
    assert (
        str(error.value) == f"-:1:1: error: argument 1 of @f {message}\nnote: its type is {type_}"
    )


def test_a_wrong_argument_count():
    with pytest.raises(InsituError, match="@f takes 1 argument, but got 0"):
        jit(identity("i32")).f()


# Programs.


def test_dropping_a_program_frees_its_machine_code_at_once(monkeypatch):
    engines = weakref.WeakSet()
    entry = Engine.entry
    monkeypatch.setattr(Engine, "entry", lambda self, name: engines.add(self) or entry(self, name))
    f = jit(cloner("memref<4xi32>"), heap=CheckingHeap()).f
    assert (f(grid(4)).sum(), len(engines)) == (6, 1)
    del f
    assert not engines


def test_functions_are_found_by_any_name():
    names = ["functions", "free", "malloc", "printI64", "a b.é"]
    source = "\n".join(cloner("memref<2xi32>", f'"{name}"') for name in names)
    program = jit(f"{source} func.func private @hidden() {{ return }}")
    assert list(program.functions) == names
    assert [program[name](grid(2)).tolist() for name in names] == [[0, 1]] * len(names)
    assert program.free is program["free"]
    assert not hasattr(program, "hidden")
    with pytest.raises(InsituError, match="no public function @hidden"):
        program["hidden"]


def test_nested_modules():
    program = jit(f"{identity('i8')} module @inner {{ {identity('f32')} }}")
    assert (program.f(1), program["inner::f"](0.5)) == (1, 0.5)


def test_an_uncallable_function_does_not_stop_the_others():
    program = jit(identity("vector<4xf32>") + "func.func @g() { return }")
    assert program.g() is None
    with pytest.raises(InsituError, match="@f cannot be called from Python: argument 0 is vector"):
        program.f(np.zeros(4, np.float32))


def test_the_module_is_unchanged():
    module = parse(cloner("memref<4xi1, 1>"))
    before = str(module)
    Program(module, heap=CheckingHeap())
    assert str(module) == before


@pytest.mark.parametrize(
    ("declaration", "use", "message"),
    [
        ("func.func private @exit()", "call @exit() : () -> ()", "@exit, which has no definition"),
        ('memref.global "private" @g : memref<i8>', "%g = memref.get_global @g : memref<i8> memref.store %x, %g[] : memref<i8>", "@g, which has no definition"),
        ("", "%t = tensor.splat %x : tensor<2xi8> %y = tensor.extract %t[%i] : tensor<2xi8> %z = tensor.insert %x into %t[%i] : tensor<2xi8> %w = tensor.extract %z[%j] : tensor<2xi8> vector.print %w : i8", "no lowering to LLVM for this 'tensor."),
    ],
)  # fmt: skip
def test_what_cannot_run_is_a_located_and_quiet_error(declaration, use, message, capfd):
    with pytest.raises(InsituError, match=message) as error:
        jit(f"{declaration} func.func @f(%x: i8, %i: index, %j: index) {{\n{use}\nreturn }}")
    assert error.value.place.line == 2
    assert capfd.readouterr() == ("", "")


def test_weights_without_data_are_an_error(capfd):
    with pytest.raises(InsituError, match="resource"):
        jit_tensors("""func.func @f() -> tensor<2xi32> {
          %w = arith.constant dense_resource<missing> : tensor<2xi32>
          return %w : tensor<2xi32>
        }""")
    assert capfd.readouterr() == ("", "")


def test_the_math_library_defines_external_functions():
    program = jit("""func.func private @hypot(f64, f64) -> f64
    func.func private @never_called()
    func.func @f(%a: f64, %b: f64) -> f64 {
      %callee = constant @hypot : (f64, f64) -> f64
      %r = call_indirect %callee(%a, %b) : (f64, f64) -> f64
      return %r : f64
    }""")
    assert program.f(3, 4) == 5


@pytest.mark.parametrize("opt_level", [0, 2])
def test_a_failed_assertion_raises_and_the_program_lives_on(opt_level):
    f = jit(
        """func.func private @check(%ok: i1) {
          cf.assert %ok, "too big"
          return
        }
        func.func @f(%n: index) -> index {
          CONSTANTS
          scf.for %i = %c0 to %n step %c1 {
            %ok = arith.cmpi slt, %i, %c4 : index
            func.call @check(%ok) : (i1) -> ()
          }
          %nonzero = arith.cmpi ne, %n, %c0 : index
          %witness = shape.cstr_require %nonzero, "empty"
          %r = shape.assuming %witness -> index { shape.assuming_yield %n : index }
          return %r : index
        }""",
        opt_level=opt_level,
    ).f
    with pytest.raises(InsituError, match="-:2:11: error: assertion failed: too big"):
        f(9)
    with pytest.raises(InsituError, match="assertion failed: empty"):
        f(0)
    assert f(4) == 4


def test_threads_may_share_a_function(heap):
    f = jit(cloner("memref<?xi32>"), heap=heap).f
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: f(grid(n)).sum(), range(200))) == [
            sum(range(n)) for n in range(200)
        ]


def test_seeded_inputs_are_repeatable_and_safe_as_indices():
    f = jit(
        "func.func @f(%a: memref<2x?xf32>, %b: memref<?xi64>, %i: index, %c: i1, %z: memref<*xcomplex<f32>>) { return }"
    ).f
    for seed in range(20):
        a, b, i, *_ = inputs = seeded_inputs(f, seed)
        assert a.shape == (2, len(b))
        assert {i, *b} <= {0, 1}
        assert_array_equal(seeded_inputs(f, seed)[0], a)
        assert f(*inputs) is None
    assert not np.array_equal(seeded_inputs(f, 0)[0], seeded_inputs(f, 1)[0])


# Ownership.

REVERSE_INTO = """func.func @f(%out: memref<4xi32>, %in: memref<4xi32>) RESULTS {
  affine.for %i = 0 to 4 {
    %x = affine.load %in[3 - %i] : memref<4xi32>
    affine.store %x, %out[%i] : memref<4xi32>
  }
  return VALUES
}"""
DONATING = REVERSE_INTO.replace("RESULTS", "-> (memref<4xi32> {insitu.donated = 0})").replace(
    "VALUES", "%out : memref<4xi32>"
)
STORING = REVERSE_INTO.replace("RESULTS", "").replace("VALUES", "")


def test_a_donated_argument_is_returned_itself(heap):
    out = np.zeros(4, np.int32)
    assert jit(DONATING, heap=heap).f(out, grid(4)) is out
    assert out.tolist() == [3, 2, 1, 0]


def test_a_donated_view_keeps_its_argument_alive():
    f = jit("""func.func @f(%a: memref<2x2xi32>) -> (memref<4xi32> {insitu.donated = 0}) {
      %flat = memref.collapse_shape %a [[0, 1]] : memref<2x2xi32> into memref<4xi32>
      return %flat : memref<4xi32>
    }""").f
    argument = grid(2, 2)
    alive, result = weakref.ref(argument), f(argument)
    del argument
    assert np.shares_memory(result, alive())
    assert result.tolist() == [0, 1, 2, 3]


def test_a_read_only_array_is_never_overwritten():
    out = np.zeros(4, np.int32)
    out.flags.writeable = False
    assert jit(DONATING).f(out, grid(4)).tolist() == [3, 2, 1, 0]
    jit(STORING, written={"f": [0]}).f(out, grid(4))
    assert not out.any()


@pytest.mark.parametrize(("out", "in_"), [(0, 0), (0, 1), (1, 0)])
def test_overlapping_arguments(out, in_):
    expected = grid(5)[in_ : in_ + 4][::-1]
    memory = grid(5)
    assert_array_equal(jit(DONATING).f(memory[out : out + 4], memory[in_ : in_ + 4]), expected)
    memory = grid(5)
    jit(STORING, written={"f": [0]}).f(memory[out : out + 4], memory[in_ : in_ + 4])
    assert_array_equal(memory[out : out + 4], expected)


def test_stores_reach_a_non_contiguous_argument():
    memory = np.zeros(8, np.int32)
    jit(STORING, written={"f": [0]}).f(memory[::2], grid(4))
    assert memory.tolist() == [3, 0, 2, 0, 1, 0, 0, 0]


def test_a_borrowed_result_is_copied_and_not_freed(heap):
    argument = grid(4)
    result = jit(identity("memref<4xi32>"), heap=heap, borrowed={"f": [0]}).f(argument)
    assert_array_equal(result, argument)
    assert not np.shares_memory(result, argument)


def test_a_result_outlives_its_program_and_is_freed_with_its_last_view(monkeypatch):
    freed = []
    monkeypatch.setattr("insitu.runtime.descriptors.Allocation._free", freed.append)
    program = jit(cloner("memref<4xi32>"))
    function = weakref.ref(program.f)
    view = program.f(grid(4))[2:]
    del program
    assert function() is None
    gc.collect()
    assert (view.tolist(), len(freed)) == ([2, 3], 0)
    del view
    assert len(freed) == 1


# The checking heap.


def heap_report(body, **keywords):
    checking = CheckingHeap(**keywords)
    program = jit(
        f"func.func @f(%arg: memref<3xi32>) {{ CONSTANTS\n%x = arith.constant 1 : i32\n{body}\nreturn }}",
        heap=checking,
    )
    program.f(grid(3))
    return checking.report()


ALLOC = "%a = memref.alloc() {alignment = 64} : memref<3xi32>\n"
FREE = "memref.dealloc %a : memref<3xi32>\n"
STORE = "memref.store %x, %a[%c0] : memref<3xi32>\n"


def test_peak_bytes_hold_no_padding():
    body = f"""{ALLOC}
      %b = memref.alloc(%c3) : memref<?xcomplex<f64>>
      memref.dealloc %b : memref<?xcomplex<f64>>
      %c = memref.alloc() : memref<5xi1>
      memref.dealloc %c : memref<5xi1>
      {FREE}"""
    assert heap_report(body) == HeapReport(3, 12 + 48, 0, 0, 0, 0, 0)


@pytest.mark.parametrize(
    ("body", "faults"),
    [
        (ALLOC + STORE, {"leaks": 1, "leaked_bytes": 12}),
        (ALLOC + FREE + FREE, {"bad_frees": 1}),
        (ALLOC + FREE + "memref.dealloc %arg : memref<3xi32>", {"bad_frees": 1}),
        (ALLOC + FREE + STORE, {"writes_after_free": 1}),
        (ALLOC + "memref.store %x, %a[%c3] : memref<3xi32>\n" + FREE, {"overruns": 1}),
    ],
)
def test_memory_faults_are_counted(body, faults):
    none = dict.fromkeys(("leaks", "leaked_bytes", "bad_frees", "writes_after_free", "overruns"), 0)
    report = heap_report(body)
    assert report == HeapReport(allocations=1, peak_bytes=12, **{**none, **faults})
    assert not report.is_clean


def test_a_fault_is_remembered_after_its_buffer_leaves_quarantine():
    body = ALLOC + FREE + STORE + (ALLOC + FREE).replace("%a", "%b")
    assert heap_report(body, quarantine_bytes=0).writes_after_free == 1


def test_new_and_freed_memory_is_poisoned():
    new, freed = jit(
        """func.func @f(%x: f32) -> (f32, f32) {
          %a = memref.alloc() : memref<f32>
          %new = memref.load %a[] : memref<f32>
          memref.store %x, %a[] : memref<f32>
          memref.dealloc %a : memref<f32>
          %freed = memref.load %a[] : memref<f32>
          return %new, %freed : f32, f32
        }""",
        heap=CheckingHeap(),
    ).f(1)
    assert max(new, freed) < -1e37


def test_a_result_that_is_not_fresh_is_a_bad_free_and_no_crash():
    checking = CheckingHeap()
    for each in (None, checking):
        assert jit(identity("memref<2xi32>"), heap=each).f(grid(2)).tolist() == [0, 1]
    assert checking.report().bad_frees == 1


# Printing.


def test_vector_print():
    values = {
        "true": "1",
        "-3 : i8": "-3",
        "5 : index": "5",
        "1.0e10 : f32": "1e+10",
        "0.1 : f64": "0.1",
        "0xFFC00000 : f32": "-nan",
        "1.5 : f16": "1.5",
        "2.5 : bf16": "2.5",
        "dense<[[1, 2], [3, 4]]> : vector<2x2xi32>": "( ( 1, 2 ), ( 3, 4 ) )",
        "dense<[true, false]> : vector<2xi1>": "( 1, 0 )",
    }
    body = "".join(
        f"%v{n} = arith.constant {value}\nvector.print %v{n} : {value.partition(' : ')[2] or 'i1'}\n"
        for n, value in enumerate(values)
    )
    text = printed(f'func.func @main() {{ {body} vector.print str "é\\n"\nreturn }}')
    assert text.splitlines() == [*values.values(), "é"]


def test_print_memref():
    text = printed("""memref.global "private" constant @g : memref<2x2xf32> = dense<[[1.0, 2.5], [3.0, 4.0]]>
    func.func private @printMemrefF32(memref<*xf32>) attributes {llvm.emit_c_interface}
    func.func @main() {
      %g = memref.get_global @g : memref<2x2xf32>
      %any = memref.cast %g : memref<2x2xf32> to memref<*xf32>
      call @printMemrefF32(%any) : (memref<*xf32>) -> ()
      return
    }""")
    assert text.endswith(
        "rank = 2 offset = 0 sizes = [2, 2] strides = [2, 1] data = \n[[1,   2.5], \n [3,   4]]\n"
    )


def test_printing_goes_to_stdout_and_its_errors_reach_the_caller(capsys):
    source = "func.func @f(%x: i32) { vector.print %x : i32\nreturn }"
    jit(source).f(7)

    def closed(text):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        jit(source, on_print=closed).f(7)
    assert capsys.readouterr() == ("7\n", "")


# Lowering.


@pytest.mark.parametrize("space", ["", ", 1", ', "fast"'])
@pytest.mark.parametrize("is_ranked", [True, False])
def test_strided_copies(space, is_ranked, heap):
    window, whole = f"memref<2x2xi32, strided<[4, 2], offset: 1>{space}>", f"memref<2x2xi32{space}>"
    source, target = (window, whole) if is_ranked else [f"memref<*xi32{space}>"] * 2
    f = jit(
        f"""func.func @f(%a: memref<2x4xi32{space}>) -> memref<2x2xi32> {{
          %window = memref.subview %a[0, 1] [2, 2] [1, 2] : memref<2x4xi32{space}> to {window}
          %b = memref.alloc() : {whole}
          %source = memref.cast %window : {window} to {source}
          %target = memref.cast %b : {whole} to {target}
          memref.copy %source, %target : {source} to {target}
          %r = memref.memory_space_cast %b : {whole} to memref<2x2xi32>
          return %r : memref<2x2xi32>
        }}""",
        heap=heap,
    ).f
    assert f(grid(2, 4)).tolist() == [[1, 3], [5, 7]]


def test_views_and_weights():
    f = jit(
        """memref.global "private" constant @w : memref<2xindex> = dense<[3, 2]>
    memref.global "private" constant @bytes : memref<24xi8> = dense_resource<blob>
    func.func @f() -> memref<2x3xi32> {
      CONSTANTS
      %shape = memref.get_global @w : memref<2xindex>
      %bytes = memref.get_global @bytes : memref<24xi8>
      %flat = memref.view %bytes[%c0][] : memref<24xi8> to memref<6xi32>
      %rows = memref.reshape %flat(%shape) : (memref<6xi32>, memref<2xindex>) -> memref<?x?xi32>
      %columns = memref.transpose %rows (i, j) -> (j, i) : memref<?x?xi32> to memref<?x?xi32, strided<[1, ?]>>
      %r = memref.alloc() : memref<2x3xi32>
      memref.copy %columns, %r : memref<?x?xi32, strided<[1, ?]>> to memref<2x3xi32>
      return %r : memref<2x3xi32>
    }
    {-# dialect_resources: {builtin: {blob: "0x04000000BLOB"}} #-}""".replace(
            "BLOB", grid(6).tobytes().hex()
        )
    ).f
    assert_array_equal(f(), grid(3, 2).T)


@pytest.mark.parametrize(
    ("element", "dense", "expected"),
    [("i1", "true, false, true", [1, 0, 1]), ("i4", "1, -2, 3", [1, -2, 3])],
)
def test_narrow_constants(element, dense, expected):
    f = jit_tensors(f"""func.func @f() -> tensor<3x{element}> {{
      %t = arith.constant dense<[{dense}]> : tensor<3x{element}>
      return %t : tensor<3x{element}>
    }}""").f
    assert f().tolist() == expected


def test_one_dimension_expands_into_two_dynamic_ones():
    f = jit("""func.func @f(%a: memref<2x?xi32>, %m: index, %n: index) -> memref<2x?x2x?xi32> {
      %b = bufferization.clone %a : memref<2x?xi32> to memref<2x?xi32>
      %r = memref.expand_shape %b [[0], [1, 2, 3]] output_shape [2, %m, 2, %n] : memref<2x?xi32> into memref<2x?x2x?xi32>
      return %r : memref<2x?x2x?xi32>
    }""").f
    assert_array_equal(f(grid(2, 24), 3, 4), grid(2, 3, 2, 4))


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax(axis):
    x = grid(2, 3, dtype=np.float32) ** 2 + 500
    expected = np.exp(x - x.max(axis, keepdims=True))
    jit(f"""func.func @f(%a: memref<?x3xf32>) {{
      linalg.softmax dimension({axis}) ins(%a : memref<?x3xf32>) outs(%a : memref<?x3xf32>)
      return
    }}""").f(x)
    assert_allclose(x, expected / expected.sum(axis, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("opt_level", [0, 2])
@pytest.mark.parametrize(
    ("type_", "tolerance"), [("f64", 1e-12), ("f32", 1e-5), ("f16", 1e-2), ("bf16", 5e-2)]
)
def test_math(type_, tolerance, opt_level):
    unary = {
        name: getattr(math, name)
        for name in ("erf", "erfc", "tanh", "tan", "asinh", "acos", "cbrt", "expm1", "log1p")
    }
    cases = {f"math.{name} %x : {type_}": function(0.5) for name, function in unary.items()}
    cases[f"math.rsqrt %x : {type_}"] = 0.5**-0.5
    cases[f"math.atan2 %x, %x : {type_}"] = math.pi / 4
    cases[f"math.fpowi %x, %n : {type_}, i64"] = 0.125
    cases[f"math.clampf %x to [%x, %x] : {type_}"] = 0.5
    cases[f"arith.mulf %x, %x : {type_}"] = 0.25
    cases[f"arith.sitofp %cube : i64 to {type_}"] = 27
    if type_ != "f64":
        cases[f"arith.truncf %y : f64 to {type_}"] = -1.3
    body = "\n".join(f"%r{n} = {op}" for n, op in enumerate(cases))
    types = ", ".join([type_] * len(cases))
    f = jit(
        f"""func.func @f(%x: {type_}, %y: f64, %n: i64) -> ({types}) {{
          %cube = math.ipowi %n, %n : i64
          {body}
          return {", ".join(f"%r{n}" for n in range(len(cases)))} : {types}
        }}""",
        opt_level=opt_level,
    ).f
    assert_allclose(f(0.5, -1.3, 3), list(cases.values()), rtol=tolerance)


def test_complex_index_and_poison():
    f = jit("""func.func @f(%z: complex<f64>, %n: index) -> (complex<f64>, index, index) {
      CONSTANTS
      %exp = complex.exp %z : complex<f64>
      %r = complex.div %exp, %z : complex<f64>
      %up = index.ceildivs %n, %c4
      %poison = ub.poison : index
      %positive = arith.cmpi sgt, %n, %c0 : index
      %down = arith.floordivsi %n, %c4 : index
      %chosen = arith.select %positive, %down, %poison : index
      return %r, %up, %chosen : complex<f64>, index, index
    }""").f
    assert f(1 + 2j, 9) == (pytest.approx(np.exp(1 + 2j) / (1 + 2j)), 3, 2)


def test_structured_control_flow():
    f = jit("""func.func @f(%a: memref<4xindex>) -> index {
      CONSTANTS
      scf.forall (%i) in (4) {
        %v = scf.index_switch %i -> index
          case 1 { scf.yield %c4 : index }
          default {
            %same = scf.execute_region -> index { cf.br ^next
              ^next: scf.yield %i : index }
            scf.yield %same : index
          }
        memref.store %v, %a[%i] : memref<4xindex>
      }
      %sum = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init (%c0) -> index {
        %v = memref.load %a[%i] : memref<4xindex>
        scf.reduce(%v : index) { ^bb0(%x: index, %y: index):
          %s = arith.addi %x, %y : index
          scf.reduce.return %s : index }
      }
      return %sum : index
    }""").f
    assert f(np.zeros(4, np.int64)) == 0 + 4 + 2 + 3


def test_vector_transfers():
    f = jit("""func.func @f(%a: memref<?x?xi32>, %out: memref<3x3xi32>) -> i32 {
      CONSTANTS
      %pad = arith.constant -1 : i32
      %v = vector.transfer_read %a[%c0, %c0], %pad {permutation_map = affine_map<(i, j) -> (j, i)>} : memref<?x?xi32>, vector<3x3xi32>
      %mask = vector.create_mask %c2, %c3 : vector<3x3xi1>
      vector.mask %mask { vector.transfer_write %v, %out[%c0, %c0] : vector<3x3xi32>, memref<3x3xi32> } : vector<3x3xi1>
      %sum = vector.multi_reduction <add>, %v, %pad [0, 1] : vector<3x3xi32> to i32
      return %sum : i32
    }""").f
    out = np.full((3, 3), 9, np.int32)
    assert f(grid(2, 3), out) == 15 - 4
    assert out.tolist() == [[0, 3, -1], [1, 4, -1], [9, 9, 9]]


def test_a_vector_of_booleans_takes_a_byte_an_element():
    f = jit("""func.func @f(%a: memref<?xi1>, %out: memref<4xi1>) {
      CONSTANTS
      %true = arith.constant true
      %v = vector.transfer_read %a[%c0], %true : memref<?xi1>, vector<4xi1>
      vector.transfer_write %v, %out[%c0] : vector<4xi1>, memref<4xi1>
      return
    }""").f
    out = np.zeros(4, bool)
    f(np.array([False, True, False]), out)
    assert out.tolist() == [False, True, False, True]


@pytest.mark.parametrize("lanes", ["4", "2x2"])
@pytest.mark.parametrize("layout", ["", ", strided<[?, ?], offset: ?>"])
def test_gather_and_scatter(lanes, layout):
    base, vector, mask = f"memref<2x3xi32{layout}>", f"vector<{lanes}xi32>", f"vector<{lanes}xi1>"
    f = jit(
        f"""func.func @f(%a: {base}, %out: {base}) {{
          CONSTANTS
          %flat = arith.constant dense<[4, 0, 2, 1]> : vector<4xi32>
          %flat_mask = arith.constant dense<[true, true, false, true]> : vector<4xi1>
          %at = vector.shape_cast %flat : vector<4xi32> to {vector}
          %mask = vector.shape_cast %flat_mask : vector<4xi1> to {mask}
          %v = vector.gather %a[%c0, %c1] [%at], %mask, %at : {base}, {vector}, {mask}, {vector} into {vector}
          vector.scatter %out[%c0, %c0] [%at], %mask, %v : {base}, {vector}, {mask}, {vector}
          return
        }}""",
        written={"f": [1]},
    ).f
    out = np.zeros((3, 2), np.int32).T
    f(np.asfortranarray(grid(2, 3) * 10), out)
    assert out.tolist() == [[10, 20, 0], [0, 50, 0]]


def test_a_gather_from_a_memref_of_no_dimensions():
    f = jit("""func.func @f(%a: memref<i32>) -> i32 {
      %at = arith.constant dense<0> : vector<2x2xi32>
      %mask = arith.constant dense<true> : vector<2x2xi1>
      %v = vector.gather %a[] [%at], %mask, %at : memref<i32>, vector<2x2xi32>, vector<2x2xi1>, vector<2x2xi32> into vector<2x2xi32>
      %last = vector.extract %v[1, 1] : i32 from vector<2x2xi32>
      return %last : i32
    }""").f
    assert f(np.array(7, np.int32)) == 7


def test_a_softmax_of_integers_is_refused_at_its_own_line():
    with pytest.raises(InsituError, match=r":2:\d+: error: .*no lowering .* 'linalg.softmax'"):
        jit("""func.func @f(%a: memref<3xi32>) {
          linalg.softmax dimension(0) ins(%a : memref<3xi32>) outs(%a : memref<3xi32>)
          return
        }""")


def test_a_long_loop_does_not_grow_the_stack():
    f = jit("""func.func private @rank(%any: memref<*xindex>) -> index {
      %rank = memref.rank %any : memref<*xindex>
      return %rank : index
    }
    func.func @f(%n: index, %size: index) -> index {
      CONSTANTS
      %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %c0) -> index {
        %fixed = memref.alloca() : memref<64xindex>
        %any = memref.cast %fixed : memref<64xindex> to memref<*xindex>
        %rank = func.call @rank(%any) : (memref<*xindex>) -> index
        %one = memref.alloca_scope -> index {
          %sized = memref.alloca(%size) : memref<?xindex>
          linalg.fill ins(%rank : index) outs(%sized : memref<?xindex>)
          %first = memref.load %sized[%c0] : memref<?xindex>
          memref.alloca_scope.return %first : index
        }
        %next = arith.addi %sum, %one : index
        scf.yield %next : index
      }
      return %total : index
    }""").f
    assert f(1_000_000, 4) == 1_000_000


def test_an_alloca_that_a_loop_carries_stays_distinct():
    f = jit("""func.func @f(%first: memref<index>) -> index {
      CONSTANTS
      %last, %sum = scf.for %i = %c1 to %c4 step %c1 iter_args(%old = %first, %so_far = %c0) -> (memref<index>, index) {
        %new = memref.alloca() : memref<index>
        memref.store %i, %new[] : memref<index>
        %x = memref.load %old[] : memref<index>
        %next = arith.addi %so_far, %x : index
        scf.yield %new, %next : memref<index>, index
      }
      return %sum : index
    }""").f
    assert f(10) == 10 + 1 + 2


@pytest.mark.parametrize("opt_level", [0, 2])
def test_a_program_that_upstream_bufferized(opt_level, heap):
    power = jit_tensors(
        """func.func @power(%m: tensor<3x3xf32>, %n: index) -> tensor<3x3xf32> {
          CONSTANTS
          %zero = arith.constant dense<0.0> : tensor<3x3xf32>
          %r = scf.for %i = %c1 to %n step %c1 iter_args(%p = %m) -> tensor<3x3xf32> {
            %next = linalg.matmul ins(%p, %m : tensor<3x3xf32>, tensor<3x3xf32>) outs(%zero : tensor<3x3xf32>) -> tensor<3x3xf32>
            %kept = linalg.copy ins(%next : tensor<3x3xf32>) outs(%p : tensor<3x3xf32>) -> tensor<3x3xf32>
            scf.yield %kept : tensor<3x3xf32>
          }
          return %r : tensor<3x3xf32>
        }""",
        heap=heap,
        opt_level=opt_level,
    ).power
    m = grid(3, 3, dtype=np.float32)
    assert_array_equal(power(m, 3), m @ m @ m)
