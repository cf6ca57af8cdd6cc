"""Wrong plans for out params and workspaces, each of which one rule rejects."""

from dataclasses import replace

import pytest

from insitu.api.steps import make_plan
from insitu.memory.storage import Delivery, Home
from insitu.support.options import Options
from tests.check.corruptions import changed, complaint, edited
from tests.memory.test_housing import CALLS, DYNAMIC, LOOP, NO_HEAP, PARALLEL
from tests.support import parse

RETURNED_TWICE = LOOP.replace("%n: index) -> !T", "%n: index) -> (!T, !T)").replace(
    "  }\n  return %r : !T\n}", "  }\n  return %r, %r : !T, !T\n}"
)


def only(table):
    first = next(iter(table.values()))
    return first[0] if isinstance(first, list) else first


def no_delivery(plan):
    return edited(plan, [only(plan.edits.deliveries)])


def taken_to_be_there(plan):
    return changed(plan, only(plan.edits.deliveries), delivery=Delivery.THERE)


def copied_onto_itself(plan):
    return changed(plan, only(plan.edits.deliveries), delivery=Delivery.COPY)


def built_in_the_first_out_param(plan):
    deliver = only(plan.edits.deliveries)
    only(plan.edits.pools).slots[0].home = Home(deliver.out, 0)
    return changed(plan, deliver, delivery=Delivery.COPY_UNLESS_THERE)


def nothing_avoided(plan):
    return changed(plan, only(plan.edits.draws), avoids=[])


def slots_on_one_another(plan):
    first, second = only(plan.edits.pools).slots
    second.home = first.home
    return plan


def slot_too_small(plan):
    only(plan.edits.pools).slots[1].room = 8
    return plan


def no_workspace_lent(plan):
    return edited(plan, [only(plan.edits.lends)])


def too_little_lent(plan):
    return changed(plan, only(plan.edits.lends), bytes=8)


def both_results_in_one_out_param(plan):
    first, second = plan.edits.supplies.values()
    return changed(plan, second, home=first.home)


def result_on_the_heap(plan):
    supply = only(plan.edits.supplies)
    return changed(plan, supply, home=None)


def iterations_share_memory(plan):
    lend = only(plan.edits.lends)
    return changed(plan, lend, home=Home(lend.home.storage.home.storage, 0))


def one_part_for_all_iterations(plan):
    only(plan.edits.lends).home.storage.sizes = (1,)
    return plan


def dynamic_offsets_dropped(plan):
    plan = replace(plan)
    for alloc in list(plan.edits.allocs.values()):
        plan = changed(plan, alloc, offset=0)
    return plan


def workspace_too_small(plan):
    (workspace,) = plan.edits.arenas
    workspace.bytes = min((a.tensor.bytes or 64) for a in plan.edits.allocs.values())
    workspace.type = workspace.type._replace(shape=(workspace.bytes,))
    return plan


@pytest.mark.parametrize(
    ("text", "corrupt", "words"),
    [
        (LOOP, no_delivery, "taken to be always owned"),
        (LOOP, taken_to_be_there, "to lie in its out param"),
        (LOOP, copied_onto_itself, "overlaps one that is still live"),
        (RETURNED_TWICE, built_in_the_first_out_param, "to lie in its out param"),
        (LOOP, nothing_avoided, "may take the slot"),
        (LOOP, slots_on_one_another, "overlaps one that is still live"),
        (LOOP, slot_too_small, "does not fit its slot"),
        (CALLS, no_workspace_lent, "does not pass the out params and workspaces"),
        (CALLS, too_little_lent, "smaller than the workspace"),
        (CALLS, both_results_in_one_out_param, "overlaps one that is still live"),
        (CALLS, result_on_the_heap, "leaks"),
        (PARALLEL, iterations_share_memory, "parallel iterations share"),
        (PARALLEL, one_part_for_all_iterations, "a part of its own"),
        (DYNAMIC, dynamic_offsets_dropped, "overlaps one that is still live"),
        (DYNAMIC, workspace_too_small, "does not fit in the arena"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_is_rejected(text, corrupt, words):
    module = parse(text)
    plan = make_plan(module.operation, Options(**NO_HEAP, stack_limit=0))
    assert complaint(plan) is None
    main = next(function for function in plan.functions if function.name == "main")
    plan.functions[main] = corrupt(plan.functions[main])
    assert words in str(complaint(plan))
