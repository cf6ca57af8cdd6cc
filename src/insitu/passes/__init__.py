"""The small passes that surround bufferization in a pipeline, as functions on a module."""

from insitu.passes.alloc_tensors import empty_tensor_to_alloc_tensor
from insitu.passes.empty_elimination import eliminate_empty_tensors
from insitu.passes.equivalent_results import drop_equivalent_buffer_results
from insitu.passes.out_params import buffer_results_to_out_params

__all__ = [
    "buffer_results_to_out_params",
    "drop_equivalent_buffer_results",
    "eliminate_empty_tensors",
    "empty_tensor_to_alloc_tensor",
]
