"""Windows and layouts whose elements are not where a plain buffer would have them."""

from itertools import product

import pytest
from mlir import ir
from mlir.passmanager import PassManager

import insitu
from insitu.dialects import scf
from insitu.memory import arena, layouts
from insitu.program import indices, views
from insitu.program.strides import overlaps_itself
from insitu.program.types import BufferType, extents
from insitu.runtime.program import Program
from insitu.support import limits
from tests.support import DROP_IN, Compiled, bufferized, copies, ops_in

CALLEES = """
    func.func private @clear(%w: !W) -> !W {
      %c0 = arith.constant 0 : index
      %k9 = arith.constant 9 : i32
      %u = tensor.insert %k9 into %w[%c0] : !W
      return %u : !W
    }
    func.func private @window(%t: !T, %s: index) -> !W {
      %w = tensor.extract_slice %t[0] [2] [%s] : !T to !W
      return %w : !W
    }"""


def program(body, results=2):
    """Takes an index %s, starts from %t = [1, 2, 3, 4], and prints the first elements of %r."""
    type_ = {2: "!W", 4: "!T"}[results]
    prints = "".join(
        f"%p{n} = tensor.extract %r[%c{n}] : {type_}\nvector.print %p{n} : i32\n"
        for n in range(results)
    )
    numbers = "".join(
        f"%c{n} = arith.constant {n} : index\n%k{n} = arith.constant {n} : i32\n" for n in range(10)
    )
    return f"""!W = tensor<2xi32> {CALLEES if "func.call" in body else ""}
        func.func @main(%s: index) {{
          {numbers}
          %t = tensor.from_elements %k1, %k2, %k3, %k4 : !T
          {body}
          {prints} return
        }}"""


@pytest.fixture(params=["defaults", "drop-in", "least"])
def printed(request, monkeypatch):
    """Runs a program under each convention, and with every search limit at its least."""
    if request.param == "least":
        for name in limits.SearchLimits.__dataclass_fields__:
            monkeypatch.setattr(limits.SEARCH, name, getattr(limits.LEAST, name))

    def run(text, argument):
        if request.param == "drop-in":
            lines = []
            Program(bufferized(text, **DROP_IN), on_print=lines.append, opt_level=0).main(argument)
        else:
            compiled = Compiled(text)
            compiled(argument)
            lines = compiled.printed
        return [int(word) for word in "".join(lines).split()]

    return run


