"""insitu explain: what it says about each kind of copy, its limits, and what reaches a terminal."""

import io
import json
import sys
from pathlib import Path

import pytest
from mlir import ir

from insitu.cli.main import run
from insitu.cli.process import exit_status
from tests.fuzz.generator import sample_from_seed
from tests.order.programs import BIG, function, late_read
from tests.order.test_gains import SAVED_COPIES, costly_read_in_a_good_order

T = "tensor<256xf32>"  # 1 KiB
CONFLICT = f"""\
func.func @f(%x: f32, %i: index, %a: {T}) -> ({T}, f32) {{
  %cache = arith.addf %a, %a : {T}
  %new = tensor.insert %x into %cache[%i] : {T}
  %old = tensor.extract %cache[%i] : {T}
  return %new, %old : {T}, f32
}}"""
UPDATE = f"""\
func.func @f(%x: f32, %i: index, %cache: {T}) -> {T} {{
  %new = tensor.insert %x into %cache[%i] : {T}
  return %new : {T}
}}"""
DYNAMIC = UPDATE.replace("256", "?")


@pytest.fixture
def explain(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(text, *flags):
        Path("in.mlir").write_bytes(text if isinstance(text, bytes) else text.encode())
        status = exit_status(run, ["explain", "in.mlir", *flags])
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def copies(explain):
    def call(text, *flags):
        status, out, err = explain(text, "--json", *flags)
        assert status == 0, err
        return json.loads(out)["copies"]

    return call


def test_a_conflict_shows_the_definition_the_write_and_the_read(explain):
    status, out, err = explain(CONFLICT, "--no-reorder")
    assert (status, err) == (0, "")
    assert out.startswith(f"""\
in.mlir:3:10: remark: copies 1.0 KiB: tensor.insert would overwrite %cache
     3 |   %new = tensor.insert %x into %cache[%i] : {T}
       |          ^
in.mlir:2:12: note: %cache is defined here
     2 |   %cache = arith.addf %a, %a : {T}
       |            ^
in.mlir:4:10: note: the old contents are read here
     4 |   %old = tensor.extract %cache[%i] : {T}
       |          ^
note: to remove it, read %cache before the write, or read the updated tensor instead
""")


def test_json_has_the_same_facts(copies):
    (copy,) = copies(CONFLICT, "--no-reorder")
    assert (copy["file"], copy["line"], copy["column"]) == ("in.mlir", 3, 10)
    assert (copy["bytes"], copy["in_loop"], copy["cause"]) == (1024, False, "conflict")
    lines = {note["role"]: note["line"] for note in copy["notes"]}
    assert lines == {"definition": 2, "write": 3, "read": 4}


@pytest.mark.parametrize("text", [UPDATE, UPDATE.replace("return %new", "return %cache")])
def test_donating_the_named_argument_removes_the_copy(copies, text):
    assert "donate %cache: mark it {bufferization.writable = true}" in copies(text)[0]["remedy"]
    marked = text.replace(f"%cache: {T}", f"%cache: {T} {{bufferization.writable = true}}")
    assert len(copies(marked)) < len(copies(text))


def test_it_says_when_donating_is_not_enough(copies):
    text = CONFLICT.replace("%a: ", "%cache: ").replace(f"%cache = arith.addf %a, %a : {T}", "")
    (copy,) = copies(text, "--no-reorder")
    assert "donate %cache" in copy["remedy"] and "read %cache before the write" in copy["remedy"]
    assert len(copies(text, "--donate", "--no-reorder")) == 1
    assert copies(text)[0]["remedy"].endswith("or pass --donate")
    assert copies(text, "--donate") == []


def test_it_says_what_it_moved(explain):
    status, out, _ = explain(CONFLICT)
    assert status == 0 and out.startswith(
        "in.mlir:1:1: note: moved 1 op (line 4) in @f, "
        "which saves 1 copy and lowers the peak from 2.0 KiB to 1.0 KiB\n"
    )
    (moved,) = json.loads(explain(CONFLICT, "--json")[1])["reordered"]
    assert moved == {
        "function": "f",
        "moved_ops": 1,
        "copies_saved": 1,
        "peak_bytes_before": 2048,
        "peak_bytes_after": 1024,
    }


UNKNOWN = '"my.op"() : () -> ()\n'
LATE_OFFSET = SAVED_COPIES["a late offset"]
HINDERED = {
    "since my.op may have an effect": late_read(UNKNOWN),
    "since cf.assert may have an effect": late_read(f"""%z = tensor.extract %new[%i] : {BIG}
        %ok = arith.cmpi eq, %z, %x : i32
        cf.assert %ok, "no\""""),
    "arith.addi cannot go before the write": late_read(f"%w = arith.addi %t, %new : {BIG}").replace(
        "extract %t", "extract %w"
    ),
    "no order lets both be in place": late_read(
        f"%w = tensor.insert %x into %t[%i] : {BIG}"
    ).replace("extract %t", "extract %w"),
    "do not stand in one block": late_read("cf.br ^next ^next:"),
    "would raise the peak": costly_read_in_a_good_order(),
}


@pytest.mark.parametrize("words", HINDERED)
def test_it_says_what_kept_a_read_behind_the_write(copies, words):
    (copy,) = copies(function(f"{HINDERED[words]} return %s : i32"), "--allow-unknown-ops")
    assert words in copy["remedy"]
    assert ("effect" in words) == any(note["role"] == "effect" for note in copy["notes"])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("%e = ", f"{UNKNOWN} %e = ", "first; insitu keeps the order, since my.op"),
        (f"%a[%i] : {BIG}", "%part[%i] : tensor<128xi32>", "arith.index_cast cannot go first"),
    ],
)
def test_it_says_what_kept_an_offset_behind_its_part(copies, old, new, words):
    (copy,) = copies(LATE_OFFSET.replace(old, new), "--allow-unknown-ops")
    assert words in copy["remedy"]


