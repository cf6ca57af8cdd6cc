"""Bufferizes a dialect's own tensor type to its own buffer type.

insitu bufferize examples/own_tensor_type.mlir --plugin examples/own_tensor_type.py
"""

from mlir import ir

import insitu

TENSOR, BUFFER = "!mylib.tensor", "!mylib.buffer"


def buffer_type(type_):
    text = str(type_)
    return ir.Type.parse(text.replace(TENSOR, BUFFER, 1)) if text.startswith(TENSOR) else None


def allocate(type_, sizes, alignment):
    if not str(type_).startswith(BUFFER):
        return NotImplemented  # A memref gets its memref.alloc.
    return ir.Operation.create("mylib.alloc", [type_]).result


def building(name):
    def hook(*buffers):
        if not str(buffers[0].type).startswith(BUFFER):
            return NotImplemented
        return ir.Operation.create(name, operands=list(buffers))

    return hook


free, copy = building("mylib.free"), building("mylib.copy")
hooks = insitu.Hooks(buffer_type=buffer_type, allocate=allocate, free=free, copy=copy)
insitu.register_hooks(hooks)

insitu.model("mylib.add", effects={0: insitu.update()})(insitu.retype)
insitu.model("mylib.sum")(insitu.retype)
