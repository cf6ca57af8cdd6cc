"""Seeded schedules, which tile, fuse, pad, pack and vectorize a program as its user would.

A schedule is a list of stages, and a stage visits every op of some kind. What it does to an op
depends only on the seed and the op's name and type, so it stays the same while a program shrinks.
"""

import math
import random
import re

from mlir import ir
from mlir.dialects import linalg

from .transforms import ANY, Payload, annotated, handle_of, matched, ops_under, transform

_STRUCTURED = re.compile(
    r"linalg\.(generic|fill|copy|add|sub|mul|max|map|matmul|matvec|transpose|broadcast|reduce)"
)
_LOOPS = ("scf.for", "scf.forall")
# The run time of lowering grows with the elements of a vector.
_MOST_LANES = 128


def _maps(op):
    return [each.value for each in linalg.get_indexing_maps(op)]


def _is_structured(op):
    """Tiling gets the sizes wrong for an operand that is reversed or shifted."""
    return (
        bool(_STRUCTURED.fullmatch(op.name) and op.results)
        and _maps(op)[0].n_dims > 0
        and all(each.is_projected_permutation for each in _maps(op))
    )


def _are_parallel(op):
    """For each of the op's loops."""
    result = _maps(op)[-1]
    return [f"d{loop}" in map(str, result.results) for loop in range(result.n_dims)]


def _reduces(op):
    return _is_structured(op) and not all(_are_parallel(op))


def _is_paddable(op):
    """Zeros must not change its result, and padding aborts on a fill's scalar operand."""
    is_any_reduction = op.name == "linalg.generic" and _reduces(op)
    return _is_structured(op) and op.name != "linalg.fill" and not is_any_reduction


def _is_packable(op):
    """Packing adds loops, and leaves a `linalg.index` as it was."""
    return _is_paddable(op) and all(each.name != "linalg.index" for each in ops_under(op))


def _is_fusible(producer, loop, inside):
    """Fusion aborts if it must add a result to an `scf.for`, or pass through one.

    It changes the result if an `scf.forall` both reads the producer and takes it as `shared_outs`,
    or if the producer adds to a `shared_outs`, whose other tiles it then reads.
    """
    if producer in inside or not _is_structured(producer):
        return False
    if _reduces(producer) and producer.operands[-1] in list(loop.operands):
        return False
    users = [use.owner.operation for result in producer.results for use in result.uses]
    if loop.name == "scf.for":
        return all(user in inside and user.name != "scf.for" for user in users)
    return loop not in users or all(user == loop or user not in inside for user in users)


def _depth(op):
    return 0 if op.parent is None else (op.parent.name in _LOOPS) + _depth(op.parent)


def _points(op):
    """How many points its loops have, or infinity if that is dynamic."""
    sizes = {
        str(loop): size if size >= 0 else math.inf
        for operand, each in zip(op.operands, _maps(op), strict=True)
        for loop, size in zip(each.results, getattr(operand.type, "shape", ()), strict=True)
    }
    return math.prod(sizes.values())


def _sizes(rng, allowed, choices):
    """A size for some of the allowed loops, and 0 for the others."""
    sure = rng.choice([loop for loop, is_allowed in enumerate(allowed) if is_allowed] or [None])
    return [
        rng.choice(choices) if loop == sure or (is_allowed and rng.random() < 0.65) else 0
        for loop, is_allowed in enumerate(allowed)
    ]


def _tile_using_for(sizes, options=""):
    text = f"structured.tile_using_for %op tile_sizes {sizes} {options}"
    return transform(text, 1 + sum(map(bool, sizes)))