WINDOW = "%w = tensor.extract_slice %t[0] [2] [%s] : !T to !W\n"
UPDATED = WINDOW + "%r = tensor.insert %k9 into %w[%c0] : !W"
ANY = "memref<2xi32, strided<[?], offset: ?>>"
MEMORY = (
    "%m = memref.alloca() : memref<4xi32>\nlinalg.fill ins(%k1 : i32) outs(%m : memref<4xi32>)\n"
)
SUBVIEW = MEMORY + f"%q = memref.subview %m[%c0] [2] [%s] : memref<4xi32> to {ANY}\n"
UPDATES = {
    "insert": UPDATED,
    "static": UPDATED.replace("[%s]", "[0]"),
    "wrapped": "%big = arith.constant 4294967296 : index\n%z = arith.muli %big, %big : index\n"
    + UPDATED.replace("[%s]", "[%z]"),
    "callee": WINDOW + "%r = func.call @clear(%w) : (!W) -> !W",
    "caller": """%w = func.call @window(%t, %s) : (!T, index) -> !W
        %r = tensor.insert %k9 into %w[%c0] : !W""",
    "loop": WINDOW
    + """%r = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %w) -> !W {
          %b = tensor.insert %k9 into %a[%c0] : !W
          scf.yield %b : !W
        }""",
    "select": WINDOW
    + """%other = tensor.from_elements %k5, %k5 : !W
        %is = arith.cmpi eq, %s, %c0 : index
        %v = arith.select %is, %w, %other : !W
        %r = tensor.insert %k9 into %v[%c0] : !W""",
    "part": WINDOW
    + """%one = tensor.from_elements %k9 : tensor<1xi32>
        %r = tensor.insert_slice %one into %w[0] [1] [1] : tensor<1xi32> into !W""",
    "built-in-it": """%new = tensor.from_elements %k9, %k1 : !W
        %r = arith.maxsi %new, %new : !W
        %u = tensor.insert_slice %r into %t[0] [2] [%s] : !W into !T
        %x = tensor.extract %u[%c3] : !T""",
    "in-forall": """%u = scf.forall (%i) in (1) shared_outs(%o = %t) -> !T {
          %w = tensor.extract_slice %o[%i] [2] [%s] : !T to !W
          %v = tensor.insert %k9 into %w[%c0] : !W
          %second = tensor.extract %v[%c1] : !W
          %same = tensor.splat %second : !W
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %same into %o[%i] [2] [%s] : !W into !T
          }
        }
        %x = tensor.extract %u[%c0] : !T
        %r = tensor.from_elements %k9, %x : !W""",
    "through-a-memref": WINDOW
    + f"""%m = bufferization.to_buffer %w read_only : !W to {ANY}
        %v = bufferization.to_tensor %m restrict writable : {ANY} to !W
        %r = tensor.insert %k9 into %v[%c0] : !W""",
    "subview": SUBVIEW
    + f"""%v = bufferization.to_tensor %q restrict writable : {ANY} to !W
        %r = tensor.insert %k9 into %v[%c0] : !W""",
    "materialized": SUBVIEW
    + f"""%new = tensor.from_elements %k9, %k1 : !W
        %r = arith.maxsi %new, %new : !W
        bufferization.materialize_in_destination %r in restrict writable %q : (!W, {ANY}) -> ()""",
    "memref": """%m = memref.alloca() : memref<1xi32>
        memref.store %k1, %m[%c0] : memref<1xi32>
        %z = memref.reinterpret_cast %m to offset: [0], sizes: [2], strides: [0]
          : memref<1xi32> to memref<2xi32, strided<[0]>>
        %w = bufferization.to_tensor %z restrict writable : memref<2xi32, strided<[0]>> to !W
        %r = tensor.insert %k9 into %w[%c0] : !W""",
}


@pytest.mark.parametrize("name", UPDATES)
def test_a_window_of_stride_zero_is_not_written(name, printed):
    assert printed(program(UPDATES[name]), 0) == [9, 1]


def test_the_elements_of_a_copied_window_of_stride_zero_are_not_one():
    text = """func.func @main(%t: !T, %x: i32, %i: index) -> tensor<2xi32> {
      %c0 = arith.constant 0 : index
      %w = tensor.extract_slice %t[0] [2] [%c0] : !T to tensor<2xi32>
      %u = tensor.insert %x into %w[%i] : tensor<2xi32>
      %second = tensor.extract_slice %u[1] [1] [1] : tensor<2xi32> to tensor<1xi32>
      %r = tensor.insert_slice %second into %u[0] [1] [1] : tensor<1xi32> into tensor<2xi32>
      return %r : tensor<2xi32>
    }"""
    assert Compiled(text)([1, 2, 3, 4], 9, 1) == [9, 9]


def test_a_write_that_must_reach_a_memref_tests_its_stride(printed):
    text = program(
        f"""{MEMORY} %d = bufferization.to_tensor %m restrict writable : memref<4xi32> to !T
        %w = tensor.extract_slice %d[0] [2] [%s] : !T to !W
        %new = tensor.from_elements %k5, %k6 : !W
        %u = bufferization.materialize_in_destination %new in %w : (!W, !W) -> !W
        %x = tensor.extract %u[%c0] : !W
        %y = memref.load %m[%c2] : memref<4xi32>
        %r = tensor.from_elements %x, %y : !W"""
    )
    assert printed(text, 2) == [5, 6]
    with pytest.raises(insitu.InsituError, match="has a stride of 0"):
        printed(text, 0)


def test_a_window_as_large_as_its_tensor_is_not_written_before_its_offset_is_tested():
    body = """%d = tensor.from_elements %k1, %k2 : !W
        %new = tensor.from_elements %k7, %k8 : !W
        %is = arith.cmpi eq, %s, %c0 : index
        cf.assert %is, "bad offset"
        %r = tensor.insert_slice %new into %d[%s] [2] [1] : !W into !W"""
    text = str(bufferized(program(body)))
    assert text.index("cf.assert") < text.index("memref.subview")


