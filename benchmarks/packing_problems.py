"""Hard packing problems from a seed. Each is made from a packing, so it fits in `HEIGHT` bytes."""

from collections.abc import Callable
from itertools import groupby
from random import Random

from insitu.memory.packing import Block

_UNIT = 1024
_SIDE = 1024
HEIGHT = _SIDE * _UNIT


def sliced(count: int, random: Random) -> list[Block]:
    """A perfect packing: a square is cut right across, and so are its pieces."""
    pieces = [(0, _SIDE, _SIDE)]
    while len(pieces) < count:
        weights = [((end - start) * size) ** 0.5 for start, end, size in pieces]
        [index] = random.choices(range(len(pieces)), weights)
        start, end, size = pieces[index]
        if random.random() < 0.5 and end - start > 1:
            cut = random.randrange(start + 1, end)
            pieces[index : index + 1] = [(start, cut, size), (cut, end, size)]
        elif size > 1:
            cut = random.randrange(1, size)
            pieces[index : index + 1] = [(start, end, cut), (start, end, size - cut)]
    return _blocks(pieces, random)


def interlocked(count: int, random: Random) -> list[Block]:
    """A perfect packing with few straight cuts: neighbours die together and others fill the gap."""
    live = [(0, size) for size in _split(_SIDE, random.randint(10, 30), random)]
    usual = len(live)
    pieces: list[tuple[int, int, int]] = []
    time = 1
    while len(pieces) + len(live) < count:
        dying = random.randint(1, 3)
        first = random.randrange(max(1, len(live) - dying + 1))
        gap = live[first : first + dying]
        pieces += [(start, time, size) for start, size in gap]
        born = random.randint(1, 4 if len(live) < usual else 2)
        sizes = _split(sum(size for _, size in gap), born, random)
        live[first : first + dying] = [(time, size) for size in sizes]
        time += 1
    return _blocks(pieces + [(start, time, size) for start, size in live], random)


def holed(count: int, random: Random) -> list[Block]:
    """A perfect packing that has lost a tenth of its blocks."""
    return random.choice([sliced, interlocked])(count * 10 // 9, random)[:count]


def shaved(count: int, random: Random) -> list[Block]:
    """A perfect packing whose blocks have each lost a little, so that no sizes add up exactly."""
    blocks = random.choice([sliced, interlocked])(count, random)
    return [Block(b.start, b.end, b.size - random.randrange(_UNIT // 2)) for b in blocks]


def alike(count: int, random: Random) -> list[Block]:
    """Short lives and similar sizes, as of tiles, in piles of which the highest reach the top."""
    pieces: list[tuple[int, int, int]] = []
    time = 0
    while len(pieces) < count:
        floors = [0] * random.randint(20, 40)
        while (height := min(floors)) < _SIDE and len(pieces) < count:
            start = floors.index(height)
            width = len(list(next(groupby(floors[start:]))[1]))
            end = start + min(width, random.randint(4, 10))
            if end - start < 3:
                beside = floors[max(0, start - 1) : end + 1]
                top = min(floor for floor in beside if floor > height)
            else:
                top = height + random.randint(40, 100)
                top = _SIDE if top > _SIDE - 30 else top
                pieces.append((time + start, time + end, top - height))
            floors[start:end] = [top] * (end - start)
        time += len(floors)
    return _blocks(pieces, random)


FAMILIES: dict[str, Callable[[int, Random], list[Block]]] = {
    family.__name__: family for family in (sliced, interlocked, holed, shaved, alike)
}


def generate(family: str, seed: int) -> list[Block]:
    random = Random(f"{family} {seed}")
    return FAMILIES[family](random.randint(100, 600), random)


def _split(size: int, parts: int, random: Random) -> list[int]:
    cuts = sorted(random.sample(range(1, size), min(parts, size) - 1))
    return [high - low for low, high in zip([0, *cuts], [*cuts, size], strict=True)]


def _blocks(pieces: list[tuple[int, int, int]], random: Random) -> list[Block]:
    random.shuffle(pieces)
    return [Block(start, end, size * _UNIT) for start, end, size in pieces]