class _Scheduler:
    def __init__(self, text, seed):
        self.payload = Payload(text)
        self.rng = random.Random(seed)

    def visits(self, accepts, share=0.85):
        """Yields a share of the accepted ops, each with its own source of choices."""
        stage = self.rng.random()
        for op in self.payload.each(accepts):
            rng = random.Random(f"{stage} {op.name} {[str(each.type) for each in op.results]}")
            if rng.random() < share:
                yield op, rng

    def apply(self, name, script, type=ANY):
        return self.payload.apply(name, matched("op", type) + script)

    def maybe(self, probability, stage, *arguments):
        if self.rng.random() < probability:
            stage(*arguments)

    def clean_up(self):
        for name, share in (("canonicalize", 0.8), ("cse", 0.7), ("fold-tensor-subset-ops", 0.25)):
            self.maybe(share, self.payload.run_pass, name)

    def tile(self, choices=(2, 3, 4, 4), fuses=False, kinds=("for", "forall", "threads")):
        depths = {_depth(op) for op in ops_under(self.payload.module) if _is_structured(op)}
        # Each op is tiled once: a producer that a consumer has taken along lies deeper than before.
        for depth in sorted(depths, reverse=True):
            for op, rng in self.visits(lambda op, d=depth: _is_structured(op) and _depth(op) == d):
                self._tile_op(op, rng, rng.choice(kinds), choices, fuses)
        self.clean_up()

    def _tile_op(self, op, rng, kind, choices, fuses):
        parallel = _are_parallel(op)
        allowed = [True] * len(parallel) if kind == "for" and not fuses else parallel
        sizes = _sizes(rng, allowed, choices)
        if not any(sizes):
            return
        order = rng.sample(range(len(sizes)), len(sizes))
        if kind == "for" and fuses and rng.random() < 0.7:
            text = f"structured.fuse %op tile_sizes {sizes} {rng.choice(('', '{apply_cleanup}'))}"
            self.apply("fuse", transform(text, 1 + sum(map(bool, sizes))))
            return
        if kind != "for":
            name = "num_threads" if kind == "threads" else "tile_sizes"
            script = transform(f"structured.tile_using_forall %op {name} {sizes}", 2)
            name = f"tile_using_forall {name}"
        elif rng.random() < 0.3:
            name, script = "interchange", _tile_using_for(sizes, f"interchange = {order}")
        else:
            name, script = "tile_using_for", _tile_using_for(sizes)
        if self.apply(name, script + annotated("%made#1", "loop")) and fuses:
            for _ in range(rng.choice((1, 2, 4, 6))):
                self._fuse_a_producer(rng)
        self.payload.unmark("loop")

    def _fuse_a_producer(self, rng):
        """One whose result the marked loop slices, or takes as a `shared_outs`."""
        (loop,) = self.payload.marked("loop")
        inside = ops_under(loop)
        values = [op.operands[0] for op in inside if op.name == "tensor.extract_slice"]
        values += loop.operands if loop.name == "scf.forall" else []
        owners = [each.owner.operation for each in values if isinstance(each, ir.OpResult)]
        if producers := [op for op in owners if _is_fusible(op, loop, inside)]:
            producer = rng.choice(producers)
            name = "fuse_into_containing_op" + " fill" * (producer.name == "linalg.fill")
            self.payload.mark(producer, "producer")
            text = "structured.fuse_into_containing_op %producer into %loop"
            script = transform(text, 2, f"{ANY}, {ANY}") + annotated("%made#1", "loop")
            self.payload.apply(name, matched("producer") + matched("loop") + script)
            self.payload.unmark("producer")

    def tile_reductions(self):
        for op, rng in self.visits(_reduces):
            sizes = [0 if each else rng.choice((2, 3, 4)) for each in _are_parallel(op)]
            name, text = rng.choice((
                ("tile_using_for", None),
                ("tile_reduction_using_for", f"tile_sizes = {sizes}"),
                ("tile_reduction_using_forall", f"num_threads = {sizes}"),
            ))  # fmt: skip
            script = text and transform(f"structured.{name} %op by {text}", 4)
            self.apply(name, script or _tile_using_for(sizes))
        self.clean_up()

    def pad(self):
        for op, rng in self.visits(lambda op: _is_paddable(op) and _depth(op)):
            loops = range(len(_are_parallel(op)))
            back = rng.choice(("none", "linalg.copy", "bufferization.materialize_in_destination"))
            multiples = rng.choice(
                ("", f"pad_to_multiple_of {[rng.choice((2, 4)) for _ in loops]}")
            )
            text = (
                f'structured.pad %op {multiples} {{copy_back_op = "{back}", '
                f"padding_values = [{', '.join('0 : i32' for _ in op.operands)}], "
                f"padding_dimensions = {list(loops)}, "
                f"nofold_flags = {[rng.randrange(2) for _ in op.operands]}}}"
            )
            self.apply("pad", transform(text, 3))
        for op, rng in self.visits(lambda op: op.name == "tensor.pad" and _depth(op), 0.5):
            text = f"structured.hoist_pad %op by {rng.randint(1, _depth(op))} loops"
            self.apply("hoist_pad", transform(text, 1))
        self.clean_up()

    def pack(self):
        for op, rng in self.visits(_is_packable, 0.7):
            sizes = _sizes(rng, [True] * len(_are_parallel(op)), (2, 3, 4))
            self.apply("pack", transform(f"structured.pack %op packed_sizes = {sizes}", 1))
        self.clean_up()

    def lower_packs(self):
        made = {
            "pack": ("tensor.pad", "tensor.expand_shape", "linalg.transpose"),
            "unpack": ("tensor.empty", "linalg.transpose", "tensor.collapse_shape", "tensor.extract_slice"),
        }  # fmt: skip
        for op, _ in self.visits(lambda op: op.name in ("linalg.pack", "linalg.unpack")):
            name, type = op.name.removeprefix("linalg."), handle_of(op.name)
            results = [handle_of(each) for each in made[name]]
            self.apply(
                f"lower_{name}", transform(f"structured.lower_{name} %op", results, type), type
            )
        self.clean_up()

    def peel(self):
        type = handle_of("scf.for")
        for _, rng in self.visits(lambda op: op.name == "scf.for" and _holds_a_tile(op), 0.6):
            text = f"loop.peel %op {{peel_front = {str(rng.random() < 0.2).lower()}}}"
            self.apply("peel", transform(text, 2, type), type)
        self.payload.run_pass("canonicalize")

    def vectorize(self):
        """An op that is large or dynamic is first tiled to the size of its masked vectors."""
        for op, rng in self.visits(_is_structured):
            if _points(op) <= _MOST_LANES and rng.random() < 0.8:
                self.apply("vectorize", f"transform.structured.vectorize %op : {ANY}\n")
            elif len(loops := _are_parallel(op)) <= 3:
                sizes = [rng.choice((2, 4, 4)) for _ in loops]
                script = f"transform.structured.vectorize %made#0 vector_sizes {sizes} : {ANY}\n"
                self.apply("vectorize masked", _tile_using_for(sizes) + script)
        self.clean_up()

    def vectorize_children(self):
        def is_small(function):
            points = [_points(op) for op in ops_under(function) if _is_structured(op)]
            return all(each <= 4 * _MOST_LANES or each == math.inf for each in points)

        name = "vectorize_children_and_apply_patterns"
        for _, rng in self.visits(lambda op: op.name == "func.func" and is_small(op), 1):
            options = rng.choice(("", "{vectorize_padding}"))
            self.apply(name, transform(f"structured.{name} %op {options}", 1))
        self.clean_up()

    def hoist_subsets(self):
        for name in ("cse", "loop-invariant-code-motion", "loop-invariant-subset-hoisting"):
            self.payload.run_pass(name)
        self.clean_up()


