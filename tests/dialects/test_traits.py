"""The core asks what an op is, and only the dialects' files say what it is called."""

import ast

import pytest
from mlir import ir

from insitu.program.models import NO_TRAITS, REGISTRY, traits_of
from insitu.program.side_effects import WORST
from tests.support import ROOT

CORE = ["program", "read", "analysis", "coalesce", "memory", "calls", "plan"]
DIALECTS = {name.partition(".")[0] for name in REGISTRY.traits}


@pytest.fixture(scope="module")
def is_op():
    context = ir.Context()
    context.load_all_available_dialects()
    return context.is_registered_operation


def op_names_in(source, is_op):
    """The strings that hold only names of ops, or prefixes of such. A message has other words."""

    def is_name(word):
        dialect, dot, rest = word.partition(".")
        return is_op(word) or (dialect in DIALECTS and dot and rest in ("", "*"))

    constants = (node.value for node in ast.walk(ast.parse(source)) if type(node) is ast.Constant)
    strings = [text for text in constants if isinstance(text, str) and text.split()]
    return [text for text in strings if all(map(is_name, text.split()))]


def test_the_search_finds_names_and_prefixes(is_op):
    source = """f("scf.for", "cf.br cf.switch", f"arith.{name}", "a memref.copy", "gpu.kernel")"""
    assert op_names_in(source, is_op) == ["scf.for", "cf.br cf.switch", "arith."]


@pytest.mark.parametrize("part", CORE)
def test_the_core_names_no_op(part, is_op):
    paths = list((ROOT / "src/insitu" / part).rglob("*.py"))
    assert paths
    assert not {p.name: found for p in paths if (found := op_names_in(p.read_text(), is_op))}


def test_each_declared_name_is_an_op(is_op):
    ours = (name for name, traits in REGISTRY.traits.items() if not traits.foreign)
    names = {name.partition("#")[0] for name in ours if not name.endswith(".*")}
    assert {name for name in names if not is_op(name)} == {"insitu.unknown"}


def test_no_model_was_made_before_its_traits_were_complete():
    models = REGISTRY.by_name | {f"{name}.*": each for name, each in REGISTRY.by_dialect.items()}
    built_in = {name: model for name, model in models.items() if not model.is_users}
    assert not [name for name, model in built_in.items() if model.traits != REGISTRY.traits[name]]


def test_no_op_was_declared_before_its_dialect():
    """It would have missed the dialect's traits, and count as an op that may do anything."""
    worst = {name for name, traits in REGISTRY.traits.items() if traits.side_effects == WORST}
    dialects = {name: REGISTRY.traits.get(name.partition(".")[0] + ".*") for name in worst}
    assert not [name for name, each in dialects.items() if each and each.side_effects != WORST]


def test_an_op_that_nobody_has_declared_is_assumed_the_worst_of():
    assert traits_of("my.op") is traits_of("memref.dma_start") is NO_TRAITS
    assert NO_TRAITS.side_effects == WORST
    assert traits_of("async.execute").side_effects == WORST  # Other traits do not change that.
