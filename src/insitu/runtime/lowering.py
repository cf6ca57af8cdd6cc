"""Lowers a private copy of a bufferized module to the LLVM dialect."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from insitu.runtime.assertions import reroute_assertions
from insitu.runtime.expansions import expand_ops
from insitu.runtime.memory_spaces import drop_memory_spaces
from insitu.runtime.narrow_integers import ACCESSES, widen_narrow_accesses
from insitu.runtime.stack import bound_stack
from insitu.runtime.symbols import rename_symbols
from insitu.support.bindings import IrModule, IrOperation, bindings_of
from insitu.support.editing import OpsByName, ops_by_name
from insitu.support.errors import InsituError, Note, place_of

# These make the allocations, copies, assertions and gathers that the edits must see.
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


class Lowered(NamedTuple):
    module: IrModule
    assertions: list[Note]
    alignment: int
    """What a checking heap must align every buffer to."""


def lower(source: IrOperation, entries: Collection[str], checks_heap: bool) -> Lowered:
    """Keeps what the functions in `entries` need. Nested modules are left out."""
    ir = bindings_of(source)
    with source.context, source.location:
        module = _copy_symbols(source, entries)
        with located_errors(module):
            module.operation.verify()
            _run_passes(module, _TO_MEMREF)
            ops = ops_by_name(module.operation)
            drop_memory_spaces(ops)
            rename_symbols(ops)
            alignment = _take_alignments(ops, ir) if checks_heap else 0
            assertions = reroute_assertions(module.operation, ops)
            expand_ops(module.operation, ops)
            bound_stack(ops)
            _run_passes(module, _TO_LOOPS)
            ops = ops_by_name(module.operation)
            widen_narrow_accesses(op for name in ACCESSES for op in ops[name])
            allocator = "use-aligned-alloc use-generic-functions" if checks_heap else ""
            _run_passes(module, _TO_LLVM.replace("ALLOCATOR", allocator))
    return Lowered(module, assertions, alignment)


def _copy_symbols(source: IrOperation, entries: Collection[str]) -> IrModule:
    ir = bindings_of(source)
    module = ir.Module.create()
    end = ir.InsertionPoint(module.body)
    for child in source.regions[0].blocks[0].operations:
        name = child.operation.name
        if name in ("func.func", "memref.global") or name.startswith("llvm."):
            attributes = child.operation.clone(end).attributes
            if "sym_name" in attributes and attributes["sym_name"].value not in entries:
                attributes["sym_visibility"] = ir.StringAttr.get("private")
    return module


def _take_alignments(ops: OpsByName, ir: Any) -> int:
    """Leaves aligning to the heap, so that the sizes it sees hold no padding."""
    largest = 64
    one = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), 1)
    for alloc in ops["memref.alloc"]:
        if "alignment" in alloc.attributes:
            largest = max(largest, alloc.attributes["alignment"].value)
        alloc.attributes["alignment"] = one
    return largest


def _run_passes(module: IrModule, pipeline: str) -> None:
    pass_manager = bindings_of(module, "passmanager").PassManager
    pass_manager.parse(f"builtin.module({' '.join(pipeline.split())})").run(module.operation)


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
        errors += [
            Note(each.message, place_of(each.location)) for each in failure.error_diagnostics
        ]
        message, place = errors[0] if errors else Note(failure.message)
        raise InsituError(f"cannot compile the program: {message}", place) from None
    except RuntimeError as failure:
        message, place = _first_unlowered(module) or (errors[0] if errors else Note(str(failure)))
        raise InsituError(f"cannot compile the program: {message}", place) from None
    finally:
        handler.detach()


def _first_unlowered(module: IrModule) -> Note | None:
    """LLVM's own complaint is about the casts around such an op, which the user never wrote."""
    for name, ops in ops_by_name(module.operation).items():
        if not name.startswith(("llvm.", "builtin.", "func.")):
            return Note(f"no lowering to LLVM for this '{name}'", place_of(ops[0].location))
    return None
