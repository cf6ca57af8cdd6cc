"""Hooks that give every ranked tensor of a random program a layout or a memory space."""

from zlib import crc32

from mlir import ir

import insitu

STYLES = ("columns", "padded", "tiled", "spaces", "mixed")


def _strides(shape, gap):
    """From the innermost dimension out."""
    strides, step = [], 1
    for size in shape:
        strides.append(step)
        step = "?" if step == "?" or size < 0 else step * (size + gap) or 1
    return strides


def _layout(style, shape):
    if style == "tiled":
        dims = [f"d{dim}" for dim in range(len(shape))]
        results = [*(f"{dim} floordiv 2" for dim in dims), *(f"{dim} mod 2" for dim in dims)]
        return f"affine_map<({', '.join(dims)}) -> ({', '.join(results)})>"
    if style == "columns":
        return f"strided<[{', '.join(map(str, _strides(shape, 0)))}]>"
    return f"strided<[{', '.join(map(str, _strides(shape[::-1], 1)[::-1]))}], offset: 2>"


def hooks_for(style):
    def buffer_type(tensor):
        if not isinstance(tensor, ir.RankedTensorType) or not tensor.rank:
            return None
        chosen = STYLES[crc32(str(tensor).encode()) % len(STYLES)] if style == "mixed" else style
        if chosen == "mixed":
            return None
        if chosen == "spaces":
            space = ir.Attribute.parse(str(tensor.rank))
            return ir.MemRefType.get(tensor.shape, tensor.element_type, None, space)
        layout = ir.Attribute.parse(_layout(chosen, tensor.shape))
        return ir.MemRefType.get(tensor.shape, tensor.element_type, layout)

    return insitu.Hooks(buffer_type=buffer_type)
