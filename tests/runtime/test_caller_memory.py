"""Calls with the user's own out params and workspace."""

import numpy as np
import pytest

import insitu
from insitu import InsituError
from tests.support import parse

POISON = -2
# The product is still needed while the result is written, so it lies in the workspace.
SQUARE = """func.func @main(%t: tensor<?xi32>) -> tensor<?xi64> {
  %squares = arith.muli %t, %t : tensor<?xi32>
  %r = arith.extsi %squares : tensor<?xi32> to tensor<?xi64>
  return %r : tensor<?xi64>
}"""
X, SQUARES = np.arange(4, dtype=np.int32), [0, 1, 4, 9]


def compiled(text, **options):
    options = {"out_params": True, "workspace": True, **options}
    return insitu.compile(parse(text), verify=True, opt_level=0, **options).main


@pytest.fixture(scope="module", params=["?", "4"], ids=["dynamic", "static"])
def square(request):
    return compiled(SQUARE.replace("?", request.param))


def poisoned(array):
    array.fill(POISON)
    return array


def test_the_function_works_in_the_users_buffers(square):
    out, workspace = poisoned(square.new_out(X)), poisoned(square.new_workspace(X))
    assert workspace.size == square.workspace_size(X) >= X.nbytes
    assert square(X, out=out, workspace=workspace) is out
    assert out.tolist() == workspace.view(np.int32)[:4].tolist() == SQUARES


def test_either_may_be_left_out(square):
    assert square(X, out=square.new_out(X)).tolist() == SQUARES
    assert square(X, workspace=square.new_workspace(X)).tolist() == SQUARES


def test_a_larger_workspace_of_any_kind_will_do(square):
    larger = poisoned(compiled(SQUARE).new_workspace(np.zeros(100, np.int32)))
    assert square(X, workspace=memoryview(larger)).tolist() == SQUARES
    assert (larger[square.workspace_size(X) :] == POISON).all()


def test_an_out_with_strides_is_filled_by_a_copy(square):
    wide = np.full(8, POISON, np.int64)
    square(X, out=wide[::2])
    assert wide[::2].tolist() == SQUARES and (wide[1::2] == POISON).all()


def test_a_workspace_one_byte_short_fails_before_anything_is_written(square):
    out, workspace = poisoned(square.new_out(X)), poisoned(square.new_workspace(X))
    with pytest.raises(InsituError, match="the workspace is too small"):
        square(X, out=out, workspace=workspace[:-1])
    assert (out == POISON).all() and (workspace == POISON).all()
    assert square(X, out=out, workspace=workspace).tolist() == SQUARES


def test_nor_is_a_donated_argument_written_before_that():
    text = """func.func @main(%t: tensor<?xi32>, %i: index) -> (tensor<?xi32>, i64) {
      %r = arith.muli %t, %t : tensor<?xi32>
      %wide = arith.extsi %r : tensor<?xi32> to tensor<?xi64>
      %x = tensor.extract %wide[%i] : tensor<?xi64>
      return %r, %x : tensor<?xi32>, i64
    }"""
    main, x = compiled(text, donate=True), X.copy()
    with pytest.raises(InsituError, match="the workspace is too small"):
        main(x, 3, workspace=main.new_workspace(x, 3)[:-1])
    assert x.tolist() == X.tolist()
    assert main.new_out(x, 3) == (None, None)
    assert main(x, 3)[1] == 9 and x.tolist() == SQUARES


@pytest.mark.parametrize("size", [3, 5])
def test_an_out_of_another_size_fails_before_anything_is_written(square, size):
    out = np.full(size, POISON, np.int64)
    with pytest.raises(InsituError, match="does not have its result's sizes"):
        square(X, out=out)
    assert (out == POISON).all()


def test_unfit_buffers_are_refused(square):
    row = compiled(SQUARE).new_workspace(np.zeros(100, np.int32))
    cases = [
        ("writable array of dtype int64", {"out": np.zeros(4, np.int32)}),
        ("writable array of dtype int64", {"out": np.broadcast_to(np.int64(0), 4)}),
        ("out has 2 items", {"out": (None, None)}),
        ("aligned to 64 bytes", {"workspace": row[1:]}),
        ("must be writable", {"workspace": memoryview(row).toreadonly()}),
        ("contiguous memory", {"workspace": row[::2]}),
        ("contiguous memory", {"workspace": 1024}),
        ("takes 1 workspace, but got 2", {"workspace": (row, row)}),
        ("overlaps", {"workspace": row, "out": row[:32].view(np.int64)}),
        ("overlaps", {"workspace": row, "out": row[:32].view(np.int64)[::-1]}),
    ]
    for message, buffers in cases:
        with pytest.raises(InsituError, match=message):
            square(X, **buffers)
    with pytest.raises(InsituError, match="overlaps"):
        square(row[:16].view(np.int32), workspace=row)


def test_buffers_are_refused_by_a_function_that_takes_none():
    plain = compiled(SQUARE, out_params=False, workspace=False)
    assert plain.workspace_size(X) == 0
    with pytest.raises(InsituError, match="has no out param"):
        plain(X, out=np.zeros(4, np.int64))
    with pytest.raises(InsituError, match="takes 0 workspaces"):
        plain(X, workspace=bytearray(64))


def test_out_has_an_item_for_each_result():
    text = """func.func @main(%t: !T, %x: i32) -> (!T, i32, !T) {
      %r = arith.muli %t, %t : !T
      return %t, %x, %r : !T, i32, !T
    }"""
    last = np.zeros(4, np.int32)
    first, x, squares = compiled(text)(X, 7, out=(None, None, last))
    assert (first.tolist(), x, last.tolist()) == (X.tolist(), 7, SQUARES) and squares is last
