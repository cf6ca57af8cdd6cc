"""Four ways in which users lower the contractions of a bufferized function."""

from collections.abc import Callable, Iterator
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from mlir import ir

from benchmarks.commands import piped

_OP = "!transform.any_op"
_VECTOR_PATTERNS = (
    ("transfer_permutation_patterns", "reduction_to_contract"),
    ("cast_away_vector_leading_one_dim",),
    ('lower_contraction lowering_strategy = "outerproduct"', "transfer_permutation_patterns"),
    ("lower_outerproduct", "lower_transpose", "lower_shape_cast"),
)
# Whether the left operand, the right one and the result are indexed by each kind of loop.
_ROLES = {(1, 1, 1): "batch", (1, 0, 1): "m", (0, 1, 1): "n", (1, 1, 0): "k"}


class Loop(NamedTuple):
    position: int
    size: int


Loops = dict[str, Loop]  # by role
Schedule = Callable[[str, Loops], Iterator[str]]  # from a handle, to the transform ops for it


def _is_contraction(op: ir.Operation) -> bool:
    if op.name == "linalg.generic" and "reduction" in str(op.attributes["iterator_types"]):
        body = [inner.name for inner in op.regions[0].blocks[0]]
        return len(op.operands) == 3 and body == ["arith.mulf", "arith.addf", "linalg.yield"]
    return op.name in ("linalg.matmul", "linalg.batch_matmul")


def _loops_of(op: ir.Operation) -> Loops:
    maps = [[int(str(d)[1:]) for d in m.value.results] for m in op.attributes["indexing_maps"]]
    loops = {}
    for dims, operand in zip(maps, op.operands, strict=True):
        for dim, size in zip(dims, operand.type.shape, strict=True):
            left, right, result = (int(dim in each) for each in maps)
            loops[_ROLES[left, right, result]] = Loop(dim, size)
    return loops


def _scheduled(text: str, schedule: Schedule, *afterwards: str) -> str:
    module = ir.Module.parse(text, ir.Context())
    functions = (op for op in module.body if op.operation.name == "func.func")
    ops = (op.operation for function in functions for op in function.regions[0].blocks[0])
    match = f"transform.structured.match {{}} in %root : ({_OP}) -> {_OP}".format
    script = ["%function = " + match('ops{["func.func"]}')]
    for number, op in enumerate(filter(_is_contraction, ops)):
        op.attributes[f"c{number}"] = ir.UnitAttr.get(module.context)
        script.append(f"%c{number} = " + match(f"attributes {{c{number}}}"))
        script += schedule(f"%c{number}", _loops_of(op))
    with NamedTemporaryFile("w", suffix=".mlir") as file:
        file.write("module attributes {transform.with_named_sequence} {\n")
        file.write(f"transform.named_sequence @__transform_main(%root: {_OP}) {{\n")
        print(*script, *afterwards, "transform.yield }}", sep="\n", file=file, flush=True)
        library = f"--transform-preload-library=transform-library-paths={file.name}"
        return piped(str(module), library, "--transform-interpreter", "--canonicalize")


def _interchange(op: str, loops: Loops) -> Iterator[str]:
    order = [loops[role].position for role in ("batch", "m", "k", "n") if role in loops]
    yield f"{op}_generic = transform.structured.generalize {op} : ({_OP}) -> {_OP}"
    yield f"transform.structured.interchange {op}_generic iterator_interchange = {order}"
    yield f"  : ({_OP}) -> {_OP}"


def _tile(op: str, loops: Loops) -> Iterator[str]:
    def divisor(role: str, most: int) -> int:
        size = loops[role].size if role in loops else 1
        return max(tile for tile in range(1, most + 1) if size % tile == 0)

    last, columns = op, loops["n"]
    if ragged := columns.size % 16:
        where = f"after {columns.size - ragged} {{dimension = {columns.position}}}"
        yield f"{op}_both = transform.structured.split {op} {where} : {_OP}"
        yield f"{op}_part:2 = transform.split_handle {op}_both : ({_OP}) -> ({_OP}, {_OP})"
        last = f"{op}_part#0"
    levels = ({"batch": 1, "n": 16}, {"m": divisor("m", 4), "k": divisor("k", 8)})
    for level, tiles in enumerate(levels):
        sizes = [tiles.get(role, 0) for role in sorted(loops, key=loops.__getitem__)]
        results = [_OP] * (1 + sum(map(bool, sizes)))
        yield f"{op}_{level}:{len(results)} = transform.structured.tile_using_for {last}"
        yield f"  tile_sizes {sizes} : ({_OP}) -> ({', '.join(results)})"
        last = f"{op}_{level}#0"
    yield f"transform.structured.vectorize {last} : {_OP}"


def _applying(patterns: tuple[str, ...]) -> str:
    names = [*(f"vector.{pattern}" for pattern in patterns), "canonicalization"]
    lines = "\n".join(f"transform.apply_patterns.{name}" for name in names)
    return f"transform.apply_patterns to %function {{ {lines} }} : {_OP}"


def interchanged(text: str) -> str:
    """Makes n each contraction's innermost loop, for LLVM's own vectorizer."""
    return _scheduled(text, _interchange)


def tiled(text: str) -> str:
    """Tiles each contraction by 4x16x8, with n outermost, and vectorizes it."""
    return _scheduled(text, _tile, *map(_applying, _VECTOR_PATTERNS))


def super_vectorized(text: str) -> str:
    vectorize = "--affine-super-vectorize=virtual-vector-size=16 test-fastest-varying=0"
    return piped(text, "--convert-linalg-to-affine-loops", vectorize)


LOWERINGS: dict[str, Callable[[str], str]] = {
    "loops": str,
    "interchanged": interchanged,
    "tiled": tiled,
    "affine": super_vectorized,
}
