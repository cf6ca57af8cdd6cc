"""Sizes as formulas of the arguments, held against what running programs see."""

from functools import cache
from math import prod

import numpy as np
import pytest

import insitu
from insitu.api.compiling import compile_module
from insitu.memory.capacities import Capacities
from insitu.program.formulas import Input, evaluate, formula_of, inputs_of, product, spell
from insitu.program.types import element_bytes
from insitu.support import limits
from insitu.support.op_builder import OpBuilder
from insitu.support.options import Options
from tests.fuzz.generator import ALL_FEATURES, FEATURES, sample_from_seed
from tests.fuzz.harness import copies_of
from tests.stages import Subject
from tests.support import CONTEXT, ir, parse


@cache
def capacities_of(function):
    def result_shapes(callee):
        if callee.recursive or len(callee.returns) != 1:
            return {}
        shapes = {o.index: capacities_of(callee).shape(o.value) for o in callee.returns[0].operands}
        shapes |= {n: (each,) for n, each in capacities_of(callee).returned_integers().items()}
        return {index: shape for index, shape in shapes.items() if shape is not None}

    return Capacities(function, result_shapes)


@pytest.fixture(autouse=True)
def _forget_functions():
    yield
    capacities_of.cache_clear()


def show_sizes(value, number, inputs, function):
    """Makes the program print `number`, the inputs and the tensor's sizes."""
    points = ir.InsertionPoint
    ip = points.after(value.op.ir) if value.op else points.at_block_begin(value.block.ir)
    b = OpBuilder(CONTEXT, ip, ir.Location.unknown(CONTEXT))
    b.load_dialects("vector", "memref", "arith")

    def read(of, dim):
        if dim is None:
            return b.convert("arith.index_cast", of, b.index_type)
        return b.value(f"{str(of.type)[:6]}.dim", b.index_type, of, b.index(dim))

    arguments = function.blocks[0].ir.arguments
    shown = [b.index(number), *[read(arguments[n], dim) for n, dim in inputs]]
    for each in [*shown, *[read(value.ir, dim) for dim in range(len(value.type.shape))]]:
        b.create("vector.print", [b.value("arith.index_cast", b.i64_type, each)])


def assert_holds_when_run(text, runs, entry="main"):
    """Gives the number of times that a size was compared."""
    module, claims, printed, compared = parse(text), [], [], 0
    for function in insitu.analyze(module).functions:
        capacities = capacities_of(function)
        for value in function.values:
            is_tensor = value.ir is not None and isinstance(value.ir.type, ir.RankedTensorType)
            most = capacities.most_bytes(value) if is_tensor and not value.type.is_static else None
            if most is not None:
                sizes = [most, *(capacities.shape(value) or ())]
                claims.append((value, function, sizes, inputs_of(sizes)))
    for number, (value, function, _, inputs) in enumerate(claims):
        show_sizes(value, number, inputs, function)
    program = compile_module(module, Options(), on_print=printed.append, opt_level=0)
    for arguments in runs:
        getattr(program, entry)(*copies_of(arguments))
    numbers = map(int, "".join(printed).split())
    for number in numbers:
        value, _, sizes, inputs = claims[number]
        most, *shape = evaluate(sizes, {each: next(numbers) for each in inputs})
        seen = [next(numbers) for _ in value.type.shape]
        assert shape in ([], seen), (value.place, [*map(spell, sizes)])
        assert most >= prod(seen) * element_bytes(value.type.plain.element), value.place
        compared += 1
    return compared


def assert_holds_for_seed(seed):
    features = FEATURES if seed % 2 else ALL_FEATURES - {"assertions", "poison", "tensor_landings"}
    sample = sample_from_seed(seed, size=20, features=features)
    if "?" not in sample.text or sample.may_conflict:
        return 0
    return assert_holds_when_run(sample.text, [inputs for inputs, _ in sample.runs])


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_random_programs(first):
    assert sum(map(assert_holds_for_seed, range(first, first + 10))) > 0


