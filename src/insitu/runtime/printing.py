"""The print functions of MLIR's runner libraries, with their formats."""

import ctypes
import math
import struct
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from insitu.runtime.descriptors import Descriptor, word_count
from insitu.runtime.signature import Array, element_named


class Printer(NamedTuple):
    mlir_arguments: str
    c_arguments: tuple[Any, ...]
    format: Callable[..., str]


def _format_number(number: complex) -> str:
    if isinstance(number, complex):
        return f"({_format_number(number.real)},{_format_number(number.imag)})"
    if isinstance(number, int):
        return str(number)
    return "-nan" if math.isnan(number) and math.copysign(1, number) < 0 else f"{number:g}"


def _format_f16(bits: int) -> str:
    return _format_number(struct.unpack("e", struct.pack("H", bits))[0])


def _format_bf16(bits: int) -> str:
    return _format_number(struct.unpack("f", struct.pack("I", bits << 16))[0])


def _format_rows(rows: Any, rank: int, depth: int = 1) -> str:
    if not isinstance(rows, list):
        return _format_number(rows)
    separator = ", " + "\n" * (depth < rank) + " " * depth
    return f"[{separator.join(_format_rows(row, rank, depth + 1) for row in rows)}]"


def elements_of(element_name: str, rank: int, address: int) -> Array:
    """The elements of an unranked memref."""
    return _decode(element_name, Descriptor.from_unranked(rank, address))


def _decode(element_name: str, memref: Descriptor) -> Array:
    element = element_named(element_name)
    assert element is not None
    return element.decode(memref.view(element.storage))


def _format_layout(memref: Descriptor) -> str:
    return (
        f"Memref base@ = {memref.aligned:#x} rank = {len(memref.sizes)} offset = {memref.offset} "
        f"sizes = {list(memref.sizes)} strides = {list(memref.strides)}"
    )


def _format_memref(element_name: str, memref: Descriptor) -> str:
    rows, rank = _decode(element_name, memref).tolist(), len(memref.sizes)
    return f"{_format_layout(memref)} data = \n{_format_rows(rows if rank else [rows], rank)}\n"


def _format_ranked(element_name: str, *words: int) -> str:
    return _format_memref(element_name, Descriptor.from_words(words))


def _format_unranked(element_name: str, rank: int, address: int) -> str:
    return f"Unranked {_format_memref(element_name, Descriptor.from_unranked(rank, address))}"


def _format_shape(rank: int, address: int) -> str:
    return f"Unranked {_format_layout(Descriptor.from_unranked(rank, address))}\n"


UNRANKED = (ctypes.c_int64, ctypes.c_size_t)
"""An unranked memref, as the arguments of a C function."""

MEMREF_ELEMENTS = {
    **{name.upper(): name for name in ("i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64")},
    "Ind": "index",
    "C32": "complex<f32>",
    "C64": "complex<f64>",
}

PRINTERS = {
    "printI64": Printer("i64", (ctypes.c_int64,), str),
    "printU64": Printer("i64", (ctypes.c_uint64,), str),
    "printF16": Printer("i16", (ctypes.c_uint16,), _format_f16),
    "printBF16": Printer("i16", (ctypes.c_uint16,), _format_bf16),
    "printF32": Printer("f32", (ctypes.c_float,), _format_number),
    "printF64": Printer("f64", (ctypes.c_double,), _format_number),
    "printString": Printer("!llvm.ptr", (ctypes.c_char_p,), lambda s: s.decode(errors="replace")),
    "printOpen": Printer("", (), lambda: "( "),
    "printClose": Printer("", (), lambda: " )"),
    "printComma": Printer("", (), lambda: ", "),
    "printNewline": Printer("", (), lambda: "\n"),
}
for _suffix, _name in MEMREF_ELEMENTS.items():
    _any_rank = f"memref<*x{_name}>"
    PRINTERS[f"printMemref{_suffix}"] = Printer(
        _any_rank, UNRANKED, partial(_format_unranked, _name)
    )
    PRINTERS[f"printMemrefShape{_suffix}"] = Printer(_any_rank, UNRANKED, _format_shape)
    for _rank in range(5):
        PRINTERS[f"printMemref{_rank}d{_suffix}"] = Printer(
            f"memref<{'?x' * _rank}{_name}>",
            (ctypes.c_int64,) * word_count(_rank),
            partial(_format_ranked, _name),
        )
