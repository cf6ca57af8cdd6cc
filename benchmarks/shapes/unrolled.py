"""Regular programs with many windows of one tensor in use at once. None needs a copy."""

from collections.abc import Callable, Iterable
from math import ceil
from typing import NamedTuple

from benchmarks.shapes.text import DYNAMIC, Lines, function, listed

SMALL = "tensor<4xf32>"
_ZERO = "%c0 = arith.constant 0 : index"


class Tile(NamedTuple):
    window: str
    type: str = SMALL
    offsets: tuple[str, ...] = ()  # the ops that compute them


def _donated(body: Iterable[str], whole: str, name: str = "%t0") -> Lines:
    tensor = f"{name}: {whole} {{bufferization.writable = true}}"
    return function(body, f"{tensor}, %n: index, %x: f32", whole)


def _update(k: int, tile: Tile, source: str, whole: str) -> Lines:
    yield from tile.offsets
    yield f"%e{k} = tensor.extract_slice {source}{tile.window} : {whole} to {tile.type}"
    yield f"%f{k} = linalg.exp ins(%e{k} : {tile.type}) outs(%e{k} : {tile.type}) -> {tile.type}"


def _insertion(k: int, tile: Tile, destination: str, whole: str) -> str:
    return f"insert_slice %f{k} into {destination}{tile.window} : {tile.type} into {whole}"


def _all_live(tiles: list[Tile], whole: str, source: str = "%t0") -> Lines:
    """All are updated before any goes back, and the odd ones go back first."""
    for k, tile in enumerate(tiles):
        yield from _update(k, tile, source, whole)
    for done, k in enumerate(sorted(range(len(tiles)), key=lambda k: k % 2 == 0)):
        yield f"%t{done + 1} = tensor.{_insertion(k, tiles[k], f'%t{done}', whole)}"


def _straight(steps: int, tile: Callable[[int], Tile], whole: str = DYNAMIC) -> Lines:
    body = _all_live([*map(tile, range(steps))], whole)
    return _donated([*body, f"return %t{steps} : {whole}"], whole)


def _in_loop(body: Iterable[str], steps: int, step: int) -> Lines:
    loop = f"%r = affine.for %i = 0 to %n step {step} iter_args(%t0 = %init) -> {DYNAMIC} {{"
    end = [f"affine.yield %t{steps} : {DYNAMIC}", "}", f"return %r : {DYNAMIC}"]
    return _donated([loop, *body, *end], DYNAMIC, "%init")


def _offset(k: int, formula: str, of: str = "%i") -> str:
    return f"%o{k} = affine.apply affine_map<(d) -> ({formula})>({of})"


def _at_counter(k: int) -> Tile:
    return Tile(f"[%o{k}] [4] [1]", SMALL, (_offset(k, f"d + {4 * k}"),))


def unrolled_tiles(steps: int) -> Lines:
    """Tiles at `%i + 4 * k` are read from the loop's init, so they must be apart across trips."""
    tiles = [*map(_at_counter, range(steps))]
    return _in_loop(_all_live(tiles, DYNAMIC, "%init"), steps, 4 * steps)


def unrolled_vectors(steps: int) -> Lines:
    """The same with vectors and single elements in turn."""

    def body() -> Lines:
        for k in range(steps):
            at, bounds = f"[%o{k}]", "{in_bounds = [true]}"
            yield _offset(k, f"d + {4 * k}")
            if k % 2:
                yield f"%e{k} = tensor.extract %init{at} : {DYNAMIC}"
                yield f"%f{k} = math.exp %e{k} : f32"
                yield f"%t{k + 1} = tensor.insert %f{k} into %t{k}{at} : {DYNAMIC}"
                continue
            vector = "vector<4xf32>"
            yield f"%e{k} = vector.transfer_read %init{at}, %x {bounds} : {DYNAMIC}, {vector}"
            yield f"%f{k} = math.exp %e{k} : {vector}"
            write = f"vector.transfer_write %f{k}, %t{k}{at} {bounds}"
            yield f"%t{k + 1} = {write} : {vector}, {DYNAMIC}"

    return _in_loop(body(), steps, 4 * steps)


def unrolled_forall(steps: int) -> Lines:
    """Each iteration of an `scf.forall` updates many tiles of its shared output."""

    def body() -> Lines:
        tiles, trips = [*map(_at_counter, range(steps))], f"(0) to (%n) step ({4 * steps})"
        yield f"%r = scf.forall (%i) = {trips} shared_outs(%t0 = %init) -> {DYNAMIC} {{"
        for k, tile in enumerate(tiles):
            yield from _update(k, tile, "%t0", DYNAMIC)
        yield "scf.forall.in_parallel {"
        for k, tile in enumerate(tiles):
            yield f"tensor.parallel_{_insertion(k, tile, '%t0', DYNAMIC)}"
        yield from ("}", "}", f"return %r : {DYNAMIC}")

    return _donated(body(), DYNAMIC, "%init")