CAUSES = {
    "a constant": (
        "read-only",
        "%c, which is a constant",
        """func.func @f(%x: f32, %i: index) -> tensor<2xf32> {
          %c = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
          %r = tensor.insert %x into %c[%i] : tensor<2xf32>
          return %r : tensor<2xf32> }""",
    ),
    "a memref": (
        "read-only",
        "%t, which is in a memref that may not be written",
        """func.func @f(%x: f32, %i: index, %m: memref<2xf32>) -> tensor<2xf32> {
          %t = bufferization.to_tensor %m restrict : memref<2xf32> to tensor<2xf32>
          %r = tensor.insert %x into %t[%i] : tensor<2xf32>
          return %r : tensor<2xf32> }""",
    ),
    "a layout": (
        "layout",
        "layout of %s (strides [8, 1], offset 0)",
        """func.func @f(%t: tensor<8x8xf32>, %i: index) -> f32 {
          %s = tensor.extract_slice %t[0, 0] [4, 4] [1, 1] : tensor<8x8xf32> to tensor<4x4xf32>
          %flat = tensor.collapse_shape %s [[0, 1]] : tensor<4x4xf32> into tensor<16xf32>
          %x = tensor.extract %flat[%i] : tensor<16xf32>
          return %x : f32 }""",
    ),
    "a result twice": (
        "result",
        "result 1 (%r) must be a buffer of its own",
        f"""func.func @f(%a: {T}) -> ({T}, {T}) {{
          %r = arith.addf %a, %a : {T}
          return %r, %r : {T}, {T} }}""",
    ),
    "a request": (
        "requested",
        "asks for a copy of %a",
        f"""func.func @f(%a: {T}) -> {T} {{
          %r = bufferization.alloc_tensor() copy(%a) : {T}
          return %r : {T} }}""",
    ),
    "an argument as a part": (
        "not built in place",
        "%a built in place: it is an argument",
        f"""func.func @f(%a: {T}) -> tensor<512xf32> {{
          %b = arith.addf %a, %a : {T}
          %r = tensor.concat dim(0) %a, %b : ({T}, {T}) -> tensor<512xf32>
          return %r : tensor<512xf32> }}""",
    ),
    "a late offset": (
        "not built in place",
        "its place is known only after it is computed",
        f"""func.func @f(%a: {T}, %t: tensor<512xf32> {{bufferization.writable = true}}, %m: memref<index>) -> tensor<512xf32> {{
          %b = arith.addf %a, %a : {T}
          %at = memref.load %m[] : memref<index>
          %r = tensor.insert_slice %b into %t[%at] [256] [1] : {T} into tensor<512xf32>
          return %r : tensor<512xf32> }}""",
    ),
}


@pytest.mark.parametrize("name", CAUSES)
def test_each_cause_is_named(copies, name):
    cause, words, text = CAUSES[name]
    (copy,) = copies(text, "--no-reorder")
    assert copy["cause"] == cause
    assert words in copy["message"]


