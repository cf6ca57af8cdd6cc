"""Reading input: the user's own names and places, refusals, and the forms that files come in."""

import io
import os
from pathlib import Path

import pytest

from insitu.cli.output import write_module
from insitu.source import Input, load, nesting, parse
from insitu.support.errors import InsituError, SourceLocation, place_of
from insitu.support.limits import MAX_NESTING

PROGRAM = """\
// größe {
func.func @"größe"(%x: i32) -> i32 {
  %y = arith.addi %x, %x : i32
  return %y : i32
}
"""
BOM = b"\xef\xbb\xbf"


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load_bytes(data, name="in.mlir"):
    Path(name).write_bytes(data)
    return load(name)


def refusal(data):
    with pytest.raises(InsituError) as caught:
        load_bytes(data)
    return caught.value


def with_locations(source):
    return source.module.operation.get_asm(enable_debug_info=True)


def nested_branches(depth):
    return (
        "func.func @f(%c: i1) {\n" + "scf.if %c {\n" * depth + "}\n" * depth + "return }"
    ).encode()


@pytest.mark.parametrize(
    "data", [PROGRAM.replace("\n", "\r\n").encode(), BOM + PROGRAM.encode()], ids=["crlf", "bom"]
)
def test_text_saved_on_windows_reads_as_clean_text(data):
    clean = with_locations(load_bytes(PROGRAM.encode()))
    source = load_bytes(data)
    assert with_locations(source) == clean
    assert source.origin.lines == PROGRAM.splitlines()


def test_bytecode_reads_as_the_text_that_it_came_from():
    text = load_bytes(PROGRAM.encode())
    write_module(text.module, "in.mlirbc", bytecode=True)
    bytecode = load("in.mlirbc")
    assert with_locations(bytecode) == with_locations(text)
    assert bytecode.origin.lines == []


@pytest.mark.parametrize("prefix", [b"", BOM])
def test_locations_carry_a_non_ascii_file_name(prefix):
    function = load_bytes(prefix + PROGRAM.encode(), "模型 1.mlir").module.body.operations[0]
    assert place_of(function.location) == SourceLocation("模型 1.mlir", 2, 1)


def test_standard_input_is_named_in_every_location(monkeypatch):
    expected = with_locations(load_bytes(PROGRAM.encode())).replace("in.mlir", "<stdin>")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(PROGRAM.encode())))
    assert with_locations(load("-")) == expected


def test_a_chunk_counts_from_the_top_of_its_file():
    *_, last = Input("in.mlir", b"\n// -----\n\n// -----\n" + PROGRAM.encode()).split(b"// -----")
    assert place_of(parse(last).body.operations[0].location) == SourceLocation("in.mlir", 6, 1)


@pytest.mark.parametrize(
    ("data", "start", "way_out"),
    [
        (b"func.func @f() {\n  retrun\n}", "in.mlir:2:3: error: custom op 'retrun'", "MLIR 22"),
        (
            BOM + b"func.func @f(%x: i32) -> f32 {\n  return %x : i32\n}",
            "in.mlir:2:3: error: type of",
            "MLIR 22",
        ),
        (PROGRAM.encode()[:-25], "in.mlir:3:", "cut off"),
        (
            b"func.func @f() {\n  call @g() : () -> ()\n  return\n}",
            "in.mlir:2:3: error: 'func.call' op 'g'",
            "declare it",
        ),
        (b'"my.op"() : () -> ()', "in.mlir:1:", "--allow-unregistered-dialect"),
        (bytes(100), "in.mlir: error: this is a binary file", "UTF-8"),
        (PROGRAM.encode("utf-16"), "in.mlir: error: this is a binary file", "UTF-8"),
        (b"ML\xefR\x0d", "in.mlir: error: ", "cut off"),
    ],
)
def test_bad_input_gets_a_place_a_cause_and_a_way_out(data, start, way_out):
    error = refusal(data)
    assert str(error).startswith(start)
    assert way_out in error.notes[-1].message
    assert "see current operation" not in str(error)


@pytest.mark.parametrize(
    ("path", "cause"), [("absent.mlir", "No such file"), (".", "Is a directory")]
)
def test_an_unreadable_path_is_named(path, cause):
    with pytest.raises(InsituError, match=cause) as caught:
        load(path)
    assert caught.value.place == SourceLocation(path)


def test_nesting_works_up_to_the_limit():
    write_module(load_bytes(nested_branches(MAX_NESTING)).module, "out.mlir")
    assert Path("out.mlir").read_text().count("scf.if") == MAX_NESTING


def test_nesting_that_would_crash_the_parser_is_refused_where_it_happens():
    error = refusal(nested_branches(10 * MAX_NESTING))
    assert f"more than {MAX_NESTING} deep" in error.message
    assert MAX_NESTING < error.place.line < 2 * MAX_NESTING
    assert error.place.column == len("scf.if %c {")


@pytest.mark.parametrize("opener", ["[", "tuple<", "(() -> ", "{a = "])
def test_deep_attributes_and_types_are_refused(opener):
    assert "nested more than" in refusal(f"#a = {opener * 50_000}".encode()).message


@pytest.mark.parametrize("block_size", [1, 7, 1 << 20])
def test_brackets_in_strings_and_comments_do_not_count(block_size, monkeypatch):
    monkeypatch.setattr(nesting, "_BLOCK_SIZE", block_size)
    line = b'#a = "\\\\" "{(\\"{ //" () -> affine_set<(d) : (d <= 1)> // {(" \n'
    assert nesting.find_too_deep(line * 3000) is None
    assert not nesting.leaves_braces_open(line)
    assert nesting.find_too_deep(b'{ "\\"}" // }\n' * 3000) is not None


def test_a_pipe_given_by_its_path_is_read_once():
    reader, writer = os.pipe()
    os.write(writer, PROGRAM.encode())
    os.close(writer)
    source = load(f"/dev/fd/{reader}")
    os.close(reader)
    assert "arith.addi" in str(source.module)
