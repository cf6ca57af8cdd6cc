"""`insitu plan`: the text of a plan."""

import io
import re
from contextlib import redirect_stdout
from textwrap import dedent

import pytest

from insitu.cli.main import run
from insitu.cli.process import exit_status
from tests.fuzz.generator import sample_from_seed
from tests.support import ROOT, bufferized, ops_in


@pytest.fixture
def plan(tmp_path):
    def call(text, *flags):
        (tmp_path / "in.mlir").write_text(text)
        with redirect_stdout(io.TextIOWrapper(io.BytesIO())) as out:
            assert exit_status(run, ["plan", str(tmp_path / "in.mlir"), *flags]) == 0
        return out.buffer.getvalue().decode()

    return call


def test_a_conflict_a_branch_and_its_frees(plan):
    text = """\
    func.func private @f(%t: tensor<4xi32>, %x: i32, %i: index, %c: i1) -> i32 {
      %new = tensor.insert %x into %t[%i] : tensor<4xi32>
      %r = arith.select %c, %new, %t : tensor<4xi32>
      %e = tensor.extract %r[%i] : tensor<4xi32>
      return %e : i32
    }"""
    assert plan(text) == dedent("""\
        @f
          %t: memref<4xi32>
          2: tensor.insert
            alloc b0 for %t: memref<4xi32>
            copy %t to b0: conflict (%t), written on line 2, read on line 3
            %new in b0: memref<4xi32>
          3: arith.select
            move b0
            on edge 1: free b0
            %r: memref<4xi32>
            own %r: sometimes
          4: tensor.extract
            free %r
          5: func.return
        """)


def test_the_worked_example_of_the_manual_is_true(plan):
    page = (ROOT / "docs/architecture.md").read_text().split("## A worked example")[1]
    program, output = re.findall(r"```mlir\n(.*?)```", page, re.DOTALL)[:2]
    assert plan(program, "--donate") == re.search(r"```text\n(.*?)```", page, re.DOTALL)[1]
    printed = str(bufferized(program, donate=True))
    assert "".join(output.split()) in "".join(printed.split())


@pytest.mark.parametrize("flags", [[], ["--donate", "--arena"]], ids=len)
@pytest.mark.parametrize("seed", range(40))
def test_the_rewrite_adds_the_copies_that_the_plan_lists(plan, seed, flags):
    text = sample_from_seed(seed).text
    listed = re.findall(r"(?m)^ *(copy |move .* or a clone)", plan(text, *flags))
    module = bufferized(text, **{flag[2:]: True for flag in flags})
    assert ops_in(module)["memref.copy"] == len(listed) + text.count("memref.copy")
