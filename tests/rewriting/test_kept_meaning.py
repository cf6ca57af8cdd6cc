"""What an op says beside its values: a memory space, a user's attributes, properties."""

import pytest

import insitu
from insitu.dialects import arith, linalg
from insitu.memory import layouts, prune
from insitu.program.models import REGISTRY
from tests.support import DROP_IN, bufferized, ops_in, parse

ENCODED = {"use_encoding_for_memory_space": True}
each_convention = pytest.mark.parametrize("options", [{}, DROP_IN], ids=["defaults", "drop-in"])


def read_in_space_three(body):
    return f"""!A = tensor<4xi32, 1> !R = tensor<4xi32, 3>
        func.func private @f(%a: !A, %i: index, %x: i32) -> i32 {{
          %e = tensor.empty() : !R
          {body}
          %y = tensor.extract %r[%i] : !R
          return %y : i32
        }}"""


IN_SPACE_THREE = {
    "copy": "%r = linalg.copy ins(%a : !A) outs(%e : !R) -> !R",
    "transpose": "%r = linalg.transpose ins(%a : !A) outs(%e : !R) permutation = [0]",
    "add": "%r = linalg.add ins(%a, %a : !A, !A) outs(%e : !R) -> !R",
    "concat": "%r = tensor.concat dim(0) %a : (!A) -> !R",
    "pad": """%r = tensor.pad %a low[0] high[0] { ^bb0(%j: index): tensor.yield %x : i32 }
        : !A to !R""",
    "cast": "%r = tensor.cast %a : !A to !R",
    "bitcast": "%r = tensor.bitcast %a : !A to !R",
    "forwarded": """%r = linalg.add ins(%a, %a : !A, !A) outs(%e : !R) -> !R
        %whole = tensor.concat dim(0) %r, %r : (!R, !R) -> tensor<8xi32, 2>
        %z = tensor.extract %whole[%i] : tensor<8xi32, 2>""",
}


@each_convention
@pytest.mark.parametrize("name", IN_SPACE_THREE)
def test_a_result_lies_in_the_space_of_its_encoding(name, options):
    module = bufferized(read_in_space_three(IN_SPACE_THREE[name]), **ENCODED, **options)
    load = [line for line in str(module).splitlines() if "memref.load" in line][-1]
    assert load.endswith(", 3>")


def test_a_copy_out_of_a_requested_space_is_made():
    text = """func.func @f(%t: !T, %i: index) -> i32 {
        %a = bufferization.alloc_tensor() copy(%t) {memory_space = 1} : !T
        %e = tensor.empty() : !T
        %r = linalg.copy ins(%a : !T) outs(%e : !T) -> !T
        %y = tensor.extract %r[%i] : !T
        return %y : i32 }"""
    module = bufferized(text)
    assert ops_in(module)["linalg.copy"] == 1
    assert "memref.load %alloc_0[%arg1] : memref<4xi32>" in str(module)


def marked(body):
    return f"""!W = tensor<2xi32>
        func.func private @f(%t: !T, %w: !W, %i: index, %x: i32, %c: i1) -> i32 {{
          %c0 = arith.constant 0 : index
          %e = tensor.empty() : !T
          {body}
          %y = tensor.extract %r[%i] : !T
          return %y : i32
        }}"""


OVERWRITE = "%r = linalg.add ins(%t, %t : !T, !T) outs(%m : !T) -> !T"
MARKED = {
    "transpose": "%r = linalg.transpose ins(%t : !T) outs(%e : !T) permutation = [0] {my.tag}",
    "copy-onto-itself": "%r = linalg.copy {my.tag} ins(%t : !T) outs(%t : !T) -> !T",
    "dead-fill": f"%m = linalg.fill {{my.tag}} ins(%x : i32) outs(%e : !T) -> !T\n{OVERWRITE}",
    "repeated-fill": """%m = linalg.fill {my.tag} ins(%x : i32) outs(%e : !T) -> !T
        %r = tensor.insert %x into %m[%i] : !T""",
    "dead-splat": f"%m = tensor.splat %x {{my.tag}} : !T\n{OVERWRITE}",
    "constant": f"%m = arith.constant {{my.tag}} dense<0> : !T\n{OVERWRITE}",
    "empty": f"%m = tensor.empty() {{my.tag}} : !T\n{OVERWRITE}",
    "poison": f'%m = "ub.poison"() {{my.tag}} : () -> !T\n{OVERWRITE}',
    "cast": "%r = tensor.cast %t {my.tag} : !T to !T",
    "dim": "%n = tensor.dim {my.tag} %t, %c0 : !T\n%r = tensor.insert %x into %t[%n] : !T",
    "put-back": """%v = tensor.extract_slice %t[0] [2] [1] : !T to !W
        %r = tensor.insert_slice %v into %t[0] [2] [1] {my.tag} : !W into !T""",
    "concat": """%a = arith.addi %w, %w : !W
        %b = arith.muli %w, %w : !W
        %r = tensor.concat dim(0) %a, %b {my.tag} : (!W, !W) -> !T""",
    "pad": """%r = tensor.pad %w low[1] high[1] { ^bb0(%j: index): tensor.yield %x : i32 }
        {my.tag} : !W to !T""",
    "elements": "%r = tensor.from_elements %x, %x, %x, %x {my.tag} : !T",
    "bitcast": "%r = tensor.bitcast %t {my.tag} : !T to !T",
    "select": """%a = arith.addi %t, %t : !T
        %b = arith.muli %t, %t : !T
        %r = arith.select %c, %a, %b {my.tag} : !T""",
    "unpack": """%p = tensor.splat %x : tensor<2x2xi32>
        %r = linalg.unpack %p inner_dims_pos = [0] inner_tiles = [2] into %e {my.tag}
          : tensor<2x2xi32> -> !T""",
}


