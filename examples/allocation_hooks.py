"""Puts each buffer at the start of a page, wipes it before it is freed, and copies with linalg.

python examples/allocation_hooks.py
"""

import numpy as np
from mlir import ir
from mlir.dialects import arith, linalg, memref

import insitu

PAGE = 4096
PROGRAM = """
func.func @main(%secret: tensor<?xf32>, %x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %patched = tensor.insert %x into %secret[%c0] : tensor<?xf32>
  %first = tensor.extract %patched[%c0] : tensor<?xf32>
  %second = tensor.extract %patched[%c1] : tensor<?xf32>
  %sum = arith.addf %first, %second : f32
  return %sum : f32
}
"""


def allocate(memref_type, dynamic_sizes, alignment):
    return memref.alloc(memref_type, dynamic_sizes, [], alignment=max(alignment, PAGE))


def free(buffer):
    linalg.fill(arith.constant(buffer.type.element_type, 0.0), outs=[buffer])
    memref.dealloc(buffer)


def copy(source, target):
    linalg.copy(source, outs=[target])


hooks = insitu.Hooks(allocate=allocate, free=free, copy=copy)
module = ir.Module.parse(PROGRAM, ir.Context())
program = insitu.compile(module, hooks=hooks)
print("result:", program.main(np.array([1, 2, 3], np.float32), 40.0))

insitu.bufferize(module, hooks=hooks)
print(module)
