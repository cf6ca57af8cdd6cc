"""Results take donated arguments wherever those are dead in time, and `explain` tells of the rest."""

import json
from itertools import pairwise

import pytest

from insitu.cli.main import run
from insitu.cli.process import exit_status
from insitu.plan.matching import UNUSED, Matching
from insitu.support.limits import SEARCH
from insitu.support.options import Options
from tests.check.corruptions import complaint, corrupt, refused_target_taken
from tests.plan.networks import Net, outcome
from tests.support import Compiled

ALIAS = "!T = tensor<4xi32>\n"  # `parse` adds it by itself.
AS_WRITTEN = {"donate": True, "reorder": False}


def homes(net, **options):
    """The argument that each result takes. Its values must be right, and it may copy no more."""
    net.check_values(**AS_WRITTEN, **options)
    found = outcome(net.text, **AS_WRITTEN, **options)
    assert found.copies <= outcome(net.text, reorder=False, **options).copies
    return found.homes


# Each gives the new weight, and the new tensors of its own state.
def sgd(net, weight, gradient):
    return [net.sub(weight, net.mul(gradient, 0.1))]


def momentum(net, weight, gradient):
    speed = net.add(gradient, net.mul(net.argument(*weight.shape), 0.9))
    return [net.sub(weight, net.mul(speed, 0.1)), speed]


def adam(net, weight, gradient):
    mean, square = (net.argument(*weight.shape) for _ in range(2))
    mean = net.add(net.mul(gradient, 0.1), net.mul(mean, 0.9))
    square = net.add(net.mul(net.mul(gradient, gradient), 0.01), net.mul(square, 0.99))
    step = net.each("arith.divf", mean, net.add(net.each("math.sqrt", square), 1e-3))
    return [net.sub(weight, net.mul(step, 0.1)), mean, square]


def decayed_adam(net, weight, gradient):
    return adam(net, weight, net.add(gradient, net.mul(weight, 0.01)))


def averaged(net, weight, gradient):
    (new,) = sgd(net, weight, gradient)
    return [new, net.add(net.mul(new, 0.01), net.mul(net.argument(*weight.shape), 0.99))]


def preconditioned(net, weight, gradient):
    """The state comes out of a matmul, which can overwrite none of its inputs."""
    rows = weight.shape[0]
    step = net.matmul(net.argument(rows, rows), gradient)
    return [net.sub(weight, step), net.matmul(gradient, net.transpose(gradient))]


def training_step(optimizer, widths=(8, 16, 16, 4)):
    net = Net()
    layers, weights = [net.argument(5, widths[0])], []
    for rows, columns in pairwise(widths):
        weights.append(net.argument(rows, columns))
        layers.append(net.tanh(net.matmul(layers[-1], weights[-1])))
    error, gradients = layers.pop(), []
    for layer, weight in zip(reversed(layers), reversed(weights), strict=True):
        gradients.append((weight, net.matmul(net.transpose(layer), error)))
        error = net.matmul(error, net.transpose(weight))
    return net.returning(*(new for each in gradients for new in optimizer(net, *each)))


@pytest.mark.parametrize("options", [{}, {"arena": True}], ids=["heap", "arena"])
@pytest.mark.parametrize("optimizer", [sgd, momentum, adam, decayed_adam, averaged, preconditioned])
def test_each_tensor_that_a_training_step_updates_takes_an_argument(optimizer, options):
    found = homes(training_step(optimizer), **options)
    assert None not in found and len(set(found)) == len(found)


def test_an_update_takes_the_argument_that_it_updates():
    # The weights are arguments 1 to 3. The moments follow, for the last layer first.
    assert homes(training_step(adam)) == [3, 4, 5, 2, 6, 7, 1, 8, 9]


def test_a_result_takes_an_argument_that_died_long_before():
    net = Net()
    x, up, down = net.argument(4, 8), net.argument(8, 16), net.argument(16, 8)
    assert homes(net.returning(net.tanh(net.matmul(net.matmul(x, up), down)))) == [0]


def test_a_result_takes_an_argument_of_another_shape():
    net = Net()
    x, up, down = net.argument(3, 8), net.argument(8, 5), net.argument(4, 3)
    wide = net.matmul(net.matmul(down, net.matmul(x, up)), net.argument(5, 6))
    assert homes(net.returning(wide)) == [0]


