"""Follows the input's own memrefs through a function: which may share memory, and who uses them."""

from typing import Any, NamedTuple

from insitu.bindings import IrAttribute, IrOperation, IrValue
from insitu.graph.nodes import Block
from insitu.partition import Partition

# Any other op may write each memref that it is given.
READERS = {
    "affine": ("load", "vector_load"),
    "bufferization": ("clone", "to_tensor"),
    "memref": (
        *("assume_alignment", "dim", "extract_strided_metadata", "load", "rank"),
        *("cast", "memory_space_cast", "reinterpret_cast", "subview", "transpose", "view"),
        *("collapse_shape", "expand_shape", "reshape"),
    ),
    "vector": ("gather", "load", "maskedload", "transfer_read"),
}
# After these, nothing tells how long a memref is in use.
LOSES_SIGHT = ("memref.dealloc", "bufferization.dealloc", "memref.extract_aligned_pointer_as_index")


class Site(NamedTuple):
    """An op of the input, whether or not the graph has it."""

    op: IrOperation
    tick: int
    block: Block


class Use(NamedTuple):
    site: Site
    position: int
    reaches: list[IrValue]  # the memrefs that may be views of the one that is used
    gives_handle: bool  # the op's result may be a pointer or a token that stands for it

    @property
    def may_write(self) -> bool:
        op = self.site.op
        if op.name.startswith("linalg.") and "operandSegmentSizes" in op.attributes:
            return bool(self.position >= op.attributes["operandSegmentSizes"][0])
        if op.name == "memref.copy":
            return self.position == 1
        dialect, _, name = op.name.partition(".")
        return name not in READERS.get(dialect, ()) and not _leaves_block(op)

    def loses_sight(self, depth: int) -> bool:
        """Whether the memref may outlive the block, at `depth`, that it is defined in."""
        op = self.site.op
        if (
            self.gives_handle
            or op.name in LOSES_SIGHT
            or (op.name == "memref.store" and self.position == 0)
        ):
            return True
        return _leaves_block(op) and self.site.block.depth <= depth


class MemrefFlow:
    def __init__(self, sites: list[Site], ir: Any) -> None:
        self.groups: Partition[IrValue] = Partition()
        self.uses: dict[IrValue, list[Use]] = {}
        self.ticks: list[int] = []  # of the ops that take a memref
        self.globals: dict[IrAttribute, IrValue] = {}  # one memref of each
        self._kinds = (ir.MemRefType, ir.UnrankedMemRefType)
        self._plain = (ir.ShapedType, ir.IntegerType, ir.IndexType, ir.FloatType, ir.ComplexType)
        for site in sites:
            self._add(site)

    def views_of(self, memref: IrValue) -> dict[IrValue, None]:
        """`memref`, and all that may come from it."""
        found = [memref]
        seen = {memref: None}
        for value in found:
            for view in (view for use in self.uses.get(value, ()) for view in use.reaches):
                if view not in seen:
                    seen[view] = None
                    found.append(view)
        return seen

    def _add(self, site: Site) -> None:
        op = site.op
        if op.name == "memref.get_global":
            self.groups.join(self.globals.setdefault(op.attributes["name"], op.result), op.result)
        memrefs = [pair for pair in enumerate(op.operands) if isinstance(pair[1].type, self._kinds)]
        if not memrefs:
            return
        self.ticks.append(site.tick)
        reaches = [value for value in _outputs(site) if isinstance(value.type, self._kinds)]
        gives_handle = any(not isinstance(result.type, self._plain) for result in op.results)
        for position, memref in memrefs:
            self.uses.setdefault(memref, []).append(Use(site, position, reaches, gives_handle))
        for value in (*reaches, *(memref for _, memref in memrefs)) if reaches else ():
            self.groups.join(reaches[0], value)


def _leaves_block(op: IrOperation) -> bool:
    return bool(op.name.endswith(("yield", "return", "condition")) or len(op.successors))


def _outputs(site: Site) -> list[IrValue]:
    """Every value that the op may pass one of its operands to."""
    op, parent = site.op, site.block.parent
    holders = [] if op.name == "bufferization.clone" else [op]
    if _leaves_block(op) and parent is not None:
        holders.append(parent.anchor)
    blocks = [block for holder in holders for region in holder.regions for block in region.blocks]
    outputs = [result for holder in holders for result in holder.results]
    return outputs + [slot for block in (*blocks, *op.successors) for slot in block.arguments]
