"""Runs the commands and snippets of the manual, and follows its links."""

import re
import sys

import pytest

from tests.manual import blocks_of, run, run_script
from tests.support import ROOT, bufferized

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These set up an environment, or take minutes. test_deploying.py runs those that need a C compiler.
NOT_RUN = re.compile(r"scripts/|pip install|-m (benchmarks|conformance|tests)|model\.o\b")


def blocks(page, language):
    return [block for block in blocks_of(page, language) if not NOT_RUN.search(block)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name
)
def test_commands_run(page, tmp_path):
    run_script("\n".join(blocks(page, "sh")), tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_snippets_run(page, tmp_path):
    run([sys.executable, "-c", "\n".join(blocks(page, "python"))], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_shows_what_its_program_becomes():
    before, after = blocks_of(ROOT / "README.md", "mlir")
    printed = [line.strip() for line in str(bufferized(before, donate=True)).splitlines()]
    assert printed[2:-2] == after.splitlines()
