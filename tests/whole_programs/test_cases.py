"""Each program in cases/ says what it must print, and how much it may copy and allocate."""

import re

import pytest

from tests.fuzz.harness import ORDERS
from tests.support import DROP_IN, ROOT, Compiled, bufferized, ops_in

CASES = {path.stem: path.read_text() for path in sorted((ROOT / "tests/cases").glob("*.mlir"))}
BOUND = re.compile(r"AT-MOST: copies=(\d+) allocs=(\d+) in @(\w+)")


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", [name for name, text in CASES.items() if "EXPECT:" in text])
def test_prints_what_it_should_and_frees_everything(name, order):
    main = Compiled(CASES[name], analysis_heuristic=order, arena=order == "top-down")
    main()
    assert "".join(main.printed).split() == re.search("EXPECT:(.*)", CASES[name])[1].split()


@pytest.mark.parametrize("name", [name for name, text in CASES.items() if BOUND.search(text)])
def test_stays_within_its_bounds(name):
    copies, allocations, function = BOUND.search(CASES[name]).groups()
    ops = ops_in(bufferized(CASES[name], donate="FLAGS: --donate" in CASES[name]), function)
    assert ops["memref.copy"] + ops["linalg.copy"] <= int(copies)
    assert ops["memref.alloc"] + ops["memref.alloca"] <= int(allocations)


@pytest.mark.parametrize("name", CASES)
def test_the_drop_in_leaves_no_tensor_and_frees_nothing(name):
    module = bufferized(CASES[name], **DROP_IN)
    assert not any(op.startswith("tensor.") for op in ops_in(module))
    assert ops_in(module)["memref.dealloc"] == 0
