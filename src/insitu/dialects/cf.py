"""cf: branches between blocks. Those of llvm are alike, and may stand between ops on tensors."""

from itertools import accumulate, pairwise

from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare, model
from insitu.program.marks import SEGMENTS
from insitu.support.bindings import items

CASES = "case_operand_segments"
BRANCHES = "cf.br cf.cond_br cf.switch llvm.br llvm.cond_br llvm.switch"

declare("cf.assert", Role.NONE, may_stop=True)


def operand_ranges(op: Op) -> list[tuple[int, int]]:
    """Which operands go to each successor."""
    if op.name.endswith(".br"):
        return [(0, op.arity)]
    counts = items(op.anchor.attributes[SEGMENTS])
    if op.name.endswith(".switch"):
        counts[2:] = items(op.anchor.attributes[CASES])
    return list(pairwise(accumulate(counts)))


def describe_branch(op: Op, reader: Reader) -> None:
    for (first, end), successor in zip(operand_ranges(op), op.block.successors, strict=True):
        reader.connect(op, first, end, (successor,))


@model(BRANCHES, describe=describe_branch, role=Role.TERMINATE, steers=True)
def lower_branch(op: Op, b: Rewriter) -> None:
    if not any(edge.operands or b.has_own_code(edge) for edge in op.edges):
        b.keep()
        return
    ranges = operand_ranges(op)
    inputs = op.inputs
    operands, counts, targets = inputs[: ranges[0][0]], [], []
    for edge, (first, end), successor in zip(op.edges, ranges, op.block.successors, strict=True):
        passed, target = inputs[first:end], successor.ir
        # MLIR 22 prints a default operand such as `%r#0`, but cannot parse it.
        is_default = op.name == "cf.switch" and edge is op.edges[0] and bool(edge.operands)
        if is_default or (len(op.edges) > 1 and b.has_own_code(edge)):
            target = op.block.ir.create_after()
            with b.inside(target):
                b.create("cf.br", b.pass_edge(edge, passed, first), successors=[successor.ir])
            passed = []
        else:
            passed = b.pass_edge(edge, passed, first)
        operands += passed
        counts.append(len(passed))
        targets.append(target)
    attributes = b.attributes(op)
    if not op.name.endswith(".br"):
        attributes[SEGMENTS] = b.segments(1, counts[0], sum(counts[1:]))
    if op.name.endswith(".switch"):
        attributes[CASES] = b.segments(*counts[1:])
    b.create(op.name, operands, (), attributes, successors=targets)