FULL_SIZE = """%d = tensor.from_elements %k1, %k2 : !W
    %e = tensor.from_elements %k7, %k7 : !W
    %r = tensor.insert_slice %e into %d[0] [2] [%s] : !W into !W
    %x = tensor.extract %d[%c0] : !W"""


@pytest.mark.parametrize(("stride", "values"), [(0, [7, 2]), (1, [7, 7])])
def test_an_insert_of_full_size_may_not_cover(stride, values, printed):
    assert printed(program(FULL_SIZE), stride) == values


def test_a_window_that_is_only_read_stays_a_view():
    body = WINDOW + "%x = tensor.extract %w[%c1] : !W\n%r = tensor.insert %x into %t[%c0] : !T"
    assert copies(program(body, 4), "main") == 0


@pytest.mark.parametrize(
    "stride",
    [
        "%z = arith.maxsi %s, %c1 : index",
        "%z = arith.maxui %s, %c1 : index",
        "%z = affine.max affine_map<(i) -> (i, 1)>(%s)",
        "%z = affine.apply affine_map<(i) -> (2 * i + 1)>(%s)",
        "%b = arith.cmpi eq, %s, %c0 : index\n%z = arith.select %b, %c1, %c2 : index",
        "%m = arith.remui %s, %c2 : index\n%z = arith.addi %m, %c1 : index",
    ],
)
def test_a_stride_that_cannot_be_zero_costs_no_copy(stride):
    assert copies(program(f"{stride}\n{UPDATED.replace('[%s]', '[%z]')}"), "main") == 0


def to_buffer(layout, shape="2x2"):
    memref = f"memref<{shape}xi32, strided<{layout}>>"
    loads = "".join(
        f"%x{i}{j} = memref.load %m[%c{i}, %c{j}] : {memref}\n" for i in (0, 1) for j in (0, 1)
    )
    return program(
        f"""%e = tensor.expand_shape %t [[0, 1]] output_shape [2, 2] : !T into tensor<2x2xi32>
        %d = tensor.cast %e : tensor<2x2xi32> to tensor<{shape}xi32>
        %m = bufferization.to_buffer %d read_only : tensor<{shape}xi32> to {memref}
        {loads} %r = tensor.from_elements %x00, %x01, %x10, %x11 : !T""",
        4,
    )


@pytest.mark.parametrize("shape", ["2x2", "?x?"])
@pytest.mark.parametrize("layout", ["[1, ?]", "[?, 3], offset: 5", "[2, 3]"])
def test_a_new_strided_buffer_holds_every_element(layout, shape, printed):
    assert printed(to_buffer(layout, shape), 0) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "layout", ["[-1, ?], offset: ?", "[?, -3], offset: 3", "[-2, -1], offset: ?"]
)
def test_a_new_buffer_has_room_for_negative_strides(layout):
    """MLIR lowers loads as if no stride were negative, so this reads the addresses off the IR."""
    module = bufferized(to_buffer(layout))
    PassManager.parse("builtin.module(sccp)", module.context).run(module.operation)
    body = module.body.operations[0].regions[0].blocks[0]
    (view,) = [op for op in body.operations if op.name == "memref.reinterpret_cast"]
    allocation, *dynamic = (operand.owner for operand in view.operands)
    numbers = (constant.attributes["value"].value for constant in dynamic)
    offset, *strides = [
        next(numbers) if number is None else number
        for name in ("static_offsets", "static_strides")
        for number in extents(view.attributes[name])
    ]
    addresses = {offset + i * strides[0] + j * strides[1] for i in (0, 1) for j in (0, 1)}
    assert len(addresses) == 4
    assert addresses <= set(range(allocation.operands[0].owner.attributes["value"].value))


@pytest.mark.parametrize(
    ("layout", "problem"),
    [
        ("[1, 1]", "would overlap"),
        ("[0, ?]", "would overlap"),
        ("[-1, 1], offset: ?", "would overlap"),
        ("[-2, 1]", "before its allocation"),
        ("[4611686018427387904, 1]", "no index can hold"),
    ],
)
def test_a_layout_that_no_new_buffer_can_have_is_refused(layout, problem):
    with pytest.raises(insitu.InsituError, match=problem) as raised:
        bufferized(to_buffer(layout))
    assert raised.value.place is not None


