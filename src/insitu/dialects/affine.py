"""affine: loops and branches that carry tensors."""

from insitu.dialects.common import describe_counted_loop, describe_if, region_ops, yield_ops
from insitu.dialects.declare import Op, Reader, Role, Scalar, declare

declare("affine.apply", Role.COMPUTE, computes=Scalar.APPLY, has_map=True)
declare("affine.min", Role.NONE, computes=Scalar.MIN, has_map=True)
declare("affine.max", Role.NONE, computes=Scalar.MAX, has_map=True)
declare("affine.delinearize_index", Role.NONE, computes=Scalar.DELINEARIZE)
declare("affine.linearize_index", Role.NONE, computes=Scalar.LINEARIZE)
declare("affine.parallel", Role.NONE)
declare("affine.load affine.prefetch affine.vector_load", Role.ACCESS)
declare("affine.store affine.vector_store", Role.ACCESS, writes=1)


def describe_for(op: Op, reader: Reader) -> None:
    describe_counted_loop(op, reader)
    op.step = int(op.anchor.attributes["step"].value)


region_ops("affine.for", describe_for)
region_ops("affine.if", describe_if)
yield_ops("affine.yield")
