"""Assertions that fail on some runs, and the ops that only they make safe."""

from ..memrefs import any_memref, materialize
from ..outlining import somewhere
from ..producers import produced
from ..program import FailedAssertion
from ..rules import statement, update
from ..scalars import binary, compare, index, remainder
from ..values import Index, Tensor, has_rows, spliced
from ..windows import insert_slice, window_at

WILD = 10**11


def _holds_mostly(b):
    return compare(b, "ne", index(b, 3, varying=1), b.constant(b.pick((3, 0, 1))))


def _assert(b, holds):
    message = b.name("check")

    def build(holds):
        def act(f):
            if not f[holds]:
                raise FailedAssertion(message)

        b.effect(f'cf.assert {holds}, "{message}"', act)
        b.scope.function.has_effects = True

    if not b.chance(0.15):
        somewhere(b, build, holds)
        return
    with b.region([Index(0, 0)]) as body:
        build(holds)
    head = f"scf.for {body.arguments[0]} = {b.constant(0)} to {b.constant(1)} step {b.constant(1)}"
    b.effect(f"{head} {body}", lambda f: body(f, 0))


@statement("assertions")
def assert_alone(b):
    """Not in a parallel region, where nothing says which failure comes first."""
    if b.scope.parallel:
        return None
    _assert(b, _holds_mostly(b))
    return ()


def _either(b, which, first, second):
    text = f"arith.select {which}, {first}, {second} : index"
    return b.op(text, Index(0, WILD), lambda f: f[first if f[which] else second])


@update("assertions", weight=4)
def insert_after_check(b, dest):
    """The part comes before the check, so building it in its window is too early."""
    if b.scope.parallel or not has_rows(dest):
        return None
    size = b.between(1, dest.shape[0])
    slack, shape = dest.shape[0] - size, spliced(dest.shape, 0, size)
    holds, kind = _holds_mostly(b), b.pick(("wild", "division", "plain"))
    offset = index(b, slack)
    if kind == "wild":
        offset = _either(b, holds, offset, b.constant(WILD))
        holds = compare(b, "slt", offset, b.constant(slack + 1))
    elif kind == "division":
        divisor = _either(b, holds, b.constant(2), b.constant(0))
        holds = compare(b, "ne", divisor, b.constant(0))
    part = produced(b, shape)
    _assert(b, holds)
    if kind == "division":
        dividend = binary(b, "addi", offset, b.constant(5), Index(5, slack + 5))
        text = f"arith.{b.pick(('divui', 'divsi'))} {dividend}, {divisor} : index"
        quotient = b.op(text, Index(0, slack + 5), lambda f: f[dividend] // f[divisor])
        offset = remainder(b, quotient, b.constant(slack + 1))
    window = window_at(b, spliced([0] * dest.rank, 0, offset), shape, shape=shape)
    return insert_slice(b, part, dest, window)


@statement("assertions", weight=3)
def write_for_caller_after_check(b):
    """The caller can see the destination, which a failed run must leave as it was."""
    if b.scope.parallel:
        return None
    if b.maybe("landings", 0.5):
        memref = any_memref(b, mutable=True)
        source = produced(b, memref.shape)
        _assert(b, _holds_mostly(b))
        materialize(b, source, memref)
        return ()
    if len(b.scopes) > 1 or not b.may_add_argument():
        return None
    return insert_after_check(b, b.argument(Tensor((b.between(2, 4),)), writable=True))