def test_the_earliest_result_takes_the_argument_that_dies_first():
    net = Net()
    late, early, up, down = (net.argument(*shape) for shape in ((4, 4), (4, 4), (4, 8), (8, 4)))
    first = net.matmul(net.matmul(early, up), down)
    second = net.matmul(net.matmul(late, up), down)
    assert homes(net.returning(second, first)) == [0, 1]


def test_a_temporary_makes_way_for_a_result():
    net = Net()
    x, up, down = net.argument(4, 4), net.argument(4, 8), net.argument(8, 4)
    kept = net.tanh(x)  # would lie in %x
    result = net.matmul(net.matmul(kept, up), down)
    other = net.matmul(net.matmul(kept, up), net.argument(8, 100))
    assert homes(net.returning(result, other))[0] == 0


def test_a_concat_is_built_in_an_argument_with_its_parts():
    net = Net()
    x, left, right = net.argument(8, 4), net.argument(3, 8), net.argument(4, 3)
    mixed = net.matmul(left, x)
    net.returning(net.concat([net.matmul(right, mixed), net.tanh(net.matmul(right, mixed))]))
    assert homes(net) == [0]
    assert outcome(net.text, **AS_WRITTEN).copies == 0


def function(body, parameters="", results="!T", returned="%r"):
    return f"""func.func @main(%t: !T, %x: i32, %c: i1{parameters}) -> ({results}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      {body}
      return {returned} : {results}
    }}"""


READ = "%old = tensor.extract %t[%c1] : !T"
MAKE = "%r = tensor.from_elements %old, %x, %x, %old : !T"
FAR = "func.func private @far() -> !T"
REVERSE = """linalg.generic {indexing_maps = [affine_map<(i) -> (3 - i)>, affine_map<(i) -> (i)>],
    iterator_types = ["parallel"]} ins(FROM : !T) outs(%e : !T) {
    ^bb0(%in: i32, %out: i32): linalg.yield %in : i32 } -> !T"""
TAKEN = {
    "a branch": (
        f"""{READ} %r = scf.if %c -> !T {{ %a = tensor.splat %old : !T  scf.yield %a : !T }}
        else {{ %b = tensor.splat %x : !T  scf.yield %b : !T }}""",
        [2, 2, 2, 2],
    ),
    "one arm": (
        f"""%r = scf.if %c -> !T {{ {READ} %a = tensor.splat %old : !T  scf.yield %a : !T }}
        else {{ scf.yield %t : !T }}""",
        [2, 2, 2, 2],
    ),
    "a loop": (
        f"""{READ} %init = tensor.splat %old : !T
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %init) -> !T {{
          %b = tensor.insert %x into %a[%i] : !T  scf.yield %b : !T }}""",
        [7, 7, 7, 2],
    ),
    "a constant": ("%r = arith.constant dense<[5, 6, 7, 8]> : !T", [5, 6, 7, 8]),
    "a patched constant": (
        f"""{READ} %k = arith.constant dense<[5, 6, 7, 8]> : !T
        %r = tensor.insert %old into %k[%c0] : !T""",
        [2, 6, 7, 8],
    ),
}


@pytest.mark.parametrize("case", TAKEN)
def test_a_result_takes_an_argument_through(case):
    body, expected = TAKEN[case]
    text = function(body)
    assert outcome(text, **AS_WRITTEN).homes == [0]
    assert Compiled(text, **AS_WRITTEN)([1, 2, 3, 4], 7, True) == expected


def first_result_would_copy(count):
    """Result 0 is a copy that need not run, as long as it may stay in the buffer that it reads."""
    types = [f"tensor<{size}xi32>" for size in range(4, 4 + count)]
    parameters = "".join(f", %t{n}: {type_}" for n, type_ in enumerate(types[1:], 1))
    splats = "\n".join(f"%r{n} = tensor.splat %x : {type_}" for n, type_ in enumerate(types[1:], 1))
    body = f"""%far = func.call @far() : () -> !T
      %e = tensor.empty() : !T
      %r0 = linalg.copy ins(%far : !T) outs(%e : !T) -> !T
      {splats}"""
    returned = ", ".join(f"%r{n}" for n in range(count))
    return function(body, parameters, ", ".join(types), returned) + FAR


