"""tm_tensor: the ops that torch-mlir leaves beside linalg. A KV cache's update is a `scatter`."""

from insitu.dialects.foreign import destination_ops, is_scan_output, scalar_yield

destination_ops("tm_tensor.scatter", writes=-1)
destination_ops("tm_tensor.sort tm_tensor.topk")  # `topk` compares with what its outputs hold.
destination_ops("tm_tensor.scan", overwrites=is_scan_output)
destination_ops("tm_tensor.attention", writes=-1, overwrites=lambda _: True)
scalar_yield("tm_tensor.yield")