def test_dynamic_sizes_are_tested_against_static_strides():
    assert ops_in(bufferized(to_buffer("[1, 2]", "?x?")))["cf.assert"] == 1
    assert ops_in(bufferized(to_buffer("[1, ?]", "?x?")))["cf.assert"] == 0


def test_overlap_agrees_with_counting_addresses():
    for strides in product((-3, 0, 1, 2, 5, 7), repeat=3):
        for shape in ((2, 3, 2), (1, 4, 3), (3, 2, 1)):
            places = product(*map(range, shape))
            addresses = [sum(i * s for i, s in zip(at, strides, strict=True)) for at in places]
            expected = len(set(addresses)) < len(addresses)
            assert overlaps_itself(BufferType(shape, None, None, strides)) == expected


def two_windows(offset):
    return program(f"""%big = arith.constant 4611686018427387904 : index
        {offset}
        %a = tensor.extract_slice %t[%s] [2] [1] : !T to !W
        %b = tensor.extract_slice %t[%j] [2] [1] : !T to !W
        %u = tensor.insert %k9 into %b[%c0] : !W
        %x = tensor.extract %a[%c0] : !W
        %r = tensor.insert %x into %u[%c1] : !W""")


WRAPS = [
    "%h = arith.addi %s, %big : index\n%i = arith.addi %h, %big : index\n"
    "%l = arith.addi %i, %big : index\n%j = arith.addi %l, %big : index",
    "%h = index.mul %big, %c4\n%j = index.sub %s, %h",
    "%j = affine.apply affine_map<(i)[n] -> (i + n * 8)>(%s)[%big]",
    "%h = arith.addi %s, %c4 : index\n%i = arith.muli %h, %big : index\n"
    "%l = arith.muli %i, %c4 : index\n%j = arith.addi %s, %l : index",
]


@pytest.mark.parametrize("offset", WRAPS)
def test_offsets_are_compared_modulo_two_to_the_64(offset, printed):
    assert printed(two_windows(offset), 0) == [9, 1]


@pytest.mark.parametrize(("step", "scale"), [(2**32, 2**32), (4, 2**62), (1, 2**62)])
def test_a_loop_may_come_round_to_a_window(step, scale, printed):
    body = f"""%step = arith.constant {step} : index
        %end = arith.constant {max(2 * step, 5)} : index
        %scale = arith.constant {scale} : index
        %x = scf.for %i = %c0 to %end step %step iter_args(%last = %k0) -> i32 {{
          %at = arith.muli %i, %scale : index
          %inside = arith.cmpi eq, %at, %c0 : index
          %y = scf.if %inside -> i32 {{
            %w = tensor.extract_slice %t[%at] [2] [1] : !T to !W
            %old = tensor.extract %w[%c0] : !W
            %u = tensor.insert %k9 into %w[%c0] : !W
            %new = tensor.extract %u[%c0] : !W
            %sum = arith.addi %old, %new : i32
            scf.yield %sum : i32
          }} else {{
            scf.yield %last : i32
          }}
          scf.yield %y : i32
        }}
        %r = tensor.splat %x : !W"""
    assert printed(program(body), 0) == [10, 10]


def test_a_multiple_of_a_minimum_may_wrap_past_its_bound(printed):
    body = """%least = arith.minsi %s, %c1 : index
        %n = arith.muli %least, %c2 : index
        %r = tensor.extract_slice %t[2] [2] [1] : !T to !W
        %w = tensor.extract_slice %t[0] [%n] [1] : !T to tensor<?xi32>
        %u = tensor.insert %k9 into %w[%c2] : tensor<?xi32>
        %x = tensor.extract %u[%c2] : tensor<?xi32>
        vector.print %x : i32"""
    assert printed(program(body), 2 - 2**63) == [9, 3, 4]


