"""The checker rejects an order that computes something else, whatever proposed it."""

from itertools import permutations

import pytest

from insitu.order.proposals import out_of_turn
from insitu.plan.planner import plan_program
from insitu.program.nodes import Order
from insitu.read.module import read_program
from insitu.support.options import Options
from tests.check.corruptions import changed, complaint, edited
from tests.order.programs import BIG, function, late_read, planned
from tests.support import CONTEXT, ir, parse

READ = f"%e = tensor.extract %a[%i] : {BIG}"
CELL = "memref<i32>"


def plan_in(ops, numbers):
    """Of a function with these ops and a return."""
    parameters = f"%a: {BIG}, %x: i32, %i: index, %p: i1, %m: {CELL}"
    module = parse(function("\n".join([*ops, "return %x : i32"]), parameters=parameters))
    block = module.body.operations[0].regions[0].blocks[0]
    numbers = [*numbers, len(ops)]
    with CONTEXT, ir.Location.unknown():
        orders = {block: Order(numbers, out_of_turn(numbers))}
        return plan_program(read_program(module.operation, Options(), orders), Options())


def objection(plan):
    with CONTEXT:
        error = complaint(plan)
    return error and error.message


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (
            "%y = arith.addi %x, %x : i32",
            "%z = arith.muli %y, %y : i32",
            "after an op that uses it",
        ),
        ("%y = arith.addi %x, %x : i32", "scf.if %p { vector.print %y : i32 }", "that uses it"),
        ('cf.assert %p, "no"', READ, "may stop the program"),
        ('cf.assert %p, "no"', "%q = arith.divsi %x, %x : i32", "may stop the program"),
        (f"memref.store %x, %m[] : {CELL}", 'cf.assert %p, "no"', "rises above another"),
        (f"memref.store %x, %m[] : {CELL}", f"%y = memref.load %m[] : {CELL}", "above another"),
        ("vector.print %x : i32", "scf.if %p { vector.print %i : index }", "above another"),
        ('"my.op"() : () -> ()', READ, "may stop the program"),
        (READ, '"my.op"() : () -> ()', "sinks below it"),
    ],
)
def test_a_wrong_swap_is_rejected(first, second, words):
    assert words in objection(plan_in([first, second], [1, 0]))


def test_of_all_orders_it_accepts_just_the_right_ones():
    ops = [READ, 'cf.assert %p, "no"', "%q = arith.divsi %x, %x : i32", "vector.print %e : i32"]
    accepted = {each for each in permutations(range(4)) if not objection(plan_in(ops, each))}
    required = [(0, 3), (1, 2), (1, 3)]
    assert accepted == {
        each
        for each in permutations(range(4))
        if all(each.index(first) < each.index(second) for first, second in required)
    }


@pytest.mark.parametrize(
    ("corrupt", "words"),
    [
        (lambda main, edit: edited(main, [edit]), "planned in another order"),
        (
            lambda main, edit: changed(main, edit, order=edit.order._replace(moved=[])),
            "planned in another order",
        ),
    ],
    ids=["dropped", "changed"],
)
def test_the_plan_holds_only_for_the_order_that_it_was_made_in(corrupt, words):
    plan = planned(function(f"{late_read()} return %s : i32"))
    (main,) = (each for each in plan.functions.values() if each.edits.reorders)
    plan.functions[main.function] = corrupt(main, *main.edits.reorders.values())
    assert words in objection(plan)


@pytest.mark.parametrize(
    ("order", "words"),
    [
        (Order([1, 0, 2], []), "do not give the planned order"),
        (Order([0, 0, 2], [0]), "each of its ops once"),
        (Order([0, 2, 1], [1]), "must end its block"),
    ],
)
def test_a_malformed_order_is_rejected(order, words):
    plan = plan_in([READ, "%y = arith.addi %x, %x : i32"], [1, 0])
    (main,) = (each for each in plan.functions.values() if each.edits.reorders)
    (edit,) = main.edits.reorders.values()
    main.function.orders[edit.at] = order
    plan.functions[main.function] = changed(main, edit, order=order)
    assert words in objection(plan)
