"""The built-in op models, one file a dialect. Importing this declares them."""

from insitu.dialects import (
    affine,
    arith,
    bufferization,
    cf,
    func,
    linalg,
    linalg_pack,
    ml_program,
    scf,
    shape,
    tensor,
    tensor_builders,
    tensor_views,
    unknown,
    vector,
)

__all__ = [
    "affine",
    "arith",
    "bufferization",
    "cf",
    "func",
    "linalg",
    "linalg_pack",
    "ml_program",
    "scf",
    "shape",
    "tensor",
    "tensor_builders",
    "tensor_views",
    "unknown",
    "vector",
]
