"""The attributes that a user has put on an op, for a later pass to find.

The bindings do not tell them from the op's own, so those are listed. Any other counts as a mark.
"""

from insitu.program.nodes import Op
from insitu.support.bindings import IrAttribute

_SLICE = "static_offsets static_sizes static_strides"
_TILING = "inner_dims_pos outer_dims_perm static_inner_tiles"
_OWN = {
    name: frozenset(["operandSegmentSizes", *attributes.split()])
    for name, attributes in {
        "": "",
        "arith.constant": "value",
        "bufferization.alloc_tensor": "memory_space",
        "bufferization.materialize_in_destination": "restrict writable",
        "bufferization.to_buffer": "read_only",
        "bufferization.to_tensor": "restrict writable",
        "linalg": "indexing_maps iterator_types doc cast permutation dimensions "
        "linalg.memoized_indexing_maps",
        "linalg.pack": _TILING,
        "linalg.unpack": _TILING,
        "ml_program": "global",
        "tensor.collapse_shape": "reassociation",
        "tensor.concat": "dim",
        "tensor.expand_shape": "reassociation static_output_shape",
        "tensor.extract_slice": _SLICE,
        "tensor.gather": "gather_dims unique",
        "tensor.insert_slice": _SLICE,
        "tensor.pad": "static_low static_high nofold",
        "tensor.parallel_insert_slice": _SLICE,
        "tensor.scatter": "scatter_dims unique",
        "ub.poison": "value",
    }.items()
}


def marks_of(op: Op) -> dict[str, IrAttribute]:
    """A `library_call` is one too: it asks for another routine in the op's place."""
    if op.ir is None or not len(attributes := op.ir.attributes):
        return {}
    own = _OWN.get(op.name) or _OWN.get(op.name.partition(".")[0]) or _OWN[""]
    return {name: attributes[name] for name in attributes.keys() if name not in own}  # noqa: SIM118
