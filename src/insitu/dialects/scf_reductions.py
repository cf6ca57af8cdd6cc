"""scf.parallel, where it reduces tensors. It becomes a nest of scf.for that carries the totals.

    scf.parallel (%i) = ... init (%z) {           scf.for %i = ... iter_args(%total = %z) {
      scf.reduce(%row) { ^bb0(%total, %part):       %sum = linalg.add ins(%total, %row) ...
        %sum = linalg.add ins(%total, %part) ...    scf.yield %sum
        scf.reduce.return %sum

That is one of the orders that the op allows. In any other, each iteration would need a buffer of
its own for its part, and none of MLIR's lowerings runs a reduction of memrefs in parallel anyway.
"""

from functools import partial

import insitu.dialects.scf  # noqa: F401  (declares the ops' other variant)
from insitu.dialects.common import move_blocks, result_types, take_results
from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare, declare_like
from insitu.program.marks import SEGMENTS
from insitu.program.nodes import Block, Flow, Operand, Turn
from insitu.support.bindings import IrBlock, IrOperation, IrValue, items, ops_in
from insitu.support.editing import entry_of

VARIANT = "tensors"  # With no tensor results, the ops are as `scf.py` declares them.


def loop_variant(_op: IrOperation, _block: Block, gives_tensors: bool) -> str:
    return VARIANT if gives_tensors else ""


def terminator_variant(_op: IrOperation, block: Block, _gives_tensors: bool) -> str:
    parent = block.parent
    return VARIANT if parent is not None and parent.model.describe is describe_loop else ""


def _reductions(body: IrBlock) -> tuple[IrOperation, list[IrBlock]]:
    """The loop's scf.reduce, and the block of each result."""
    *_, end = ops_in(body)
    return end, [region.blocks[0] for region in items(end.regions)]


def describe_loop(op: Op, reader: Reader) -> None:
    """The first argument of each reduction is the total so far, and so a phi of the body."""
    op.flow, body = Flow.LOOP, op.regions[0][0]
    op.detail = _reductions(body.ir)
    body.arguments = reader.define([block.arguments[0] for block in op.detail[1]], body)
    body.exits = (body, None)
    _connect(op, reader, op.arity - len(op.anchor.results))


def _connect(op: Op, reader: Reader, first: int) -> None:
    """Passes the operands from `first` on to the totals and the results.

    The edge gets an empty span: the body has no such arguments in MLIR, so memrefs that are reduced
    cannot be followed along it.
    """
    body = op.regions[0][0] if op.regions else op.block
    reader.connect(op, first, op.arity, (body, None)).span = range(0)


def describe_reduce(op: Op, reader: Reader) -> None:
    """Its regions are read as the end of the body, and it passes on what they return."""
    assert op.block.parent is not None
    blocks = op.block.parent.detail[1]
    for operand in op.operands:
        operand.value.uses.remove(operand)
    op.operands.clear()
    for block, part in zip(blocks, op.inputs, strict=True):
        reader.rename(block.arguments[1], part, op.block)
        reader.read_ops(block, op.block)
    op.detail = [end for block in blocks for end in list(ops_in(block))[-1:]]
    for index, end in enumerate(op.detail):
        if (total := reader.tensor(end.operands[0])) is not None:
            op.operands.append(Operand(op, index, total, turn=Turn.EDGE))
            total.uses.append(op.operands[-1])
    _connect(op, reader, 0)


def lower_loop(op: Op, b: Rewriter) -> None:
    (reduce, blocks), body = op.detail, op.regions[0][0]
    counters, inputs = items(body.ir.arguments), b.pass_edge(op.edges[0], op.inputs)
    rank, types = len(counters), result_types(op, b)
    # The flags of the body's phis are added when it is rewritten.
    totals = [body.ir.add_argument(type_, b.loc) for type_ in types[: len(blocks)]]
    for result in op.results:  # An op in the reduction may stay on tensors.
        blocks[result.index].arguments[1].replace_all_uses_with(reduce.operands[result.index])
    for block, total in zip(blocks, totals, strict=True):
        block.arguments[0].set_type(total.type)
        b.replace(block.arguments[0], total)
        for inner in list(ops_in(block))[:-1]:
            inner.move_before(reduce)

    def nest(dim: int, carried: list[IrValue]) -> list[IrValue]:
        marks = {} if dim else b.attributes(op, [SEGMENTS])
        loop = b.create("scf.for", [*inputs[dim : 3 * rank : rank], *carried], types, marks, 1)
        if dim == rank - 1:
            move_blocks(op.anchor.regions[0], loop.regions[0])
            return list(loop.results)
        with b.inside(b.new_block(loop, [b.index_type, *types])):
            counter, *inner = entry_of(loop).arguments
            b.replace(counters[dim], counter)
            b.create("scf.yield", nest(dim + 1, inner))
        b.clean_up(partial(body.ir.erase_argument, 0))
        return list(loop.results)

    take_results(op, b, nest(0, inputs[3 * rank :]))


def lower_reduce(op: Op, b: Rewriter) -> None:
    reduce = op.anchor
    b.create("scf.yield", b.pass_edge(op.edges[0], [end.operands[0] for end in op.detail]))
    for end in op.detail:
        b.erase(end)
    for index in (total.index for total in op.edges[0].operands):
        reduce.operands[index] = entry_of(reduce, index).arguments[0]  # The old one gets erased.

    def remove() -> None:
        """Waits until the scalar operands of the scf.reduce have been replaced."""
        for index, part in enumerate(list(reduce.operands)):
            entry_of(reduce, index).arguments[1].replace_all_uses_with(part)
        reduce.erase()

    b.keep()
    b.clean_up(remove)


declare("scf.parallel", variant=loop_variant)
declare("scf.reduce scf.reduce.return", variant=terminator_variant)
declare_like(
    ["scf.parallel"], describe_loop, lower_loop, VARIANT, role=Role.CONTROL, parallel=False
)
ENDS_BODY = {"role": Role.TERMINATE, "steers": True, "scalar_body": True}
declare_like(["scf.reduce"], describe_reduce, lower_reduce, VARIANT, **ENDS_BODY)
declare("scf.reduce.return#" + VARIANT, Role.NONE, scalar=True)
