"""Imports point one way: a part may use only those before it."""

import ast

from tests.support import ROOT

LAYERS = [
    ["support"],
    ["program"],
    ["read"],
    ["analysis"],
    ["coalesce"],
    ["memory"],
    ["calls"],
    ["plan"],
    ["rewriting"],
    ["dialects"],
    ["check", "runtime", "passes", "source"],
    ["api"],
    ["explain", "integration"],
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
PACKAGE = ROOT / "src/insitu"


def imports_of(nodes):
    """What a module imports when it runs, so not for the type checker alone."""
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            yield from imports_of(ast.iter_child_nodes(node))


def dependencies():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for module in imports_of([ast.parse(path.read_text())]):
            yield part, module.split(".")


def test_no_part_imports_a_later_one():
    top = len(LAYERS)
    upward = {
        (part, module[1])
        for part, module in dependencies()
        if module[0] == "insitu" and module[1:] and RANK.get(module[1], top) > RANK.get(part, top)
    }
    assert not upward


def test_the_library_names_no_build_of_the_bindings():
    assert {part for part, module in dependencies() if module[0] == "mlir"} <= {"source", "cli"}
