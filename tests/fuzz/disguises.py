"""Random programs with their functions and control flow in a user's dialect, `my`.

Each op is renamed in the generic form, and gets its name back once the module is bufferized.
"""

import re
from contextlib import suppress

from mlir import ir

import insitu
from insitu.runtime.program import Program
from insitu.support.editing import all_ops
from tests.support import own_registry, parse

FUNCTIONS = ["func.func", "func.call", "func.call_indirect", "func.return"]
# MLIR finds no symbol from inside an unregistered op that has one region.
ONE_REGION = ["scf.for", "scf.execute_region"]
OTHERS = ["scf.while", "scf.if", "scf.index_switch", "cf.br", "cf.cond_br", "cf.switch"]
TERMINATORS = ["scf.yield", "scf.condition"]


def mine(*names):
    return [f"my.{name}" for name in names]


def declare():
    insitu.function_like("my.func.func")
    insitu.call_like("my.func.call")
    insitu.call_like("my.func.call_indirect", callee=None)
    insitu.return_like(*mine("func.return", *TERMINATORS))
    insitu.loop_like("my.scf.for", bounds=lambda loop: loop.operands[:3])
    insitu.loop_like("my.scf.while")
    insitu.branch_like(*mine("scf.if", "scf.index_switch", "scf.execute_region"))
    insitu.branch_like("my.passing_if", exhaustive=True)
    insitu.branch_like(
        *mine("cf.br", "cf.cond_br", "cf.switch"),
        segments=("operandSegmentSizes", "case_operand_segments"),
    )


def generic_form(module):
    return module.operation.get_asm(print_generic_op_form=True, assume_verified=True)


def disguised(text):
    """With as many kinds of op renamed as leave it valid."""
    for names in (FUNCTIONS + ONE_REGION + OTHERS, ONE_REGION + OTHERS, OTHERS):
        module = parse(text)
        for op in all_ops(module.operation, TERMINATORS):
            if op.parent.name in names:
                op.attributes["is_mine"] = ir.UnitAttr.get(module.context)
        lines = (
            line.replace(" {is_mine}", "").replace('"scf.', '"my.scf.')
            if "is_mine" in line
            else line
            for line in generic_form(module).splitlines()
        )
        pattern = f'"({"|".join(map(re.escape, names))})"'
        with suppress(ir.MLIRError):
            module = parse(re.sub(pattern, r'"my.\1"', "\n".join(lines)))
            break
    with module.context, ir.Location.unknown():
        # One more read could make a materialization impossible.
        for op in () if "materialize" in text else all_ops(module.operation, ["my.scf.if"]):
            if all(len(region.blocks) for region in op.regions):
                pass_captured_tensors(op)
    return module


def renamed(op, name, operands):
    """Replaces an op that has two regions by one with another name and other operands."""
    types, ip = list(op.results.types), ir.InsertionPoint(op)
    new = ir.Operation.create(name, types, operands, regions=2, ip=ip, loc=op.location)
    for old_region, region in zip(op.regions, new.regions, strict=True):
        old_region.blocks[0].append_to(region)
    for old, result in zip(op.results, new.results, strict=True):
        old.replace_all_uses_with(result)
    op.erase()
    return new


def pass_captured_tensors(op):
    """The regions take the tensors that they use as arguments. The op also reads the first."""
    inner = [each for each in all_ops(op) if each != op]
    own = {value for each in (op, *inner) for value in values_in(each)}
    used = (value for each in inner for value in each.operands if value not in own)
    captured = list(dict.fromkeys(v for v in used if isinstance(v.type, ir.RankedTensorType)))
    new = renamed(op, "my.passing_if", [op.operands[0], *captured[:1], *captured])
    for block in (region.blocks[0] for region in new.regions):
        names = {value: block.add_argument(value.type, new.location) for value in captured}
        for each in (each for top in block.operations for each in all_ops(top.operation)):
            for index, value in enumerate(list(each.operands)):
                each.operands[index] = names.get(value, value)


def values_in(op):
    blocks = (block for region in op.regions for block in region.blocks)
    return [*op.results, *(argument for block in blocks for argument in block.arguments)]


def undisguised(module):
    with module.context, ir.Location.unknown():
        for op in all_ops(module.operation, ["my.passing_if"]):
            for block in (region.blocks[0] for region in op.regions):
                for back, argument in enumerate(reversed(list(block.arguments)), 1):
                    argument.replace_all_uses_with(op.operands[len(op.operands) - back])
                    block.erase_argument(argument.arg_number)
            renamed(op, "my.scf.if", [op.operands[0]])
    return parse(generic_form(module).replace('"my.', '"'))


def compile_in_disguise(module, options, **settings):
    """Stands in for `compile_module`."""
    signature = ir.SymbolTable(module.operation)["main"].type
    memrefs = [n for n, type_ in enumerate(signature.results) if "memref" in str(type_)]
    with own_registry():
        declare()
        hidden = disguised(generic_form(module))
        insitu.bufferize(hidden, **vars(options))
    written = {"main": range(len(signature.inputs))}
    return Program(undisguised(hidden), written=written, borrowed={"main": memrefs}, **settings)
