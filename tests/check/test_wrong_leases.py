"""Wrong plans for the input's own allocations, each of which one rule rejects."""

import pytest

from insitu.api.steps import make_plan
from insitu.memory.storage import Home, Lease
from insitu.plan.edits import Forgo
from insitu.program.side_effects import Role
from insitu.support.options import Options
from tests.check.corruptions import changed, complaint, edited
from tests.memory import test_leases as programs
from tests.memory.test_housing import NO_HEAP
from tests.support import parse


def leases(plan):
    return [edit for edit in plan.edits if isinstance(edit, Lease)]


def all_at_the_start(plan):
    for lease in leases(plan):
        plan = changed(plan, lease, homes=[Home(lease.homes[0].storage, 0)] * len(lease.homes))
    return plan


def too_small(plan):
    return changed(plan, leases(plan)[0], room=8)


def not_aligned(plan):
    return changed(plan, leases(plan)[-1], alignment=0)


def with_rivals(plan):
    return next(lease for lease in leases(plan) if lease.rivals)


def no_rivals(plan):
    return changed(plan, with_rivals(plan), rivals=())


def one_slot(plan):
    return changed(plan, with_rivals(plan), homes=with_rivals(plan).homes[:1])


def still_freed(plan):
    return edited(plan, plan.edits.forgone.values())


def still_released(plan):
    return edited(plan, plan.edits.disowned.values())


def back_on_the_heap(plan):
    return edited(plan, leases(plan)[:1])


def workspace_not_kept(plan):
    return edited(plan, [lease for lease in leases(plan) if lease.workspace])


def leased_anyway(plan):
    sites = plan.function.sites
    allocation = next(site.op for site in sites if site.effects.role is Role.ALLOCATE)
    frees = [Forgo(site.op) for site in sites if site.effects.role is Role.FREE]
    return edited(plan, more=[Lease(allocation, [None], 16, (0, 1), ()), *frees])


def complaint_about(text, corrupt, options, name="main"):
    module = parse(text)
    plan = make_plan(module.operation, Options(**options))
    assert complaint(plan) is None
    function = next(function for function in plan.functions if function.name == name)
    plan.functions[function] = corrupt(plan.functions[function])
    return str(complaint(plan))


OVERLAPS = "overlaps one that is still live"


@pytest.mark.parametrize(
    ("text", "corrupt", "words"),
    [
        (programs.FREED, all_at_the_start, OVERLAPS),
        (programs.CHOSEN, all_at_the_start, OVERLAPS),
        (programs.IN_A_TENSOR, all_at_the_start, OVERLAPS),
        (programs.BOXED, all_at_the_start, OVERLAPS),
        (programs.DYNAMIC, all_at_the_start, OVERLAPS),
        (programs.FROM_CALLEE, all_at_the_start, OVERLAPS),
        (programs.FREED, too_small, "does not fit its lease"),
        (programs.DYNAMIC, too_small, "does not fit its lease"),
        (programs.ALIGNED, not_aligned, "less aligned than the input asks"),
        (programs.carried(), no_rivals, "an earlier trip still uses"),
        (programs.BUFFER_CARRIED, no_rivals, "an earlier trip still uses"),
        (programs.FROM_CALLEE, no_rivals, "an earlier trip still uses"),
        (programs.carried(), one_slot, "no vacant slot"),
        (programs.FREED, still_freed, "frees memory that lies in an arena"),
        (programs.CHOSEN, still_released, "as if it were abandoned on the heap"),
        (programs.FREED, back_on_the_heap, "may get memory from the heap"),
        (programs.FREED_BY_CALLEE, back_on_the_heap, "may get memory from the heap"),
        (programs.CHOSEN, back_on_the_heap, "a memref leaks"),
        (programs.FROM_CALLEE, workspace_not_kept, "not kept for it"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_is_rejected(text, corrupt, words):
    assert words in complaint_about(text, corrupt, NO_HEAP)


def test_a_callee_must_not_free_what_its_caller_leases():
    found = complaint_about(programs.FREED_BY_CALLEE, still_freed, NO_HEAP, "free")
    assert "frees memory that lies in an arena" in found


@pytest.mark.parametrize(
    ("why", "words"),
    [
        ("a function with no body may free it", "gets out of sight"),
        ("gets out of sight", "gets out of sight"),
        ("it may be returned", "its memory is returned"),
        ("it is reallocated", "frees memory that lies in an arena"),
        ("may also get memory that stays on the heap", "may get memory from the heap"),
        ("how many trips", "those of many trips"),
    ],
)
def test_one_that_needs_the_heap_can_have_no_lease(why, words):
    assert words in complaint_about(programs.STAYING[why], leased_anyway, {"arena": True})
