"""Rewrites the ops that MLIR's passes lower slowly, or not at all, into ones that they lower."""

import math

from insitu.runtime.signature import has_identity_layout
from insitu.support.bindings import IrOperation, IrType, bindings_of
from insitu.support.editing import (
    OpsByName,
    append_source,
    insert_before,
    replace_with_call,
    segments,
)


def expand_ops(module: IrOperation, ops: OpsByName) -> None:
    for copy in ops["memref.copy"]:
        _copy_with_loops(copy)
    outlined = [(op, _softmax_source) for op in ops["linalg.softmax"]]
    for op in ops["vector.gather"] + ops["vector.scatter"]:
        if _needs_scalar_accesses(op):
            outlined.append((op, _lanes_source))
    for op in ops["memref.expand_shape"]:
        if _has_two_unknowns(op):
            outlined.append((op, _expand_shape_source))
    for number, (op, source_of) in enumerate(outlined):
        if isinstance(op.operands[0].type, bindings_of(op).MemRefType):
            helper = f"insitu.expansion{number}"
            append_source(module, source_of(helper, op))
            replace_with_call(op, helper, list(op.operands))
    for scope in ops["memref.alloca_scope"] + ops["shape.assuming"]:
        _inline_scope(scope)


def _inline_scope(scope: IrOperation) -> None:
    """A scope may hold only one block, so no loop in it could be lowered."""
    *body, terminator = scope.regions[0].blocks[0].operations
    for op in body:
        op.move_before(scope)
    for result, value in zip(scope.results, terminator.operands, strict=True):
        result.replace_all_uses_with(value)
    scope.erase()


def _copy_with_loops(copy: IrOperation) -> None:
    """A strided `memref.copy` would call `memrefCopy`, which here is Python."""
    ir = bindings_of(copy)
    types = [operand.type for operand in copy.operands]
    if not all(type_.has_rank for type_ in types) or all(map(has_identity_layout, types)):
        return
    loops = insert_before(
        copy, "linalg.copy", list(copy.operands), (), segments(copy, 1, 1), regions=1
    )
    body = loops.regions[0].blocks.append(*[types[0].element_type] * 2)
    ir.Operation.create("linalg.yield", operands=[body.arguments[0]], ip=ir.InsertionPoint(body))
    copy.erase()


def _sizes_source(value: str, type_: IrType) -> str:
    """Defines `%n0`, `%n1`, ... as the sizes of a memref."""
    return "".join(
        f"%d{dim} = arith.constant {dim} : index\n%n{dim} = memref.dim {value}, %d{dim} : {type_}\n"
        for dim in range(type_.rank)
    )


def _softmax_source(name: str, op: IrOperation) -> str:
    """Loops that need no temporary, and that let the output be the input."""
    source, target = (operand.type for operand in op.operands)
    element, axis = source.element_type, op.attributes["dimension"].value
    dims = range(source.rank)
    at = f"[{', '.join(f'%i{dim}' for dim in dims)}]"
    loops = [f"scf.for %i{dim} = %c0 to %n{dim} step %c1" for dim in dims]
    along = loops.pop(axis)
    return f"""
    func.func private @{name}(%in: {source}, %out: {target}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : {element}
      %minus_one = arith.constant -1.0 : {element}
      %lowest = arith.divf %minus_one, %zero : {element}
      {_sizes_source("%in", source)}
      {"".join(f"{loop} {{ " for loop in loops)}
        %max = {along} iter_args(%so_far = %lowest) -> {element} {{
          %x = memref.load %in{at} : {source}
          %next = arith.maxnumf %so_far, %x : {element}
          scf.yield %next : {element}
        }}
        %sum = {along} iter_args(%so_far = %zero) -> {element} {{
          %x = memref.load %in{at} : {source}
          %shifted = arith.subf %x, %max : {element}
          %exp = math.exp %shifted : {element}
          memref.store %exp, %out{at} : {target}
          %next = arith.addf %so_far, %exp : {element}
          scf.yield %next : {element}
        }}
        {along} {{
          %exp = memref.load %out{at} : {target}
          %share = arith.divf %exp, %sum : {element}
          memref.store %share, %out{at} : {target}
        }}
      {"}" * len(loops)}
      return
    }}"""


def _groups(op: IrOperation) -> list[list[int]]:
    return [[dim.value for dim in group] for group in op.attributes["reassociation"]]


def _has_two_unknowns(op: IrOperation) -> bool:
    """MLIR aborts on an `expand_shape` that splits one dimension into two dynamic ones."""
    return any(sum(map(op.result.type.is_dynamic_dim, group)) > 1 for group in _groups(op))