def _holds_a_tile(loop):
    return any(_is_structured(op) for op in loop.regions[0].blocks[0])


def _tiles(s):
    s.tile()
    s.maybe(0.4, s.tile, (1, 2, 2))
    s.maybe(0.4, s.peel)


def _fusion(s):
    s.tile(fuses=True)
    s.maybe(0.3, s.tile, (1, 2, 2), True)
    s.maybe(0.2, s.peel)


def _reductions(s):
    s.maybe(0.6, s.tile, (2, 3, 4), True)
    s.tile_reductions()
    s.maybe(0.4, s.hoist_subsets)


def _padding(s):
    s.tile(fuses=s.rng.random() < 0.3, kinds=("for", "for", "forall"))
    s.pad()
    s.maybe(0.3, s.vectorize_children)
    s.maybe(0.3, s.hoist_subsets)


def _packing(s):
    s.pack()
    s.maybe(0.6, s.tile, (1, 1, 2), s.rng.random() < 0.5)
    s.maybe(0.7, s.lower_packs)


def _vectors(s):
    s.maybe(0.85, s.tile, (2, 4, 4, 3), s.rng.random() < 0.6)
    s.maybe(0.3, s.tile_reductions)
    s.maybe(0.3, s.peel)
    s.rng.choice((s.vectorize, s.vectorize, s.vectorize_children))()
    s.maybe(0.7, s.hoist_subsets)


SCHEDULES = {
    "schedule-tiles": _tiles,
    "schedule-fusion": _fusion,
    "schedule-reduce": _reductions,
    "schedule-pad": _padding,
    "schedule-pack": _packing,
    "schedule-vectors": _vectors,
}


def scheduled(text, name, seed):
    """The new text, and how often each step changed it. Upstream may abort the process."""
    scheduler = _Scheduler(text, f"{name} {seed}")
    SCHEDULES[name](scheduler)
    return str(scheduler.payload.module), +scheduler.payload.applied
