"""affine: loops and branches that carry tensors."""

from insitu.dialects.control_like import Bound, branch_like, loop_like, return_like
from insitu.dialects.declare import Role, Scalar, declare
from insitu.program.index_ops import input_number
from insitu.support.bindings import IrOperation, bindings_of

declare("affine.apply", Role.COMPUTE, computes=Scalar.APPLY, has_map=True)
declare("affine.min", Role.NONE, computes=Scalar.MIN, has_map=True)
declare("affine.max", Role.NONE, computes=Scalar.MAX, has_map=True)
declare("affine.delinearize_index", Role.NONE, computes=Scalar.DELINEARIZE)
declare("affine.linearize_index", Role.NONE, computes=Scalar.LINEARIZE)
declare("affine.parallel", Role.NONE, has_stack=True)
declare("affine.load affine.prefetch affine.vector_load", Role.ACCESS)
declare("affine.store affine.vector_store", Role.ACCESS, writes=1)


def bounds_of_for(loop: IrOperation) -> tuple[Bound, Bound, Bound]:
    """The lower bound, upper bound and step. A bound is None unless it is a constant or operand."""
    ir, operands = bindings_of(loop), list(loop.operands)
    bounds: list[Bound] = []
    for name in ("lowerBoundMap", "upperBoundMap"):
        affine_map = loop.attributes[name].value
        bound, *others = affine_map.results
        number = input_number(bound, affine_map.n_dims, ir)
        if others or (number is None and not isinstance(bound, ir.AffineConstantExpr)):
            bounds.append(None)
        else:
            bounds.append(int(bound.value) if number is None else operands[number])
        del operands[: affine_map.n_inputs]
    return bounds[0], bounds[1], int(loop.attributes["step"].value)


declare("affine.apply affine.min affine.max affine.for affine.if affine.yield", movable=True)
declare("affine.delinearize_index affine.linearize_index", movable=True)
loop_like("affine.for", bounds=bounds_of_for, may_stop=False)
branch_like("affine.if", exhaustive=True, may_stop=False)
return_like("affine.yield")
