"""Lowers a private copy of a bufferized module to the LLVM dialect.

MLIR's passes do the lowering, in three pipelines. Between them, this package mends what those
passes would get wrong, lower slowly or abort on. No step removes an allocation or a free from a
function that can run, so a checking heap sees them all.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from insitu.program.models import is_function
from insitu.runtime.heap import NEW_BYTE
from insitu.runtime.lowering.assertions import reroute_assertions
from insitu.runtime.lowering.declared_functions import spell_as_func
from insitu.runtime.lowering.expansions import expand_ops
from insitu.runtime.lowering.memory_spaces import drop_memory_spaces
from insitu.runtime.lowering.narrow_integers import ACCESSES, widen_narrow_accesses
from insitu.runtime.lowering.stack import bound_stack
from insitu.runtime.lowering.symbols import rename_symbols
from insitu.runtime.lowering.torch_loops import (
    lower_tm_tensor,
    tm_tensor_ops,
    with_tm_tensor_registered,
)
from insitu.support.bindings import IrModule, IrOperation, bindings_of
from insitu.support.conventions import WORKSPACE
from insitu.support.editing import OpsByName, children_of, ops_by_name, run_passes, symbol_name
from insitu.support.errors import InsituError, Note, place_of
from insitu.support.op_builder import before

# These run first, since they make allocations, copies, assertions and gathers that we then mend.
_TO_MEMREF = """
    symbol-dce,
    func.func(convert-shape-constraints, lower-vector-mask),
    expand-realloc, convert-bufferization-to-memref
"""

# Nothing here canonicalizes, which would hide allocations from a checking heap.
# Affine loops go first: the offsets of views would use their counters as symbols, which is invalid.
_TO_LOOPS = """
    lower-affine,
    convert-linalg-to-loops,
    func.func(lower-vector-multi-reduction),
    convert-vector-to-scf{full-unroll},
    expand-strided-metadata, affine-expand-index-ops, lower-affine
"""

_TO_LLVM = """
    convert-complex-to-standard,
    math-expand-ops{ops=clampf},
    convert-math-to-funcs{min-width-of-fpowi-exponent=1},
    arith-expand,
    convert-scf-to-cf,
    convert-math-to-llvm{approximate-log1p=false}, convert-math-to-libm,
    convert-vector-to-llvm,
    finalize-memref-to-llvm{ALLOCATOR},
    convert-to-llvm,
    reconcile-unrealized-casts
"""

# The sizes of allocations are folded before the JIT names its target. LLVM's default layout would
# then give an i65 12 bytes, where 64-bit targets step by 16.
_DATA_LAYOUT = "e-i64:64-i128:128"


class Lowered(NamedTuple):
    module: IrModule
    assertions: list[Note]
    alignment: int
    """What a checking heap must align every buffer to."""


def lower(source: IrOperation, entries: Collection[str], checks_heap: bool) -> Lowered:
    """Keeps what the functions in `entries` need. Nested modules are left out."""
    ir, source = bindings_of(source), with_tm_tensor_registered(source)
    with source.context, source.location:
        module = _copy_symbols(source, entries)
        root = module.operation
        with located_errors(module):
            root.verify()
            run_passes(root, _TO_MEMREF)
            ops = ops_by_name(root)
            if tm_tensor_ops(ops):
                lower_tm_tensor(root)
                ops = ops_by_name(root)
            drop_memory_spaces(ops, ir)
            rename_symbols(ops, ir)
            alignment = 0
            if checks_heap:
                alignment = _take_alignments(ops, ir)
                _poison_global_workspaces(ops)
            assertions = reroute_assertions(root, ops)
            expand_ops(ops, ir)
            bound_stack(ops, ir)
            run_passes(root, _TO_LOOPS)
            ops = ops_by_name(root)
            widen_narrow_accesses(op for name in ACCESSES for op in ops[name])
            allocator = "use-aligned-alloc use-generic-functions" if checks_heap else ""
            run_passes(root, _TO_LLVM.replace("ALLOCATOR", allocator))
            root.attributes["llvm.data_layout"] = ir.StringAttr.get(_DATA_LAYOUT)
    return Lowered(module, assertions, alignment)


def _copy_symbols(source: IrOperation, entries: Collection[str]) -> IrModule:
    ir = bindings_of(source)
    module = ir.Module.create()
    end = ir.InsertionPoint(module.body)
    for child in children_of(source):
        if is_function(child) or child.name == "memref.global" or child.name.startswith("llvm."):
            attributes = child.clone(end).attributes
            if "sym_name" in attributes and attributes["sym_name"].value not in entries:
                attributes["sym_visibility"] = ir.StringAttr.get("private")
    spell_as_func(module.operation)
    return module


def _take_alignments(ops: OpsByName, ir: Any) -> int:
    """Leaves aligning to the heap, so that it sees sizes with no padding. Gives the largest."""
    largest = 64
    one = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), 1)
    for alloc in ops["memref.alloc"]:
        if "alignment" in alloc.attributes:
            largest = max(largest, alloc.attributes["alignment"].value)
        alloc.attributes["alignment"] = one
    return largest


def _poison_global_workspaces(ops: OpsByName) -> None:
    """Fills one with poison wherever it is fetched, which a function does once, on entry."""
    marked = (op for op in ops["memref.global"] if WORKSPACE in op.attributes)
    names = {symbol_name(op) for op in marked}
    for op in ops["memref.get_global"]:
        if op.attributes["name"].value in names:
            b = before(op)
            b.load_dialects("arith", "linalg")
            poison = int.from_bytes(NEW_BYTE, signed=True)
            byte = b.constant(b.ir.IntegerAttr.get(op.result.type.element_type, poison))
            b.move_elements("linalg.fill", byte, op.clone(b.ip).result)


@contextmanager
def located_errors(module: IrModule) -> Iterator[None]:
    """Turns a failure of MLIR into an InsituError, and keeps its diagnostics off stderr."""
    ir = bindings_of(module)
    errors: list[Note] = []

    def record(diagnostic: Any) -> bool:
        if diagnostic.severity == ir.DiagnosticSeverity.ERROR:
            errors.append(Note(diagnostic.message, place_of(diagnostic.location)))
        return True

    handler = module.context.attach_diagnostic_handler(record)
    try:
        yield
    except ir.MLIRError as failure:
        reported = failure.error_diagnostics
        errors += [Note(each.message, place_of(each.location)) for each in reported]
        message, place = errors[0] if errors else Note(failure.message)
        if "unknown symbol table" in message:  # MLIR points at the function, not at the op.
            message, place = _first_unlowered(module, _is_unregistered) or (message, place)
        raise InsituError(f"cannot compile the program: {message}", place) from None
    except RuntimeError as failure:
        unlowered = _first_unlowered(module, _is_above_llvm)
        message, place = unlowered or (errors[0] if errors else Note(str(failure)))
        raise InsituError(f"cannot compile the program: {message}", place) from None
    finally:
        handler.detach()


def _is_unregistered(op: IrOperation) -> bool:
    return not op.context.is_registered_operation(op.name)


def _is_above_llvm(op: IrOperation) -> bool:
    """LLVM's own complaint is about the casts around such an op, which the user never wrote."""
    return not op.name.startswith(("llvm.", "builtin.", "func."))


def _first_unlowered(module: IrModule, is_unlowered: Callable[[IrOperation], bool]) -> Note | None:
    for name, ops in ops_by_name(module.operation).items():
        if is_unlowered(ops[0]):
            return Note(f"no lowering to LLVM for this '{name}'", place_of(ops[0].location))
    return None
