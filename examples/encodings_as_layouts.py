"""Gives each tensor the layout or the memory space that its encoding names.

insitu run examples/encodings_as_layouts.mlir --plugin examples/encodings_as_layouts.py
"""

from mlir import ir

import insitu

ROW = 8  # elements, to which rows are padded


def buffer_type(tensor):
    if not isinstance(tensor, ir.RankedTensorType) or tensor.rank != 2:
        return None
    dynamic = ir.ShapedType.get_dynamic_stride_or_offset()
    rows, columns = tensor.shape
    layout = space = None
    match str(tensor.encoding):
        case '"column-major"':
            layout = ir.StridedLayoutAttr.get(0, [1, dynamic if tensor.is_dynamic_dim(0) else rows])
        case '"padded"' if not tensor.is_dynamic_dim(1):
            layout = ir.StridedLayoutAttr.get(0, [-(-columns // ROW) * ROW, 1])
        case '"tiled"':
            tiles = "(i, j) -> (i floordiv 2, j floordiv 2, i mod 2, j mod 2)"
            layout = ir.Attribute.parse(f"affine_map<{tiles}>")
        case '"shared"':
            space = ir.Attribute.parse("3")
        case _:
            return None
    return ir.MemRefType.get(tensor.shape, tensor.element_type, layout, space)


insitu.register_hooks(insitu.Hooks(buffer_type=buffer_type))
