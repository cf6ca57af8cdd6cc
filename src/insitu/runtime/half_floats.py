"""Roundings to `f16` and `bf16`, which LLVM calls where the processor has no instruction.

They belong to a C compiler's support library, which a Python process may not have loaded.
"""

import ctypes
import struct
from typing import Any

import numpy as np

from insitu.runtime.signature import to_bf16_bits


def _as_float(bits: int) -> float:
    """A half comes back in the low bits of a float register, and ctypes has no such type."""
    return float(struct.unpack("f", struct.pack("I", 0x3F80_0000 | bits))[0])


def _to_f16(number: float) -> float:
    with np.errstate(all="ignore"):
        return _as_float(int(np.float16(number).view(np.uint16)))


def _to_bf16(number: float) -> float:
    with np.errstate(all="ignore"):
        return _as_float(int(to_bf16_bits(np.array(number))))


ROUNDINGS: dict[str, Any] = {
    "__truncdfhf2": ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_double)(_to_f16),
    "__truncsfbf2": ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(_to_bf16),
    "__truncdfbf2": ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_double)(_to_bf16),
}
