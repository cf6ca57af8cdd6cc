"""With a rule about memrefs or side effects switched off, the checker rejects the plan."""

import pytest

import insitu
from insitu import planner
from insitu.analysis.conflicts import Conflicts
from insitu.graph.side_effects import Role
from insitu.memory.early_writes import EarlyWrites
from insitu.memrefs import flow, module
from insitu.memrefs.flow import MemrefFlow
from insitu.memrefs.frees import Frees
from insitu.memrefs.materializations import Marks
from tests.support import DROP_IN, bufferized
from tests.test_faults import CASES
from tests.test_input_memrefs import CALLEES, SNAPSHOT, STAYS, function


def without_rules(*roles):
    """Ops of these roles are taken to do nothing to their memrefs."""
    return flow, "_RULES", {**flow._RULES, **dict.fromkeys(roles, MemrefFlow._inspect)}


UNFOLLOWED = (MemrefFlow, "_apply", lambda *_: None)  # A call does nothing.
UNPINNED = (Marks, "apply", lambda *_: None)
UNFREED = (module, "plan_frees", lambda *_, **__: Frees())
UNDONE = {
    "result-built-in-memref-before-it-is-read": (
        (EarlyWrites, "_is_accessed", lambda *_: False),
        "old contents are still needed",
    ),
    "write-guarded-by-assert": (
        (EarlyWrites, "_is_guarded", lambda *_: False),
        "may stop the program",
    ),
    "global-store-reaches-earlier-to-buffer": (
        (Conflicts, "_is_meant_for", lambda _, write, memref: write.on_memref),
        "has overwritten",
    ),
    "drop-in-returns-to-tensor": (
        (planner, "copy_transient_results", lambda *_: None),
        "may yet change",
    ),
    "materialize-after-copied-update": (UNPINNED, "does not reach"),
    "materialize-after-many-updates": (UNPINNED, "does not reach"),
    "materialize-in-own-row-of-forall": (UNPINNED, "does not reach"),
    "update-after-callee-materializes": (
        (planner, "keep_memref_contents", lambda _: False),
        "the memory that it was stored in",
    ),
    "leak-two-views-returned": (UNFREED, "leaks"),
    "leak-callee-views-argument": (UNFREED, "leaks"),
    "input-allocation-never-freed": (UNFREED, "leaks"),
    "to-buffer-returned": (UNFREED, "leaks"),
    "to-buffer-yielded-from-branch": (UNFREED, "leaks"),
    "argument-lies-in-the-output-global": (
        UNFOLLOWED,
        "may write memory that a tensor lies in",
    ),
    "two-calls-return-one-global": (
        (MemrefFlow, "_join_group", lambda *_: None),
        "may write memory that a tensor lies in",
    ),
    "callee-frees-to-buffer": (UNFOLLOWED, "frees the buffer of a tensor"),
    "store-through-pointer": (
        without_rules(Role.POINTER, Role.DEREFERENCE),
        "may write memory that a tensor lies in",
    ),
    "memref-stored-by-affine-store": (without_rules(Role.ACCESS), "uses the buffer of a tensor"),
    "materialize-in-read-only-argument": (
        (module, "mark_materializations", lambda _: {}),
        "does not reach",
    ),
}


@pytest.mark.parametrize("name", UNDONE)
def test_the_checker_rejects_the_plan(name, monkeypatch):
    patch, message = UNDONE[name]
    monkeypatch.setattr(*patch)
    with pytest.raises(insitu.InsituError, match=message):
        bufferized(CASES[name], **(DROP_IN if name.startswith("drop-in") else {}))


def test_the_checker_sees_a_store_overwritten_through_an_older_tensor(monkeypatch):
    body = STAYS["a later op names the older tensor as its destination"].replace(
        "%s = MATERIALIZE %x in %o IN_T", "MATERIALIZE %x in writable %out IN_M"
    )
    monkeypatch.setattr(planner, "keep_memref_contents", lambda _: False)
    with pytest.raises(insitu.InsituError, match="stored after its tensor was taken"):
        bufferized(CALLEES + function("@main(%x: !T, %out: !M) -> !T", body + SNAPSHOT))
