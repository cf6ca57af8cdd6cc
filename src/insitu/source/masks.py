"""Respells dense `i1` constants so that every version of MLIR reads them.

MLIR prints a large constant as the hex of its memory. MLIR 22 keeps eight `i1` in a byte and MLIR
24 one, so neither reads the other's. Both read a list:

    dense<"0x05"> : tensor<3xi1>    or    dense<"0x010001">    =>    dense<[true, false, true]>
"""

import re
from math import prod
from mmap import mmap

WRONG_SIZE = "hex data size is invalid"
"""How the parser complains of the other version's spelling."""

_MASK = re.compile(rb'dense<"0x([0-9A-Fa-f]++)">(\s*:\s*(?:tensor|vector)<((?:\d+x)++)[su]?i1\b)')


def has_hex_masks(text: bytes | mmap) -> bool:
    return _MASK.search(text) is not None


def spell_out_masks(text: bytes | mmap) -> bytes:
    return _MASK.sub(_as_list, text)


def _as_list(found: re.Match[bytes]) -> bytes:
    if len(found[1]) % 2:
        return found[0]
    data = bytes.fromhex(found[1].decode())
    shape = [int(size) for size in found[3].split(b"x")[:-1]]
    count = prod(shape)
    if len(data) == count and max(data) <= 1:
        bits = list(data)
    elif len(data) == (count + 7) // 8:
        bits = [data[index >> 3] >> (index & 7) & 1 for index in range(count)]
    else:
        return found[0]
    rows = [b"true" if bit else b"false" for bit in bits]
    for size in reversed(shape):
        rows = [b"[%b]" % b", ".join(rows[at : at + size]) for at in range(0, len(rows), size)]
    return b"dense<%b>%b" % (rows[0], found[2])