def dynamic_tiles(steps: int) -> Lines:
    """Tiles of `%n` elements at `k * %n`."""
    return _straight(
        steps, lambda k: Tile(f"[%o{k}] [%n] [1]", DYNAMIC, (_offset(k, f"d * {k}", "%n"),))
    )


def interleaved_tiles(steps: int) -> Lines:
    """Tile k is the elements k, k + steps, k + 2 * steps and so on."""
    return _straight(steps, lambda k: Tile(f"[{k}] [%n] [{steps}]", DYNAMIC))


def cubic_tiles(steps: int) -> Lines:
    """A grid in three dimensions, whose columns are shifted against each other as bricks are."""
    side = ceil(steps ** (1 / 3))

    def tile(k: int) -> Tile:
        layer, row, column = k // side**2, k // side % side, k % side
        offsets = f"{2 * layer + column % 2}, {2 * row}, {2 * column}"
        return Tile(f"[{offsets}] [2, 2, 2] [1, 1, 1]", "tensor<2x2x2xf32>")

    return _straight(steps, tile, "tensor<?x?x?xf32>")


def nested_slices(steps: int) -> Lines:
    """Each slice is taken from the one before, at an offset that is only known at run time."""

    def body() -> Lines:
        types = [f"tensor<{2 * (steps - k) + 1}xf32>" for k in range(steps + 1)]
        tiles = [Tile(f"[%n] [{2 * (steps - k) - 1}] [1]", types[k + 1]) for k in range(steps)]
        for k, tile in enumerate(tiles):
            yield from _update(k, tile, f"%f{k - 1}" if k else "%t0", types[k])
        inner = f"%f{steps - 1}"
        for k, tile in reversed([*enumerate(tiles)]):
            outer = f"%f{k - 1}" if k else "%t0"
            yield f"%u{k} = tensor.insert_slice {inner} into {outer}{tile.window} : {tile.type} into {types[k]}"
            inner = f"%u{k}"
        yield f"return %u0 : {types[0]}"

    return _donated(body(), f"tensor<{2 * steps + 1}xf32>")


def looped_tiles(steps: int) -> Lines:
    """Each tile is updated by a loop of its own, at indices that only the tile's bounds limit."""

    def body() -> Lines:
        tiles = [Tile(f"[{4 * k}] [4] [1]") for k in range(steps)]
        for k, tile in enumerate(tiles):
            yield f"%e{k} = tensor.extract_slice %t0{tile.window} : {DYNAMIC} to {SMALL}"
            yield f"%f{k} = affine.for %i = 0 to %n iter_args(%a = %e{k}) -> {SMALL} {{"
            yield f"%b = tensor.insert %x into %a[%i] : {SMALL}"
            yield from (f"affine.yield %b : {SMALL}", "}")
        for k, tile in enumerate(tiles):
            yield f"%t{k + 1} = tensor.{_insertion(k, tile, f'%t{k}', DYNAMIC)}"
        yield f"return %t{steps} : {DYNAMIC}"

    return _donated(body(), DYNAMIC)


def tiles_of_one_op(steps: int) -> Lines:
    """One op has all the tiles as its outputs."""

    def body() -> Lines:
        tiles, types = [Tile(f"[{4 * k}] [4] [1]") for k in range(steps)], listed(SMALL, steps)
        for k, tile in enumerate(tiles):
            yield f"%e{k} = tensor.extract_slice %t0{tile.window} : {DYNAMIC} to {SMALL}"
        maps = f"indexing_maps = [{listed('affine_map<(d) -> (d)>', steps)}]"
        yield f'{listed("%f{}", steps)} = linalg.generic {{{maps}, iterator_types = ["parallel"]}}'
        yield f"outs({listed('%e{}', steps)} : {types}) {{ ^body({listed('%z{}: f32', steps)}):"
        yield f"linalg.yield {listed('%x', steps)} : {listed('f32', steps)} }} -> ({types})"
        for k, tile in enumerate(tiles):
            yield f"%t{k + 1} = tensor.{_insertion(k, tile, f'%t{k}', DYNAMIC)}"
        yield f"return %t{steps} : {DYNAMIC}"

    return _donated(body(), DYNAMIC)


def tiles_read_late(steps: int) -> Lines:
    """Every version of the tensor is kept to the end, where the tile that it got last is read."""

    def body() -> Lines:
        yield _ZERO
        tiles = [Tile(f"[{4 * k}] [4] [1]") for k in range(steps)]
        for k, tile in enumerate(tiles):
            yield from _update(k, tile, f"%t{k}", DYNAMIC)
            yield f"%t{k + 1} = tensor.{_insertion(k, tile, f'%t{k}', DYNAMIC)}"
        for k, tile in enumerate(tiles):
            yield f"%l{k} = tensor.extract_slice %t{k + 1}{tile.window} : {DYNAMIC} to {SMALL}"
            yield f"%x{k} = tensor.extract %l{k}[%c0] : {SMALL}"
            yield f"vector.print %x{k} : f32"
        yield f"return %t{steps} : {DYNAMIC}"

    return _donated(body(), DYNAMIC)
