"""No stage writes to the Program, so it can be planned again, and MLIR is read only once."""

from dataclasses import fields, is_dataclass

import pytest

from insitu.api.steps import make_plan, plan_again
from insitu.check import check_plan
from insitu.explain.stats import measure
from insitu.plan.dump import dump_plan
from insitu.plan.planner import plan_program
from insitu.read.module import read_program
from insitu.support.options import Options
from tests.fuzz.generator import sample_from_seed
from tests.support import CONTEXT, DROP_IN, ROOT, ir, parse

PROGRAMS = {path.stem: path.read_text for path in sorted((ROOT / "tests/cases").glob("*.mlir"))}
PROGRAMS |= {f"seed-{n}": lambda n=n: sample_from_seed(n).text for n in range(60)}


def snapshot(program):
    """What each node and each container that the Program reaches holds, by identity."""
    held, pending = {}, [program]
    for thing in pending:
        if is_dataclass(thing):
            parts = [getattr(thing, field.name) for field in fields(thing)]
        elif isinstance(thing, dict):
            parts = [*thing, *thing.values()]
        elif isinstance(thing, list | tuple | set | frozenset):
            parts = list(thing)
        else:
            continue
        if id(thing) not in held:
            held[id(thing)] = parts
            pending += parts
    return held


def same(before, after):
    return before.keys() == after.keys() and all(
        list(map(id, parts)) == list(map(id, after[key])) for key, parts in before.items()
    )


def text_of(plan):
    return list(dump_plan(plan, lambda value: None))


@pytest.mark.parametrize("options", [{}, {"donate": True, "arena": True}, DROP_IN], ids=len)
@pytest.mark.parametrize("name", PROGRAMS)
def test_planning_checking_and_measuring_leave_the_program_as_it_was_read(name, options):
    module, options = parse(PROGRAMS[name]()), Options(**options)
    with CONTEXT, ir.Location.unknown():
        program = read_program(module.operation, options)
        before = snapshot(program)
        plan = plan_program(program, options)
        check_plan(plan)
        measure(plan)
        assert same(before, snapshot(program))
        assert text_of(plan_program(program, options)) == text_of(plan)


def test_the_snapshot_sees_a_write():
    plan = make_plan(parse(PROGRAMS["disjoint-halves-update"]()).operation, Options())
    before = snapshot(plan.program)
    plan.program.functions[0].values[0].uses.pop()
    assert not same(before, snapshot(plan.program))


@pytest.mark.parametrize("name", ["recursive-read-only-argument", "disjoint-halves-update"])
def test_a_second_plan_is_the_one_that_a_second_reading_would_give(name):
    first, second = parse(PROGRAMS[name]()), parse(PROGRAMS[name]())
    again = plan_again(make_plan(first.operation, Options()), donate=True)
    assert text_of(again) == text_of(make_plan(second.operation, Options(donate=True)))
