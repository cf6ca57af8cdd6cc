"""Long chains of index arithmetic, behind the windows that tiles are built in."""

from benchmarks.shapes.text import LENGTH, VECTOR, Lines, function

TILE = "tensor<4xf32>"
PARAMETERS = f"%t0: {VECTOR} {{bufferization.writable = true}}, %o0: index, %u: {TILE}"
CONSTANTS = [f"%c{n} = arith.constant {n} : index" for n in (0, 4, LENGTH - 4)]


def _advance(n: int) -> list[str]:
    return [
        f"%a{n} = arith.addi %o{n}, %c4 : index",
        f"%w{n} = arith.cmpi ugt, %a{n}, %c{LENGTH - 4} : index",
        f"%o{n + 1} = arith.select %w{n}, %c0, %a{n} : index",
    ]


def _tile(result: str) -> str:
    return f"{result} = arith.addf %u, %u : {TILE}"


def _store(tile: str, n: int, offset: int) -> str:
    window = f"%t{n}[%o{offset}] [4] [1]"
    return f"%t{n + 1} = tensor.insert_slice {tile} into {window} : {TILE} into {VECTOR}"


def _function(body: list[str], stores: int) -> Lines:
    return function([*CONSTANTS, *body, f"return %t{stores} : {VECTOR}"], PARAMETERS)


def ring(steps: int) -> Lines:
    """A ring buffer's pointer advances, and a tile made first is stored at its last position."""
    body = [_tile("%new")]
    for n in range(steps):
        window = f"%t0[%o{n + 1}] [4] [1]"
        body += [*_advance(n), f"%e{n} = tensor.extract_slice {window} : {VECTOR} to {TILE}"]
    return _function([*body, _store("%new", 0, steps)], 1)


def ring_of_tiles(steps: int) -> Lines:
    """A tile is stored at each position, and each is made before its position is known."""
    body = []
    for n in range(steps):
        body += [_tile(f"%new{n}"), *_advance(n), _store(f"%new{n}", n, n + 1)]
    return _function(body, steps)


def index_chain(steps: int) -> Lines:
    """One offset at the end of a chain that nothing else looks at."""
    kinds = ("addi", "xori", "minsi", "muli", "maxui")
    chain = [f"%o{n + 1} = arith.{kinds[n % 5]} %o{n}, %o{n // 2} : index" for n in range(steps)]
    return _function([_tile("%new"), *chain, _store("%new", 0, steps)], 1)
