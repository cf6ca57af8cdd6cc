"""Each memory stage on its own: types, pruning, buffers, owners and homes."""

from insitu.analysis.decide import decide
from insitu.coalesce.unshare import unshare
from insitu.memory.buffers import assign_buffers
from insitu.memory.housing import house_buffers
from insitu.memory.layouts import lay_out
from insitu.memory.ownership import assign_owners
from insitu.memory.prune import prune
from insitu.program.nodes import Cause, Ownership
from tests.stages import Subject


def placement_of(s):
    return decide(unshare(s.problem()), {})


def typed_of(s):
    return lay_out(placement_of(s), s.plan.interfaces.signatures[s.function].layouts)


def owners_of(s):
    placed = s.placed()
    layouts = {index: result.layout for index, result in placed.summary.results.items()}
    return assign_owners(placed.assignment, placed.endings, layouts)


def test_a_window_that_cannot_be_collapsed_is_copied():
    s = Subject("""func.func @f(%t: tensor<4x4xi32>, %i: index) -> i32 {
        %corner = tensor.extract_slice %t[1, 2] [2, 2] [1, 1] : tensor<4x4xi32> to tensor<2x2xi32>
        %flat = tensor.collapse_shape %corner [[0, 1]] : tensor<2x2xi32> into !T
        %r = tensor.extract %flat[%i] : !T
        return %r : i32 }""")
    placement = placement_of(s)
    typed = lay_out(placement, {0: s["%t"].type.plain})
    corner = typed.types[s["%corner"]]
    assert (corner.strides, corner.offset) == ((4, 1), 6)
    assert typed.new[s["%flat", 0]].cause is Cause.LAYOUT
    assert typed.types[s["%flat"]] == s["%flat"].type.plain
    assert placement.new == {}


def test_a_loops_phi_takes_the_layout_that_its_back_edge_brings():
    s = Subject("""func.func @f(%h: !H, %t: !T, %n: index) -> i32 {
        %r = scf.for %i = %n to %n step %n iter_args(%a = %h) -> !H {
          %odd = tensor.extract_slice %t[1] [2] [2] : !T to !H
          scf.yield %odd : !H
        }
        %e = tensor.extract %r[%n] : !H
        return %e : i32 }""")
    typed = typed_of(s)
    assert (typed.types[s["%r"]].strides, typed.new) == ((None,), {})


def test_a_fill_that_its_only_user_repeats_is_left_out():
    s = Subject("""func.func @f(%x: i32, %i: index) -> !T {
        %filled = tensor.splat %x : !T
        %r = tensor.insert %x into %filled[%i] : !T
        return %r : !T }""")
    typed = typed_of(s)
    assert prune(typed).omitted == {s["%filled"].op} and not typed.omitted


BRANCH = """func.func private @f(%t: !T, %c: i1, %i: index) -> i32 {
    %r = scf.if %c -> !T {
      %new = arith.addi %t, %t : !T
      scf.yield %new : !T
    } else {
      scf.yield %t : !T
    }
    %e = tensor.extract %r[%i] : !T
    return %e : i32 }"""


def test_a_phi_of_two_buffers_is_a_buffer_that_shares_with_both():
    s = Subject(BRANCH)
    assignment = assign_buffers(typed_of(s))
    assert assignment.buffers[s["%r"]] is s["%r"]
    assert set(assignment.sharers()) == {(s["%r"], s["%new"].source), (s["%r"], s["%t"])}


def test_a_phi_that_is_moved_one_buffer_and_lent_another_sometimes_owns():
    s = Subject(BRANCH)
    owners, (read,) = owners_of(s), s["%r"].uses
    assert owners.of(s["%r"]) is Ownership.SOMETIMES
    assert list(owners.moves) == s["%new"].uses
    assert owners.frees == {read.op: [s["%r"]]}


def test_a_public_function_copies_an_argument_that_it_returns():
    s = Subject("func.func @f(%t: !T) -> !T { return %t : !T }")
    assert owners_of(s).assignment.new[s.returned()].cause is Cause.RESULT
    assert s.placed().assignment.new == {}


TEMPORARIES = """func.func @f(%t: !T, %i: index) {
    BEGIN
    %a = arith.addi %t, %t : !T
    %x = tensor.extract %a[%i] : !T
    %b = arith.muli %t, %t : !T
    %y = tensor.extract %b[%i] : !T
    END
    return }"""


def homes_of(begin="", end="", **options):
    s = Subject(TEMPORARIES.replace("BEGIN", begin).replace("END", end), **options)
    owners, plan = owners_of(s), s.plan
    sizes = plan.capacities(owners.assignment.flow.function)
    return (
        house_buffers(owners, plan.chains, plan.provisions, sizes)[1],
        s["%a"].source,
        s["%b"].source,
    )


def test_a_buffer_takes_over_a_dead_one():
    homes, first, second = homes_of()
    assert (homes.reuses, homes.storages) == ({second: first}, [])


def test_a_loops_temporaries_are_hoisted_as_one():
    homes, first, second = homes_of("scf.for %j = %i to %i step %i {", "}", stack_limit=0)
    (storage,) = homes.storages
    assert storage.at.name == "scf.for"
    assert homes.inside == {first: (storage, 0), second: (storage, 0)}


def test_tenants_that_never_meet_share_an_offset_in_the_arena():
    homes, first, second = homes_of(arena=True)
    (arena,) = homes.storages
    assert (arena.at, arena.bytes) == (None, 16)
    assert homes.inside == {first: (arena, 0), second: (arena, 0)}