def doubling(counters, offset, source="%t", size=1):
    tile, window = f"tensor<{size}xi32>", f"[%at] [{size}] [1]"
    return program(
        f"""%r = scf.forall (%i, %j) in ({counters}) shared_outs(%o = %t) -> !T {{
          %at = affine.apply affine_map<(i, j) -> ({offset})>(%i, %j)
          %w = tensor.extract_slice {source}{window} : !T to {tile}
          %b = linalg.add ins(%w, %w : {tile}, {tile}) outs(%w : {tile}) -> {tile}
          scf.forall.in_parallel {{
            tensor.parallel_insert_slice %b into %o{window} : {tile} into !T
          }}
        }}""",
        4,
    )


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (doubling("2, 2", "i"), [2, 4, 3, 4]),
        (doubling("2, %s", "i"), [2, 4, 3, 4]),
        (doubling("2, 2", "i + j"), [2, 4, 6, 4]),
        (doubling("4, 1", "i floordiv 2"), [2, 4, 3, 4]),
        (doubling("2, 1", "i", size=2), [2, 4, 6, 4]),
        (doubling("2, 2", "i", "%o"), [2, 4, 3, 4]),
        (doubling("2, 2", "i + j", "%o"), [2, 4, 6, 4]),
        (doubling("2, 1", "i", "%o", size=2), [2, 4, 6, 4]),
    ],
    ids=range(8),
)
def test_iterations_that_share_a_window_read_the_init(text, values, printed):
    assert printed(text, 2) == values


@pytest.mark.parametrize("source", ["%t", "%o"])
@pytest.mark.parametrize(
    ("counters", "offset"), [("4, 1", "i"), ("2, 2", "2 * i + j"), ("1, %s", "3 - j")]
)
def test_iterations_with_their_own_tiles_copy_nothing(counters, offset, source):
    text = doubling(counters, offset, source)
    assert copies(text, "main") == 0
    compiled = Compiled(text)
    compiled(4)
    assert "".join(compiled.printed).split() == ["2", "4", "6", "8"]


TILED_MAP = "affine_map<(i) -> (i floordiv 2 + (i mod 2) * 2)>"
TILED = f"memref<4xi32, {TILED_MAP}>"
NEED_STRIDES = {
    "slice": """%w = tensor.extract_slice %t[1] [2] [1] : !T to !W
        %r = tensor.concat dim(0) %w, %w : (!W, !W) -> !T""",
    "expand": """%e = tensor.expand_shape %t [[0, 1]] output_shape [2, 2] : !T into tensor<2x2xi32>
        %r = tensor.collapse_shape %e [[0, 1]] : tensor<2x2xi32> into !T""",
    "insert": """%b = arith.addi %v, %v : !W
        %r = tensor.insert_slice %b into %t[1] [2] [1] : !W into !T""",
    "select": "%u = arith.addi %t, %t : !T\n%r = arith.select %c, %t, %u : !T",
    "copy": """%e = tensor.empty() : !T
        %u = linalg.copy ins(%t : !T) outs(%e : !T) -> !T
        %r = arith.addi %u, %u : !T""",
    "forall": """%r = scf.forall (%i) in (1) shared_outs(%o = %t) -> !T {
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %v into %o[%i] [2] [1] : !W into !T
          }
        }""",
}


def in_tiled_memory(body, origin="to_tensor"):
    parameter = f"%t: !T {{bufferization.buffer_layout = {TILED_MAP}}}"
    if origin == "to_tensor":
        parameter = f"%m: {TILED}"
        body = f"%t = bufferization.to_tensor %m restrict writable : {TILED} to !T\n{body}"
    return f"""!W = tensor<2xi32>
        func.func private @f({parameter}, %v: !W, %c: i1) -> !T {{ {body}\nreturn %r : !T }}"""


@pytest.mark.parametrize("options", [{}, DROP_IN], ids=["defaults", "drop-in"])
@pytest.mark.parametrize("origin", ["to_tensor", "buffer_layout"])
@pytest.mark.parametrize("name", NEED_STRIDES)
def test_no_view_is_taken_of_a_layout_that_is_not_strided(name, origin, options):
    module = bufferized(in_tiled_memory(NEED_STRIDES[name], origin), **options)
    memory = module.body.operations[0].regions[0].blocks[0].arguments[0]
    users = {use.owner.operation.name for use in memory.uses}
    assert users and users <= {"memref.copy", "linalg.generic", "linalg.copy"}


