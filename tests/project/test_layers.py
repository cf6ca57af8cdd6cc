"""The shape of the package: imports point one way, and each file has a place and a name of its own."""

import ast
from collections import Counter

from insitu.support.graphs import components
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
    ["order"],
    ["rewriting"],
    ["dialects"],
    ["check", "runtime", "passes", "source"],
    ["api"],
    ["explain", "integration"],
    ["fitting"],
    ["schedules"],
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
PACKAGE = ROOT / "src/insitu"
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(source):
    """All that a module imports: in a function and for the type checker too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in inner)


IMPORTS = {name: set(imports_of(path.read_text())) for name, path in MODULES.items()}


def part_of(module):
    return module.removeprefix("insitu").removeprefix(".").partition(".")[0]


def circles(imports):
    groups = components(imports, lambda name: sorted(imports[name] & imports.keys()))
    return [sorted(group) for group in groups if len(group) > 1]


def test_no_part_imports_a_later_one():
    def rank(module):
        return RANK.get(part_of(module), len(LAYERS))

    pairs = ((user, used) for user in MODULES for used in IMPORTS[user] & MODULES.keys())
    assert not [(user, used) for user, used in pairs if rank(used) > rank(user)]


def test_the_library_names_no_build_of_the_bindings():
    users = (user for user in MODULES for used in IMPORTS[user] if used.split(".")[0] == "mlir")
    assert set(map(part_of, users)) <= {"source", "cli"}


def test_an_import_for_the_type_checker_can_close_a_circle():
    sources = {"a": "import b", "b": "if TYPE_CHECKING:\n    from a import A", "c": "import a"}
    assert circles({name: set(imports_of(text)) for name, text in sources.items()}) == [["a", "b"]]


def test_no_modules_import_each_other():
    assert not circles(IMPORTS)


def test_no_module_lies_loose_at_the_root():
    assert {path.name for path in PACKAGE.glob("*.py")} <= {"__init__.py", "__main__.py"}


def test_no_two_files_have_one_name():
    names = Counter(path.name for path in MODULES.values() if path.name != "__init__.py")
    assert not [name for name, count in names.items() if count > 1]