@pytest.mark.parametrize("options", [{}, {"arena": True}, DROP_IN], ids=range(3))
@pytest.mark.parametrize("name", MARKED)
def test_a_users_attribute_is_still_there(name, options):
    assert str(bufferized(marked(MARKED[name]), **options)).count("my.tag") == 1


def test_an_external_routine_is_not_given_one_buffer_for_input_and_output():
    body = """%r = linalg.generic {library_call = "mine", iterator_types = ["parallel"],
          indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>]}
          ins(%t : !T) outs(%e : !T) { ^bb0(%a: i32, %b: i32): linalg.yield %a : i32 } -> !T"""
    text = str(bufferized(marked(body), donate=True))
    assert 'library_call = "mine"} ins(%arg0 : memref<4xi32>) outs(%alloc' in text


@pytest.fixture
def retyped(monkeypatch):
    monkeypatch.setattr(REGISTRY, "by_dialect", dict(REGISTRY.by_dialect))
    monkeypatch.setattr(REGISTRY, "has_users_models", False)
    insitu.model("kept.*", outs=insitu.update())(insitu.retype)


@each_convention
@pytest.mark.parametrize(
    "properties", ['<{text = "a) -> (b>", set = affine_set<(d0) : (d0 >= 0)>}>', "<[1, 2]>"]
)
def test_retype_keeps_properties_beside_scalars_and_regions(properties, options, retyped):
    op = f'"kept.op"(%x, %t) {properties} ({{ "kept.end"() : () -> () }}) {{my.tag}}'
    text = marked(f"%r, %n = {op} : (i32, !T) -> (!T, i32)\nvector.print %n : i32")
    spelled = str(parse(text)).split('"kept.op"(%arg3, %arg0)')[1].splitlines()[0]
    output = str(bufferized(text, **options))
    assert f'%0 = "kept.op"(%arg3, %arg0){spelled}' in output
    assert "kept.end" in output and "{my.tag} : (i32, memref" in output


@pytest.mark.parametrize("value", ["dense_resource<blob> : tensor<1xi32>", "distinct[0]<1>"])
def test_a_property_that_text_cannot_carry_is_not_lost(retyped, value):
    op = f'%r = "kept.op"(%t) <{{table = {value}}}> : (!T) -> !T'
    with pytest.raises(insitu.InsituError, match="property cannot be kept"):
        bufferized(marked(op))


@each_convention
def test_a_region_that_takes_a_tensor_is_refused(options, retyped):
    body = '%r = "kept.op"(%t) ({ ^bb0(%a: !T): "kept.end"() : () -> () }) : (!T) -> !T'
    module = parse(marked(body))
    before = str(module)
    with pytest.raises(insitu.InsituError, match="takes a tensor"):
        insitu.bufferize(module, **options)
    assert str(module) == before


def unmarked(op):
    return {}


def take_any_space(output, source):
    output.like = source.value


@pytest.mark.parametrize(
    ("undone", "text", "complaint"),
    [
        ((linalg, "marks_of", unmarked), marked(MARKED["transpose"]), "'my.tag' with it"),
        ((prune, "marks_of", unmarked), marked(MARKED["dead-fill"]), "'my.tag' with it"),
        (
            (layouts._Layouts, "_changes_space", lambda *_: False),
            read_in_space_three(IN_SPACE_THREE["copy"]),
            "not in the memory space",
        ),
        (
            (arith, "take_space", take_any_space),
            read_in_space_three(IN_SPACE_THREE["bitcast"]),
            "not in the memory space",
        ),
    ],
    ids=range(4),
)
def test_the_checker_rejects_a_plan_without_the_rule(undone, text, complaint, monkeypatch):
    monkeypatch.setattr(*undone)
    with pytest.raises(insitu.InsituError, match=complaint):
        bufferized(text, **ENCODED)
