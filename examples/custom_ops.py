"""Models for three ops of a dialect that MLIR does not know.

insitu run examples/custom_ops.mlir --plugin examples/custom_ops.py
"""

import insitu

# A later pass lowers this one, so it only has to move from tensors to memrefs.
insitu.model("demo.sort", outs=insitu.update())(insitu.retype)


@insitu.model("demo.running_sum", effects={0: insitu.update()})
def lower_running_sum(op, b):
    """Adds to each element all those before it, in the operand's own buffer."""
    (values,) = b.operands(op)
    (size,) = b.sizes(values, op.operands[0].value.type.shape)
    with b.loops([b.add(size, -1)]) as (i,):
        after = b.add(i, 1)
        pair = b.load(values, [i]), b.load(values, [after])
        b.store(b.value("arith.addi", values.type.element_type, *pair), values, [after])


@insitu.model("demo.reverse")
def lower_reverse(op, b):
    """With no effects declared, the operand is only read and the result is new."""
    (values,) = b.operands(op)
    result = b.result_buffer(op, like=values)
    (size,) = b.sizes(values, op.operands[0].value.type.shape)
    with b.loops([size]) as (i,):
        mirrored = b.add(b.add(size, -1), b.multiply(i, -1))
        b.store(b.load(values, [i]), result, [mirrored])
