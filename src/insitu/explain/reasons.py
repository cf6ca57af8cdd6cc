"""Puts into words why an operand is out of place, and what would let it stay."""

from insitu.explain.listing import Listing, op_name
from insitu.explain.story import Pointer, Story
from insitu.plan.result import FunctionPlan
from insitu.program.nodes import Cause, Operand, Origin, Reason, Value
from insitu.program.types import BufferType
from insitu.program.views import Memref
from insitu.support.options import Options

DONATE = "or pass --donate"
READ_FIRST = "before the write, or read the updated tensor instead"
STORE_NEXT = "store to the global next, in the same block, before any load of it or assertion"


Told = tuple[str, str, *tuple[Pointer, ...]]  # the message, the remedy, and where to look


class Reasons:
    """Words the reasons of the operands of one function."""

    def __init__(self, plan: FunctionPlan, options: Options, listing: Listing) -> None:
        self._plan, self._function, self._donate = plan, plan.function, options.donate
        self._name = listing.name_of

    def story(self, operand: Operand, reason: Reason | None) -> Story:
        reason = reason or Reason(Cause.REQUESTED)
        tell = getattr(self, f"_{reason.cause.name.lower()}")  # Each cause has a method below.
        message, remedy, *pointers = tell(operand, reason)
        return Story(reason.cause.value, message, remedy, pointers, remedy.endswith(READ_FIRST))

    def is_kept_by_caller(self, value: Value) -> bool:
        """Whether it is an argument that is not donated."""
        is_argument = value.origin is Origin.ARGUMENT
        return is_argument and not self._function.is_writable(value.index, donate=self._donate)

    def donation(self, argument: Value) -> str:
        """How to give a read-only argument to its function."""
        name, parameter = self._name(argument), self._function.parameters.get(argument.index)
        if parameter is not None and "writable" in parameter.attributes:
            return f"donate {name}: change its bufferization.writable to true"
        return f"donate {name}: mark it {{bufferization.writable = true}}, {DONATE}"

    def _conflict(self, operand: Operand, reason: Reason) -> Told:
        value, write, read = reason.value, reason.write, reason.read
        assert value is not None and write is not None and read is not None
        name, writer = self._name(value), op_name(write.op)
        pointers = [Pointer("definition", f"{name} is defined here", value.place)]
        pointers.append(Pointer("write", "the write is here", write.op.place))
        where = "the old contents are read here"
        remedy = f"read {name} {READ_FIRST}"
        if read.op is write.op:
            where = "the same op still needs the old contents, as another operand"
            remedy = f"give {writer} a destination of its own, such as a tensor.empty"
            if read.inserted_at is not None:
                remedy = "take the source from a window that the destination does not overlap"
        elif read.op.point < write.op.point:
            where += ", on the next trip"
        elif read.op.edges:
            where = f"the old contents are passed on here, by {read.op.name}"
            remedy = "pass on the updated tensor instead, if the old contents are not needed"
        loop = write.op.block.loop
        if loop is not None and loop.start > value.point and operand.op.block.loop is not None:
            if read is write:
                where = "the next trip starts from the old contents again"
            if loop.start <= read.op.point <= loop.end:
                remedy = f"carry {name} through the loop, if a trip may see the last one's update"
        pointers.append(Pointer("read", where, read.op.place))
        return f"{writer} would overwrite {name}", remedy, *pointers

    def _read_only(self, operand: Operand, reason: Reason) -> Told:
        value, write = reason.value, reason.write
        assert value is not None and write is not None
        name = self._name(value)
        if value.origin is Origin.ARGUMENT:
            what, remedy = "an argument that its caller keeps", self.donation(value)
        elif self._plan.is_constant(value):
            what = "a constant"
            remedy = "start from a fill or a tensor.empty, or pass the data as a donated argument"
        elif isinstance(value.view, Memref) and value.view.ir is None:
            what, remedy = "a global's memory", STORE_NEXT
        elif value.source is not None and value.source.on_memref:
            what = "in a memref that may not be written"
            remedy = "mark its bufferization.to_tensor as writable"
        elif value.origin is Origin.RETURNED:
            what = "possibly a constant"
            remedy = "let the callee return a tensor that it has computed, on every path"
        else:
            what = "from an op that stays on tensors"
            remedy = "declare a model for that op (docs/custom-ops.md)"
        return (
            f"{op_name(write.op)} would overwrite {name}, which is {what}",
            remedy,
            Pointer("buffer", f"{name} is read-only", value.place),
            Pointer("write", "the write is here", write.op.place),
        )

    def _global(self, operand: Operand, reason: Reason) -> Told:
        assert reason.write is not None
        return (
            f"{op_name(reason.write.op)} would overwrite a global that may still be looked at",
            STORE_NEXT,
            Pointer("write", "the write is here", reason.write.op.place),
        )

    def _shared(self, operand: Operand, reason: Reason) -> Told:
        assert reason.value is not None
        name = self._name(reason.value)
        origin = Pointer("definition", f"{name} is defined here", reason.value.place)
        if reason.write is None:
            message = f"{name} may be in two loop-carried values that swap and are written"
            return message, "start each of them from a tensor of its own", origin
        return (
            f"{op_name(reason.write.op)} would overwrite {name}, which parallel iterations share",
            "write to a slice of a shared_outs argument, or to a tensor made in the iteration",
            origin,
            Pointer("write", "the write is here", reason.write.op.place),
        )

    def _layout(self, operand: Operand, reason: Reason) -> Told:
        value, wanted = operand.value, self._plan.demands.get(operand)
        have, new = self._plan.types[value], self._plan.edits.allocs[operand].type
        name = self._name(value)
        origin = Pointer("buffer", f"{name} gets its layout here", value.place)
        if new.space != have.space:
            message = f"{op_name(operand.op)} needs {name} in another memory space"
            return message, f"allocate {name} in that memory space from the start", origin
        remedy = "slice whole rows, so that they are contiguous, or reshape before slicing"
        if wanted is not None:
            remedy = "pass a whole tensor, or let the receiver take this layout"
        if operand.op.model.traits.call_like and operand.op.detail:
            remedy = "make the callee private, or give its argument a bufferization.buffer_layout"
        layout = _layout_text(have)
        return f"{op_name(operand.op)} cannot take the layout of {name} ({layout})", remedy, origin

    def _ownership(self, operand: Operand, reason: Reason) -> Told:
        name = self._name(operand.value)
        if reason.value is None:
            return (
                f"the memref of {name} passes out of sight, so it needs a buffer of its own",
                "do not return, yield or free the memref, nor pass it to an op that has no model",
            )
        return (
            f"{op_name(operand.op)} must hand on a buffer of its own, but that of {name} "
            "may have another owner",
            "pass each tensor along the edge only once, and do not use it beyond the edge",
            Pointer("buffer", "the buffer comes from here", reason.value.place),
        )

    def _result(self, operand: Operand, reason: Reason) -> Told:
        holder = reason.value or operand.value
        name, held = self._name(operand.value), self._name(holder)
        subject = "it" if holder is operand.value else f"it lies in {held}, which"
        is_part = self._plan.regions[operand].whole.frame is not None
        if is_part or self._plan.types[operand.value].strides is not None:
            why = "it is only a window of one" if is_part else "its layout is strided"
            remedy = "return the whole tensor, or compute only the part that is returned"
        elif self.is_kept_by_caller(holder):
            why, remedy = f"{subject} is an argument that its caller keeps", self.donation(holder)
        elif self._plan.is_constant(holder) or holder.origin in (Origin.MEMREF, Origin.TENSOR):
            is_constant = self._plan.is_constant(holder)
            why = f"{subject} is a constant" if is_constant else "the function does not own it"
            remedy = "let the caller use that memory directly, without having it returned"
        else:
            why = "it may be an argument, a constant or another result"
            remedy = "return each buffer once, and the same one on every path"
        return (
            f"result {operand.index} ({name}) must be a buffer of its own, but {why}",
            remedy,
            Pointer("buffer", "the buffer comes from here", holder.place),
        )

    def _lifetime(self, operand: Operand, reason: Reason) -> Told:
        name = self._name(operand.targets[0] if operand.on_memref else operand.value)
        return (
            f"{name} lies in the input's own memory, which must stay as it is or may end",
            "compute it into a tensor.empty, or pass the memref on instead",
        )

    def _limit(self, operand: Operand, reason: Reason) -> Told:
        assert reason.value is not None and reason.write is not None
        name = self._name(reason.value)
        return (
            f"the search reached its limit `{reason.limit}` before it could show "
            f"that {op_name(reason.write.op)} leaves {name} intact",
            "use fewer or simpler views of one tensor, or split the function",
            Pointer("definition", f"{name} is defined here", reason.value.place),
            Pointer("write", "the write is here", reason.write.op.place),
        )

    def _requested(self, operand: Operand, reason: Reason) -> Told:
        if operand.on_memref and operand.reason:
            return (
                f"{operand.op.name} takes a snapshot, since anything may alias its memref",
                "mark it as restrict, if no other tensor is made from that memory",
            )
        name = self._name(operand.value)
        return f"{op_name(operand.op)} asks for a copy of {name}", f"use {name} itself"


def _layout_text(layout: BufferType) -> str:
    if layout.strides is None:
        return "contiguous"
    *strides, offset = ("?" if n is None else str(n) for n in (*layout.strides, layout.offset))
    return f"strides [{', '.join(strides)}], offset {offset}"