def _expand_shape_source(name: str, op: IrOperation) -> str:
    source, result = op.operands[0].type, op.result.type
    is_dynamic = bindings_of(op).ShapedType.is_dynamic_size
    sizes = list(enumerate(op.attributes["static_output_shape"]))
    arguments = "".join(f", %n{dim}: index" for dim, size in sizes if is_dynamic(size))
    lines = [
        f"%n{dim} = arith.constant {size} : index" for dim, size in sizes if not is_dynamic(size)
    ]
    strides = [""] * result.rank
    for source_dim, group in enumerate(_groups(op)):
        stride = f"%old#{source.rank + source_dim}"
        for dim in reversed(group):
            strides[dim] = stride
            lines.append(f"%span{dim} = arith.muli {stride}, %n{dim} : index")
            stride = f"%span{dim}"
    base = f"memref<{source.element_type}>"
    layout = f"strided<[{', '.join('?' * result.rank)}], offset: ?>"
    view = f"memref<{'?x' * result.rank}{source.element_type}, {layout}>"
    return f"""
    func.func private @{name}(%in: {source}{arguments}) -> {result} {{
      %base, %offset, %old:{2 * source.rank} = memref.extract_strided_metadata %in
          : {source} -> {base}, index{", index, index" * source.rank}
      {" ".join(lines)}
      %view = memref.reinterpret_cast %base to offset: [%offset],
          sizes: [{", ".join(f"%n{dim}" for dim, _ in sizes)}], strides: [{", ".join(strides)}]
          : {base} to {view}
      %result = memref.cast %view : {view} to {result}
      return %result : {result}
    }}"""


def _needs_scalar_accesses(op: IrOperation) -> bool:
    """MLIR lowers a gather or scatter only with a 1-D vector and contiguous memory."""
    base, vector = op.operands[0].type, op.operands[len(op.operands) - 1].type
    return bool(vector.rank != 1 or not has_identity_layout(base))


def _lanes_source(name: str, op: IrOperation) -> str:
    """A gather or scatter as a loop over its lanes.

    An index counts elements from the base position in row-major order, so it may cross rows.
    """
    types: list[IrType] = [operand.type for operand in op.operands]
    base, (indices, mask, vector) = types[0], types[-3:]
    dims = range(base.rank)
    lanes = math.prod(vector.shape)
    flat_indices, flat_mask, flat = (
        f"vector<{lanes}x{type_.element_type}>" for type_ in (indices, mask, vector)
    )
    is_gather = op.name == "vector.gather"
    element = vector.element_type
    at = f"%base[{', '.join(f'%at#{dim}' for dim in dims)}] : {base}"
    access = (
        f"%x = memref.load {at}\n%new = vector.insert %x, %values[%lane] : {element} into {flat}"
        if is_gather
        else f"%x = vector.extract %values[%lane] : {element} from {flat}\nmemref.store %x, {at}"
    )
    basis = ", ".join(f"%n{dim}" for dim in dims)
    widen = (
        "arith.addi %index, %c0 : index"
        if str(indices.element_type) == "index"
        else f"arith.index_cast %index : {indices.element_type} to index"
    )
    return f"""
    func.func private @{name}(%base: {base}, {"".join(f"%o{dim}: index, " for dim in dims)}
        %indices: {indices}, %mask: {mask}, %vector: {vector}) -> ({vector if is_gather else ""}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %lanes = arith.constant {lanes} : index
      {_sizes_source("%base", base)}
      %start = affine.linearize_index [{", ".join(f"%o{dim}" for dim in dims)}] by ({basis}) : index
      %flat_indices = vector.shape_cast %indices : {indices} to {flat_indices}
      %flat_mask = vector.shape_cast %mask : {mask} to {flat_mask}
      %flat = vector.shape_cast %vector : {vector} to {flat}
      %all = scf.for %lane = %c0 to %lanes step %c1 iter_args(%values = %flat) -> {flat} {{
        %is_on = vector.extract %flat_mask[%lane] : i1 from {flat_mask}
        %next = scf.if %is_on -> {flat} {{
          %index = vector.extract %flat_indices[%lane] : {indices.element_type} from {flat_indices}
          %wide = {widen}
          %linear = arith.addi %start, %wide : index
          %at:{base.rank} = affine.delinearize_index %linear into ({basis})
              : {", ".join(["index"] * base.rank)}
          {access}
          scf.yield {"%new" if is_gather else "%values"} : {flat}
        }} else {{
          scf.yield %values : {flat}
        }}
        scf.yield %next : {flat}
      }}
      %result = vector.shape_cast %all : {flat} to {vector}
      return {f"%result : {vector}" if is_gather else ""}
    }}"""
