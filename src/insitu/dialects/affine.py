"""affine: loops and branches that carry tensors."""

from insitu.dialects.common import describe_counted_loop, describe_if, region_ops, yield_ops
from insitu.dialects.declare import Op, Reader, Role, Scalar, declare
from insitu.program.index_ops import input_number
from insitu.program.types import MixedLists
from insitu.support.bindings import IrOperation, IrValue, bindings_of

declare("affine.apply", Role.COMPUTE, computes=Scalar.APPLY, has_map=True)
declare("affine.min", Role.NONE, computes=Scalar.MIN, has_map=True)
declare("affine.max", Role.NONE, computes=Scalar.MAX, has_map=True)
declare("affine.delinearize_index", Role.NONE, computes=Scalar.DELINEARIZE)
declare("affine.linearize_index", Role.NONE, computes=Scalar.LINEARIZE)
declare("affine.parallel", Role.NONE, has_stack=True)
declare("affine.load affine.prefetch affine.vector_load", Role.ACCESS)
declare("affine.store affine.vector_store", Role.ACCESS, writes=1)


def bounds_of_for(loop: IrOperation) -> MixedLists:
    """Only bounds that are one constant or one operand each."""
    ir, operands = bindings_of(loop), list(loop.operands)
    bounds: list[IrValue | int] = []
    for name in ("lowerBoundMap", "upperBoundMap"):
        affine_map = loop.attributes[name].value
        bound, *others = affine_map.results
        number = input_number(bound, affine_map.n_dims, ir)
        if others or (number is None and not isinstance(bound, ir.AffineConstantExpr)):
            return []
        bounds.append(int(bound.value) if number is None else operands[number])
        del operands[: affine_map.n_inputs]
    return [[bound] for bound in (*bounds, int(loop.attributes["step"].value))]


def describe_for(op: Op, reader: Reader) -> None:
    describe_counted_loop(op, reader)
    op.step = int(op.anchor.attributes["step"].value)


region_ops("affine.for", describe_for, bounds=bounds_of_for)
region_ops("affine.if", describe_if)
yield_ops("affine.yield")