@pytest.mark.parametrize("options", [{}, DROP_IN], ids=["defaults", "drop-in"])
def test_a_new_buffer_may_have_a_layout_that_is_not_strided(options):
    text = f"""func.func @f(%t: !T, %i: index) -> i32 {{
        %m = bufferization.to_buffer %t read_only : !T to {TILED}
        %x = memref.load %m[%i] : {TILED}
        return %x : i32 }}"""
    module = bufferized(text, **options)
    allocation, copy, *_ = module.body.operations[0].regions[0].blocks[0].operations
    assert (allocation.name, copy.name) == ("memref.alloc", "memref.copy")
    assert allocation.result.type == ir.Type.parse(TILED, module.context)


def huge(type_, count):
    splats = "".join(f"%t{n} = tensor.splat %x : {type_}\n" for n in range(count))
    reads = "".join(f"%y{n} = tensor.extract %t{n}[%i, %i] : {type_}\n" for n in range(count))
    return f"func.func @f(%x: f32, %i: index) {{ {splats} {reads} return }}"


@pytest.mark.parametrize("options", [{}, {"arena": True}, DROP_IN], ids=range(3))
@pytest.mark.parametrize("shape", ["4294967296x4294967296", "2147483648x1073741824"])
def test_a_size_past_64_bits_is_refused(shape, options):
    with pytest.raises(insitu.InsituError, match="too large for a buffer") as raised:
        bufferized(huge(f"tensor<{shape}xf32>", 1), **options)
    assert raised.value.place is not None


THREE_HUGE = huge("tensor<1073741824x1073741824xf32>", 3)


def test_buffers_stay_out_of_an_arena_that_would_be_too_large():
    assert ops_in(bufferized(THREE_HUGE, arena=True))["memref.alloc"] == 3


@pytest.mark.parametrize("type_", ["tensor<?xi32>", "tensor<*xi32>"])
def test_a_poison_needs_no_shape(type_, printed):
    body = f"""%poison = ub.poison : {type_}
        %d = tensor.cast %t : !T to {type_}
        %u = scf.for %i = %c0 to %s step %c1 iter_args(%a = %poison) -> {type_} {{
          scf.yield %d : {type_}
        }}
        %r = tensor.cast %u : {type_} to !T"""
    assert printed(program(body, 4), 2) == [1, 2, 3, 4]


def nothing(*_):
    return []


@pytest.mark.parametrize(
    ("undone", "text", "complaint"),
    [
        ((layouts, "unfit_uses", nothing), program(UPDATED), "writes through a view"),
        ((layouts, "unfit_uses", nothing), program(UPDATES["static"]), "writes through a view"),
        ((views.Slice, "may_overlap", False), program(UPDATES["caller"]), "returns a view"),
        ((views.Slice, "may_overlap", False), program(FULL_SIZE), "a stride may be 0"),
        ((layouts, "_require_allocatable", nothing), to_buffer("[1, 1]"), "overlaps itself"),
        ((indices, "wrap", lambda number: number), two_windows(WRAPS[0]), "indices wrap"),
        (
            (scf, "are_apart", lambda *_: True),
            doubling("4, 1", "i floordiv 2"),
            "another iteration",
        ),
        ((scf, "do_tiles_meet", nothing), doubling("2, 2", "i", "%o"), "another iteration"),
        ((layouts, "unfit_uses", nothing), in_tiled_memory(NEED_STRIDES["slice"]), "not strided"),
        ((arena.Arenas, "admits", lambda *_: True), THREE_HUGE, "no index can hold"),
    ],
    ids=range(10),
)
def test_the_checker_rejects_a_plan_without_the_rule(undone, text, complaint, monkeypatch):
    monkeypatch.setattr(*undone)
    with pytest.raises(insitu.InsituError, match=complaint):
        bufferized(text, arena=True)