def test_copies_come_largest_first_and_loops_count_through_calls(copies):
    text = f"""
    func.func private @small(%s: tensor<4xf32>) {{
      %c = bufferization.alloc_tensor() copy(%s) : tensor<4xf32>
      return
    }}
    func.func @f(%s: tensor<4xf32>, %a: {T}, %d: tensor<?xf32>, %n: index) -> ({T}, tensor<?xf32>) {{
      scf.for %i = %n to %n step %n {{
        func.call @small(%s) : (tensor<4xf32>) -> ()
      }}
      return %a, %d : {T}, tensor<?xf32>
    }}"""
    found = [(copy["bytes"], copy["in_loop"]) for copy in copies(text)]
    assert found == [(None, False), (1024, False), (16, True)]


@pytest.mark.parametrize(("results", "name"), [("%p, %q", "%q"), ("%p:2", "%p#1")])
def test_one_of_several_results_keeps_its_name(copies, results, name):
    text = f"""
    func.func private @two() -> (f32, {T})
    func.func @f(%x: f32, %i: index) -> ({T}, {T}) {{
      {results} =
          func.call @two() : () -> (f32, {T})
      %r = tensor.insert %x into {name}[%i] : {T}
      return %r, {name} : {T}, {T}
    }}"""
    assert copies(text)[0]["message"] == f"tensor.insert would overwrite {name}"


def test_a_very_long_line_is_quoted_around_the_place(explain):
    padding = "".join(f"%unused{n}: f32, " for n in range(5000))
    out = explain(UPDATE.replace("%x: ", padding + "%x: "))[1]
    assert "donate %cache" in out
    assert max(map(len, out.splitlines())) < 200
    quote, caret = out.splitlines()[4:6]
    assert quote[caret.index("^") :].startswith("%cache")


def test_bytecode_has_places_but_no_names(copies):
    with ir.Context():
        stream = io.BytesIO()
        ir.Module.parse(UPDATE).operation.write_bytecode(stream)
    (copy,) = copies(stream.getvalue())
    assert (copy["line"], copy["source"]) == (2, None)
    assert "donate argument 2" in copy["remedy"]


@pytest.mark.parametrize("location", ["unknown", '"in.mlir":999:1', '"other.py":1:1'])
def test_a_location_outside_the_text_is_not_quoted(copies, location):
    Path("other.py").write_text("private")
    text = UPDATE.replace(f"[%i] : {T}", f"[%i] : {T} loc({location})")
    (copy,) = copies(text)
    assert "private" not in str(copy) and "tensor.insert" not in (copy["source"] or "")


@pytest.mark.parametrize(
    ("text", "flags", "status", "words"),
    [
        (UPDATE, ["--max-copies", "1", "--max-peak", "1KiB"], 0, ""),
        (UPDATE, ["--max-copies", "0"], 1, "in.mlir: error: 1 copy, but --max-copies is 0"),
        (UPDATE, ["--max-copies", "0", "--max-peak", "0", "--donate"], 0, ""),
        (UPDATE, ["--max-peak", "1023"], 1, "@f peaks at 1.0 KiB (1,024 bytes), but --max-peak"),
        (UPDATE, ["--max-peak", "0.5KiB", "--json"], 1, "--max-peak is 512 B"),
        (DYNAMIC, ["--max-peak", "1GiB"], 1, "the peak of @f is unknown"),
        (UPDATE, ["--max-peak", "lots"], 2, "expected a size"),
        (UPDATE, ["--max-copies=-1"], 2, "expected a whole number"),
    ],
)
def test_limits_set_the_exit_status(explain, text, flags, status, words):
    found, _, err = explain(text, *flags)
    assert found == status
    assert words in err and bool(err) == bool(status)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_control_characters_are_escaped(explain, flags):
    text = UPDATE.replace("@f", '@"\\1B[2J"').replace("{\n", "{ // \x1b]0;title\x07 \u202e\x9b\n")
    text = text.replace(f"[%i] : {T}", f'[%i] : {T} loc("\\1B[31m":1:1)')
    _, out, err = explain(text, "--max-peak", "0", *flags)
    assert "title" in out and "[2J" in err
    assert (out + err).replace("\n", "").isprintable()


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_it_declines(explain, monkeypatch, no_color, is_coloured):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert ("\x1b[" in explain(UPDATE)[1]) == is_coloured


@pytest.mark.parametrize("seed", range(40))
def test_every_copy_of_a_random_program_is_explained_in_its_own_terms(explain, seed):
    status, out, _ = explain(sample_from_seed(seed).text, "--json")
    told = json.loads(out)
    assert status == 0 and len(told["copies"]) == told["stats"]["copies"]
    assert all(copy["source"] and copy["remedy"] for copy in told["copies"])
    assert "insitu." not in out  # the ops that planning adds