def test_a_result_that_would_add_a_copy_does_not_cost_the_others_their_arguments():
    found = outcome(first_result_would_copy(20), **AS_WRITTEN)
    assert (found.homes, found.copies) == ([None, *range(3, 22)], 0)


def test_a_wrong_match_is_refused_by_the_conflict_test_and_by_the_checker(monkeypatch):
    monkeypatch.setattr(Matching, "_last_use", lambda *_: UNUSED)
    made = "%r = tensor.from_elements %x, %x, %x, %x : !T"
    text = function(f"{made} {READ}", results="!T, i32", returned="%r, %old")
    assert outcome(text, **AS_WRITTEN).homes == [None]
    _module, plan = corrupt(ALIAS + text, Options(**AS_WRITTEN), refused_target_taken)
    assert "tensor.extract" in str(complaint(plan))


@pytest.fixture
def unused(tmp_path, capsys):
    def call(text, *flags):
        (tmp_path / "in.mlir").write_text(ALIAS + text)
        command = ["explain", str(tmp_path / "in.mlir"), "--no-reorder", *flags]
        assert exit_status(run, command) == 0
        printed = capsys.readouterr().out
        assert exit_status(run, [*command, "--json"]) == 0
        found = json.loads(capsys.readouterr().out)["unused_donations"]
        assert all(each["message"] in printed for each in found)
        return found

    return call


IDLE = {
    "no result": function(READ, results="i32", returned="%old"),
    "in use": function("%e = tensor.empty() : !T  %r = " + REVERSE.replace("FROM", "%t")),
    "taken": function("%r = arith.addi %u, %u : !T", ", %u: !T"),
    "may stop": function(f'{READ} {MAKE} cf.assert %c, "no"'),
    "made elsewhere": function("%r = func.call @far() : () -> !T") + FAR,
    "costs more": first_result_would_copy(1),
    "swapped": function(
        f"""%init = tensor.splat %x : !T
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %init) -> !T {{
          %e = tensor.empty() : !T  %b = {REVERSE.replace("FROM", "%a")}  scf.yield %b : !T }}"""
    ),
    "callers": function(f"{READ} {MAKE}")
    + """func.func @caller(%u: !T {bufferization.writable = false}, %x: i32, %c: i1) -> !T {
      %r = call @main(%u, %x, %c) : (!T, i32, i1) -> !T  return %r : !T }""",
    "dynamic size": """func.func @main(%t: tensor<?xi32>, %x: i32, %n: index) -> tensor<?xi32> {
      %r = tensor.splat %x[%n] : tensor<?xi32>  return %r : tensor<?xi32> }""",
}


@pytest.mark.parametrize("cause", IDLE)
def test_explain_tells_why_an_argument_stays_idle(cause, unused):
    (found,) = unused(IDLE[cause], "--donate")
    assert (found["function"], found["argument"], found["cause"]) == ("main", 0, cause)
    assert found["message"].startswith("no result takes the donated %t: ")


def test_explain_points_at_the_late_use_and_at_the_result(unused):
    made = "%r = tensor.splat %x : !T"
    text = function(f"{made}\n{READ}", results="!T, i32", returned="%r, %old")
    (found,) = unused(text, "--donate")
    assert found["message"].endswith("still in use on line 7 when result 0 is made on line 6")
    assert [(note["role"], note["line"]) for note in found["notes"]] == [
        ("read", 7),
        ("producer", 6),
    ]
    assert (found["result"], found["bytes"]) == (0, 16)


def test_explain_is_silent_on_arguments_that_are_taken_or_not_donated(unused):
    assert unused(function(f"{READ} {MAKE}"), "--donate") == []
    assert unused(IDLE["no result"]) == []


def test_explain_tells_of_a_search_that_ended(unused, monkeypatch):
    monkeypatch.setattr(SEARCH, "donation_attempts", 0)
    (found,) = unused(function(f"{READ} {MAKE}"), "--donate")
    assert found["cause"] == "search limit"
