"""Programs that work on windows of one large tensor."""

from benchmarks.shapes.text import Lines, function, listed

SIDE = 8
TILE = f"tensor<{SIDE}x{SIDE}xf32>"
_FACTORS = f"%a: {TILE}, %b: {TILE}"


def _strip(tiles: int) -> str:
    return f"tensor<{tiles * SIDE}x{SIDE}xf32>"


def _window(n: int) -> str:
    return f"[{n * SIDE}, 0] [{SIDE}, {SIDE}] [1, 1]"


def _extract_tile(n: int, source: str, strip: str) -> str:
    return f"%tile{n} = tensor.extract_slice {source}{_window(n)} : {strip} to {TILE}"


def _multiply_tile(n: int) -> str:
    return f"%new{n} = linalg.matmul ins(%a, %b : {TILE}, {TILE}) outs(%tile{n} : {TILE}) -> {TILE}"


def _insert_tile(n: int, strip: str) -> str:
    return f"%t{n + 1} = tensor.insert_slice %new{n} into %t{n}{_window(n)} : {TILE} into {strip}"


def tile_chain(steps: int) -> Lines:
    """extract_slice, matmul, insert_slice: an unrolled tiled loop."""
    strip = _strip(steps)

    def body() -> Lines:
        for n in range(steps):
            yield _extract_tile(n, f"%t{n}", strip)
            yield _multiply_tile(n)
            yield _insert_tile(n, strip)
        yield f"return %t{steps} : {strip}"

    return function(body(), f"%t0: {strip}, {_FACTORS}", strip)


def disjoint_tiles(steps: int) -> Lines:
    """All tiles are sliced first and inserted last, so every write meets every live tile."""
    strip = _strip(steps)

    def body() -> Lines:
        yield from (_extract_tile(n, "%t0", strip) for n in range(steps))
        yield from (_multiply_tile(n) for n in range(steps))
        yield from (_insert_tile(n, strip) for n in range(steps))
        yield f"return %t{steps} : {strip}"

    return function(body(), f"%t0: {strip}, {_FACTORS}", strip)


def wide_concat(steps: int) -> Lines:
    """One concat of all the parts, each of which can be computed in its window of the result."""
    strip = _strip(steps)

    def body() -> Lines:
        for n in range(steps):
            yield f"%empty{n} = tensor.empty() : {TILE}"
            yield f"%tile{n} = linalg.fill ins(%x : f32) outs(%empty{n} : {TILE}) -> {TILE}"
            yield _multiply_tile(n)
        yield f"%all = tensor.concat dim(0) {listed('%new{}', steps)} : ({listed(TILE, steps)}) -> {strip}"
        yield f"return %all : {strip}"

    return function(body(), f"%x: f32, {_FACTORS}", strip)