@pytest.mark.parametrize("tile", ["10", "s ceildiv 7"])
def test_a_forall_by_number_of_threads_reads_its_init_in_place(tile):
    text = f"""func.func @main(%t: tensor<?xi32>) -> tensor<?xi32> {{
      %c0 = arith.constant 0 : index
      %n = tensor.dim %t, %c0 : tensor<?xi32>
      %r = scf.forall (%p) in (7) shared_outs(%o = %t) -> tensor<?xi32> {{
        %i = affine.apply affine_map<(d)[s] -> (d * ({tile}))>(%p)[%n]
        %left = affine.min affine_map<(d)[s] -> (s - d * ({tile}), {tile})>(%p)[%n]
        %size = affine.max affine_map<(d) -> (0, d)>(%left)
        %x = tensor.extract_slice %t[%i] [%size] [1] : tensor<?xi32> to tensor<?xi32>
        %d = tensor.extract_slice %o[%i] [%size] [1] : tensor<?xi32> to tensor<?xi32>
        %b = linalg.add ins(%x, %x : tensor<?xi32>, tensor<?xi32>) outs(%d : tensor<?xi32>) -> tensor<?xi32>
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %b into %o[%i] [%size] [1] : tensor<?xi32> into tensor<?xi32>
        }}
      }}
      return %r : tensor<?xi32>
    }}"""
    assert copies(text, donate=True) == 0
    assert Compiled(text, donate=True)(list(range(64))) == list(range(0, 128, 2))


TILES = {
    "delinearized": ("%p:2 = affine.delinearize_index %k into (2, 2) : index, index\n%i = affine.linearize_index [%p#1, %p#0] by (2, 2) : index", True),
    "by division": ("%i = affine.apply affine_map<(d) -> (d floordiv 2 + (d mod 2) * 2)>(%k)", True),
    "shared by division": ("%i = affine.apply affine_map<(d) -> (d floordiv 2)>(%k)", False),
}  # fmt: skip


@pytest.mark.parametrize("read", ["%t", "%o"])
@pytest.mark.parametrize("name", TILES)
def test_the_iterations_of_a_small_forall_are_tried(name, read):
    offset, are_apart = TILES[name]
    text = f"""func.func @main(%t: !T) -> !T {{
      %r = scf.forall (%k) in (4) shared_outs(%o = %t) -> !T {{
        {offset}
        %x = tensor.extract_slice {read}[%i] [1] [1] : !T to tensor<1xi32>
        %b = linalg.add ins(%x, %x : tensor<1xi32>, tensor<1xi32>) outs(%x : tensor<1xi32>) -> tensor<1xi32>
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %b into %o[%i] [1] [1] : tensor<1xi32> into !T
        }}
      }}
      return %r : !T
    }}"""
    assert Compiled(text, donate=True)([1, 2, 3, 4]) == (
        [2, 4, 6, 8] if are_apart else [2, 4, 3, 4]
    )
    assert (copies(text, donate=True) == 0) == are_apart


def test_an_empty_tensor_is_never_too_large():
    type_ = "tensor<4294967296x4294967296x0xf32>"
    module = bufferized(f"func.func private @f(%t: {type_}) -> {type_} {{ return %t : {type_} }}")
    assert "memref<4294967296x4294967296x0xf32>" in str(module)


def test_a_tile_with_other_unit_dimensions_lies_in_its_own_hole(printed):
    body = """%u = tensor.expand_shape %t [[0, 1]] output_shape [4, 1] : !T into tensor<4x1xi32>
        %l = scf.forall (%i, %j) in (4, 2) shared_outs(%o = %u) -> tensor<4x1xi32> {
          %old = tensor.extract_slice %u[%i, 0] [1, 1] [1, 1] : tensor<4x1xi32> to tensor<1x1xi32>
          %new = tensor.insert %k7 into %old[%c0, %c0] : tensor<1x1xi32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %new into %o[%i, 0] [1, 1] [1, 1] : tensor<1x1xi32> into tensor<4x1xi32>
          }
        }
        %r = tensor.collapse_shape %l [[0, 1]] : tensor<4x1xi32> into !T"""
    assert printed(program(body, 4), 0) == [7, 7, 7, 7]


def test_one_update_in_a_loop_covers_all_of_a_tensor(printed):
    body = """%r = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %t) -> !T {
          %e = tensor.empty(%c4) : tensor<?xi32>
          %f = linalg.fill ins(%k5 : i32) outs(%e : tensor<?xi32>) -> tensor<?xi32>
          %b = tensor.insert_slice %f into %a[0] [%c4] [1] : tensor<?xi32> into !T
          scf.yield %b : !T
        }"""
    assert printed(program(body, 4), 0) == [5, 5, 5, 5]