PRELUDE = """
!V = tensor<?xi32>  !M = tensor<?x?xi32>
func.func private @twice(%v: !V) -> !V {
  %r = tensor.concat dim(0) %v, %v : (!V, !V) -> !V
  return %r : !V
}
func.func private @measure(%v: !V, %n: index) -> (index, index) {
  %c0 = arith.constant 0 : index
  %d = tensor.dim %v, %c0 : !V
  %sum = arith.addi %d, %n : index
  %word = tensor.extract %v[%c0] : !V
  %data = arith.index_cast %word : i32 to index
  return %data, %sum : index, index
}
func.func @f(%v: !V, %m: !M, %n: index, %k: i32, %c: i1, %buffer: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0 : i32
  %d = tensor.dim %v, %c0 : !V
  %word = tensor.extract %v[%c0] : !V
  %data = arith.index_cast %word : i32 to index
  %coin = arith.cmpi eq, %data, %c2 : index
"""
RUNS = [
    [np.full(d, d // 2, np.int32), np.ones((2, d), np.int32), n, 3, d > 4, np.ones(3, np.int32)]
    for d, n in ((4, 0), (6, 2), (12, 3))
]
EMPTY = "\n%t = tensor.empty(%x) : !V"


def carrying(step, upper="%n"):
    return f"""%t = scf.for %i = %c0 to {upper} step %c1 iter_args(%a = %v) -> !V {{
      %length = tensor.dim %a, %c0 : !V
      {step}
      scf.yield %b : !V
    }}"""


def choosing(condition, other):
    return f"""%t = scf.if {condition} -> !V {{ scf.yield %v : !V }} else {{
      %e = tensor.empty({other}) : !V
      scf.yield %e : !V
    }}"""


def counting(test, size="%j", passed="%i"):
    return f"""scf.while (%i = %c0, %other = %d) : (index, index) -> (index, index) {{
      %goes_on = arith.cmpi {test} : index
      scf.condition(%goes_on) {passed}, %other : index, index
    }} do {{ ^bb0(%j: index, %same: index):
      %next = arith.addi %j, %c1 : index
      %t = tensor.empty({size}) : !V
      scf.yield %next, %same : index, index
    }}"""


MEASURED = "%r:2 = func.call @measure(%v, %n) : (!V, index) -> (index, index)\n"

# The body, whether the shape of %t is known, and its most elements in the last of the runs.
CASES = {
    "elementwise": ("%t = arith.addi %v, %v : !V", True, 12),
    "splat": ("%t = tensor.splat %zero[%n] : !V", True, 3),
    "collapse": ("%t = tensor.collapse_shape %m [[0, 1]] : !M into !V", True, 24),
    "expand": (
        """%h = arith.divui %d, %c2 : index
        %t = tensor.expand_shape %v [[0, 1]] output_shape [%h, 2] : !V into tensor<?x2xi32>""",
        True,
        12,
    ),
    "reshape": (
        """%s = tensor.from_elements %c1, %d : tensor<2xindex>
        %t = tensor.reshape %v(%s) : (!V, tensor<2xindex>) -> !M""",
        True,
        12,
    ),
    "reshape by data": (
        """%s = tensor.from_elements %c2, %data : tensor<2xindex>
        %t = tensor.reshape %v(%s) : (!V, tensor<2xindex>) -> !M""",
        False,
        12,
    ),
    "unranked": (
        """%u = tensor.cast %v : !V to tensor<*xi32>
        %w = arith.addi %u, %u : tensor<*xi32>
        %t = tensor.cast %w : tensor<*xi32> to !V""",
        True,
        12,
    ),
    "pad": (
        "%t = tensor.pad %v low[1] high[%n] { ^bb0(%i: index): tensor.yield %zero : i32 } : !V to !V",
        True,
        16,
    ),
    "call": ("%t = func.call @twice(%v) : (!V) -> !V", True, 24),
    "argument memref": ("%t = bufferization.to_tensor %buffer : memref<?xi32> to !V", True, 3),
    "allocation": (
        """%a = memref.alloc(%d) : memref<?xi32>
        %s = memref.subview %a[0] [%n] [1] : memref<?xi32> to memref<?xi32, strided<[1]>>
        %t = bufferization.to_tensor %s restrict : memref<?xi32, strided<[1]>> to !V""",
        True,
        3,
    ),
    "list of sizes": (
        """%s = arith.constant dense<[5, 7]> : tensor<2xi64>
        %e = tensor.extract %s[%c1] : tensor<2xi64>
        %x = arith.index_cast %e : i64 to index"""
        + EMPTY,
        True,
        7,
    ),
    "list that is filled in": (
        """%e = tensor.empty() : tensor<2xindex>
        %half = tensor.insert %d into %e[%c0] : tensor<2xindex>
        %s = tensor.insert %c1 into %half[%c1] : tensor<2xindex>
        %t = tensor.reshape %v(%s) : (!V, tensor<2xindex>) -> !M""",
        True,
        12,
    ),
    "list that is written anywhere": (
        """%e = tensor.from_elements %c1, %c1 : tensor<2xindex>
        %at = arith.andi %n, %c1 : index
        %s = tensor.insert %c4 into %e[%at] : tensor<2xindex>
        %x = tensor.extract %s[%c0] : tensor<2xindex>"""
        + EMPTY,
        False,
        None,
    ),
    "rank": ("%x = tensor.rank %m : !M" + EMPTY, True, 2),
    "affine": (
        "%x = affine.apply affine_map<(d)[s] -> (d ceildiv 5 * 5 - s mod 2)>(%d)[%n]" + EMPTY,
        True,
        14,
    ),
    "guarded division": (
        """%positive = arith.cmpi sgt, %n, %c0 : index
        %x = scf.if %positive -> index {
          %q = arith.divsi %d, %n : index
          scf.yield %q : index
        } else { scf.yield %c1 : index }"""
        + EMPTY,
        True,
        4,
    ),
    "data": ("%t = tensor.empty(%data) : !V", False, None),
    "a part of data": (
        """%two = arith.constant 2 : i32
        %half = arith.divui %word, %two : i32
        %x = arith.index_cast %half : i32 to index"""
        + EMPTY,
        False,
        None,
    ),
    "data or not": ("%x = arith.select %c, %data, %d : index" + EMPTY, False, None),
    "clamped data": ("%x = arith.minsi %data, %d : index" + EMPTY, False, 12),
    "data clamped by a select": (
        """%less = arith.cmpi sgt, %word, %k : i32
        %least = arith.select %less, %k, %word : i32
        %x = arith.index_cast %least : i32 to index"""
        + EMPTY,
        False,
        3,
    ),
    "slice by data": ("%t = tensor.extract_slice %v[0] [%data] [1] : !V to !V", False, 12),
    "tile": (
        """scf.for %i = %c0 to %n step %c4 {
          %x = affine.min affine_map<(i)[n] -> (n - i, 4)>(%i)[%n]
          %t = tensor.empty(%x) : !V
        }""",
        False,
        4,
    ),
    "triangle": (
        """scf.forall (%i) in (%d) {
          %x = arith.addi %i, %c1 : index
          %t = tensor.empty(%x) : !V
        }""",
        False,
        12,
    ),
    "a callee's integer": (MEASURED + "%t = tensor.empty(%r#1) : !V", True, 15),
    "a callee's data": (MEASURED + "%t = tensor.empty(%r#0) : !V", False, None),
    "a while counter": (counting("slt, %i, %d"), False, 11),
    "a while counter that gets to its limit": (counting("sge, %d, %i", size="%next"), False, 13),
    "a while counter up to data": (counting("slt, %i, %data"), False, None),
    "a number beside a while counter": (counting("slt, %i, %data", size="%same"), True, 12),
    "a number in a while counter's stead": (counting("slt, %i, %c1", passed="%data"), False, None),
    "arms that agree": (choosing("%coin", "%d"), True, 12),
    "arms that differ": (choosing("%coin", "%n"), False, 12),
    "arms that an argument chooses": (choosing("%c", "%n"), True, 12),
    "a loop that keeps its size": (carrying("%b = tensor.empty(%length) : !V"), True, 12),
    "a loop that shrinks": (
        carrying("%h = arith.divui %length, %c2 : index\n %b = tensor.empty(%h) : !V"),
        False,
        12,
    ),
    "a loop that appends": (
        carrying("%b = tensor.concat dim(0) %a, %v : (!V, !V) -> !V"),
        False,
        48,
    ),
    "a loop that doubles": (carrying("%b = func.call @twice(%a) : (!V) -> !V"), False, None),
    "a loop that appends by data": (
        carrying("%b = tensor.concat dim(0) %a, %v : (!V, !V) -> !V", upper="%data"),
        False,
        None,
    ),
}


def text_of(body):
    return f"{PRELUDE}{body}\nreturn }}"


def in_last_run(size):
    arguments = RUNS[-1]
    given = {n: arguments[n.argument] for n in inputs_of([size])}
    return evaluate([size], {n: x if n.dim is None else x.shape[n.dim] for n, x in given.items()})[
        0
    ]


@pytest.mark.parametrize(("body", "is_exact", "elements"), CASES.values(), ids=CASES)
def test_sizes_are_followed(body, is_exact, elements):
    s = Subject(text_of(body))
    capacities = capacities_of(s.function)
    most = capacities.most_bytes(s["%t"])
    assert (capacities.shape(s["%t"]) is not None) == is_exact
    assert (most and in_last_run(most) / 4) == elements
    assert assert_holds_when_run(text_of(body), RUNS, "f")


def test_a_search_that_gives_up_claims_nothing_wrong(monkeypatch):
    monkeypatch.setattr(limits.SEARCH, "size_rounds", 0)
    monkeypatch.setattr(limits.SEARCH, "formula_nodes", 0)
    for name in ("call", "a loop that shrinks", "a loop that appends"):
        assert assert_holds_when_run(text_of(CASES[name][0]), RUNS, "f")


SCALAR_OPS = [
    "addi",
    "subi",
    "muli",
    "divsi",
    "divui",
    "floordivsi",
    "ceildivsi",
    "ceildivui",
    "remsi",
    "remui",
    "minsi",
    "maxsi",
    "minui",
    "maxui",
    "andi",
    "ori",
    "xori",
    "shli",
    "shrsi",
    "shrui",
]
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]


@pytest.mark.parametrize("type_", ["i8", "i32", "i64"])
def test_each_scalar_op_is_computed_as_it_runs(type_):
    lines = [
        f"%{op} = arith.{op} %a, {'%s' if op[:2] == 'sh' else '%b'} : {type_}" for op in SCALAR_OPS
    ]
    lines += [f"%{p} = arith.cmpi {p}, %a, %b : {type_}" for p in PREDICATES]
    lines += [f"%{n} = arith.index_cast %{n[1:]} : {type_} to index" for n in ("ia", "ib")]
    lines += [f"%i{p} = index.cmp {p}(%ia, %ib)" for p in PREDICATES]
    named = [(op, type_) for op in SCALAR_OPS] + [
        (i + p, "i1") for p in PREDICATES for i in ("", "i")
    ]
    for name, of in named:
        for cast in ("index_cast", "index_castui"):
            lines.append(f"""%{name}.{cast} = arith.{cast} %{name} : {of} to index
            %{name}.{cast}.size = arith.remui %{name}.{cast}, %prime : index
            tensor.empty(%{name}.{cast}.size) : tensor<?xi8>""")
    body = "\n".join(lines)
    text = f"""func.func @main(%a: {type_}, %b: {type_}, %s: {type_}) {{
      %prime = arith.constant 251 : index
      {body}
      return }}"""
    most = 2 ** (int(type_[1:]) - 1) - 1
    numbers = [7, -7, 2, -2, most, -most]
    runs = [[a, b, abs(b) % 5] for a in [0, *numbers] for b in numbers]
    assert assert_holds_when_run(text, runs) == len(runs) * len(named) * 2


def test_a_callees_count_is_bounded_at_its_call():
    s = Subject(
        text_of("""%t = tensor.extract_slice %v[0] [%data] [1] : !V to !V
        %u = tensor.empty(%data) : !V
        %exact = func.call @twice(%v) : (!V) -> !V
        %bounded = func.call @twice(%t) : (!V) -> !V
        %unknown = func.call @twice(%u) : (!V) -> !V""")
    )
    size = product(8, formula_of(Input(0, 0)))
    found = [capacities_of(s.function).at_call(call, size) for call in s.function.calls]
    assert found == [size, size, None]


def test_trips():
    s = Subject(
        text_of("""scf.forall (%i, %j, %l) = (1, 0, 0) to (%d, 7, %n) step (4, 2, 1) {}
        scf.parallel (%i) = (%c0) to (%data) step (%c1) {}""")
    )
    loops = [op for op in s.function.ops if op.model.traits.parallel or op.name == "scf.parallel"]
    known, unknown = map(capacities_of(s.function).trips, loops)
    assert ([*map(in_last_run, known)], unknown) == ([3, 4, 3], None)


@pytest.mark.parametrize(
    ("body", "is_speculative"),
    [
        ("%t = tensor.empty(%n) : !V", False),
        ("scf.if %c { %t = tensor.empty(%n) : !V }", False),
        ("scf.if %coin { %t = tensor.empty(%n) : !V }", True),
        ("scf.if %coin { %t = tensor.empty(%d, %d) : !M }", True),
        ('cf.assert %c, "small"\n %t = tensor.empty(%n) : !V', True),
        ("scf.if %coin { %t = tensor.empty(%d) : !V }", False),
        ("%x = arith.minsi %n, %d : index\n scf.if %coin { %t = tensor.empty(%x) : !V }", False),
        ("%x = arith.minsi %n, %data : index" + EMPTY, True),
        (
            """%less = arith.subi %d, %c2 : index
            %x = arith.divui %less, %c2 : index
            scf.if %coin { %t = tensor.empty(%x) : !V }""",
            True,
        ),
    ],
)
def test_speculation(body, is_speculative):
    s = Subject(text_of(body))
    assert capacities_of(s.function).is_speculative(s["%t"]) == is_speculative


def test_a_long_chain_needs_no_stack():
    steps = [f"%x{n + 1} = arith.subi %x{n}, %n : index" for n in range(3000)]
    body = "\n".join(["%x0 = arith.addi %d, %c0 : index", *steps, "%t = tensor.empty(%x3000) : !V"])
    s = Subject(text_of(body))
    assert in_last_run(*capacities_of(s.function).shape(s["%t"])) == 12 - 3 * 3000
