"""Where on the stack a function may keep buffers, and how many bytes.

A *frame* is a region that one thread runs from start to end: a function's body, or one iteration of
a parallel loop. Its slots are made once on entry, so no sequential loop in it grows the stack.

Invariant: along any chain of calls, the frames that are open at once take no more than the limit.
Inner frames and callees are served first, since they run most often. No frame stays open while
its own function is called again.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from insitu.program.models import traits_of
from insitu.program.nodes import Block, Flow, Function, Op, Program
from insitu.program.types import Mark
from insitu.support.bindings import IrOperation, can_load
from insitu.support.options import Options

# By name, or by the numbers that NVIDIA's and AMD's targets both give them.
_GPU_SPACES = re.compile(r"#gpu\.address_space<(private|workgroup)>|[35]( : i\d+)?")


def is_gpu_space(space: Mark | None) -> bool:
    return space is not None and _GPU_SPACES.fullmatch(str(space.ir)) is not None


class CallChains:
    """What a function's callers mean for its stack, and its callees once they are planned."""

    def __init__(self, program: Program) -> None:
        self._root = program.root
        self.repeated: set[Function] = set()  # called from a loop, if only through others
        self.reentered: set[Function] = set()  # may run at any depth of a recursion
        self.concurrent: set[Function] = set()  # likewise from a region that threads may share
        self.stack_bytes: dict[Function, int] = {}  # of one call, with its callees'
        for function in (each for group in reversed(program.groups) for each in group):
            if function.recursive or function.address_taken:
                self.reentered.add(function)
            for call in function.calls:
                if callee := function.callee(call):
                    if call.block.loop or function in self.repeated:
                        self.repeated.add(callee)
                    loop = call.block.loop
                    if (loop and loop.parallel_from) or function in self.concurrent:
                        self.concurrent.add(callee)
                    if function in self.reentered:
                        self.reentered.add(callee)

    @cached_property
    def can_pop(self) -> bool:
        """That takes ops of the llvm dialect, which some builds of MLIR lack."""
        return can_load(self._root, "llvm")


@dataclass(slots=True, eq=False)
class Frame:
    entry: Block
    outer: "Frame | None"
    has_stack: bool  # its op, and each around it, is known to run it on a thread's own stack
    on_gpu: bool = False
    in_kernel: bool = False  # and not only in a loop that is marked to become one
    runs_once: bool = False  # in each thread of a GPU
    below: int = 0  # the most bytes that a frame or a call in it takes
    taken: int = 0  # by its own slots
    has_calls: bool = False
    has_unknown_calls: bool = False


class Frames:
    """Those of one function. Each is made when it is first asked for."""

    def __init__(self, function: Function, chains: CallChains, options: Options) -> None:
        self._function, self._chains, self._limit = function, chains, options.stack_limit
        self._frames: dict[Block, Frame] = {}

    @cached_property
    def _outermost(self) -> Frame:
        function = self._function
        on_gpu = _is_on_gpu(function.ir) or _is_on_gpu(function.module)
        has_stack = traits_of(function.ir.name).has_stack
        return Frame(function.blocks[0], None, has_stack, on_gpu, on_gpu, not function.is_called)

    def is_hot(self, block: Block) -> bool:
        """Whether the block may run many times for one call from outside the module."""
        return bool(block.loop) or self._function in self._chains.repeated or self._outermost.on_gpu

    def of(self, block: Block) -> Frame:
        if block not in self._frames:
            op = block.parent
            if op is None:
                self._frames[block] = self._outermost
            elif op.flow is not Flow.BODY:
                self._frames[block] = self.of(op.block)
            else:
                is_entry = block is block.region[0]
                self._frames[block] = (
                    self._body(op, block) if is_entry else self.of(block.region[0])
                )
        return self._frames[block]

    def _body(self, op: Op, entry: Block) -> Frame:
        outer, traits, on_gpu = self.of(op.block), traits_of(op.name), _is_on_gpu(op.ir)
        launches = on_gpu and not traits.parallel and not outer.in_kernel
        follows_once = not outer.on_gpu or (outer.runs_once and op.block.loop is outer.entry.loop)
        frame = Frame(entry, outer, outer.has_stack and traits.has_stack)
        frame.on_gpu, frame.in_kernel = outer.on_gpu or on_gpu, outer.in_kernel or launches
        frame.runs_once = on_gpu and follows_once
        return frame

    def inner_first(self) -> list[Frame]:
        """All that have been asked for. Each must be closed before the next is given `room`."""
        function = self._function
        for op in function.ops:
            if traits_of(op.name).call_like:
                # A call that stays on tensors has no callee on record.
                frame, callee = self.of(op.block), function.callee(op)
                frame.has_calls = True
                frame.has_unknown_calls |= callee is None
                frame.below = max(frame.below, self._bytes_of(callee))
        return sorted(dict.fromkeys(self._frames.values()), key=lambda frame: -frame.entry.start)

    def _bytes_of(self, callee: Function | None) -> int:
        return self._chains.stack_bytes.get(callee, 0) if callee else 0

    def room(self, frame: Frame) -> int | None:
        """The bytes that the frame may take. None if it may hold nothing at all."""
        # An inliner would move a function's own frame into its recursive caller.
        stays_open = frame.has_calls or frame.outer is None
        if frame.has_unknown_calls or (stays_open and self._function in self._chains.reentered):
            return None
        if not frame.has_stack or (self.must_pop(frame, False) and not self._chains.can_pop):
            return None
        return self._limit - frame.below

    def must_pop(self, frame: Frame, is_gpu_memory: bool) -> bool:
        """Whether the frame may end up in a loop, once it is lowered or inlined.

        LLVM keeps each alloca until its function returns. `memref.alloca_scope` is no help: no
        loop in it can be lowered to `cf`, and canonicalization takes it away.
        """
        if frame.outer is None:
            return self._function.is_called and not (frame.on_gpu or self._returns_unranked())
        return not (frame.runs_once and (frame.in_kernel or is_gpu_memory))

    def _returns_unranked(self) -> bool:
        """The descriptor of such a memref lies on the stack, and is needed up to the return."""
        return any("<*x" in str(type_) for type_ in self._function.type.results)

    def close(self, frame: Frame) -> None:
        if (outer := frame.outer) is not None:
            outer.below = max(outer.below, frame.below + frame.taken)
            outer.has_calls |= frame.has_calls
            outer.has_unknown_calls |= frame.has_unknown_calls

    def finish(self) -> None:
        """Tells the callers how much stack the function takes."""
        function = self._function
        most = max((self._bytes_of(function.callee(call)) for call in function.calls), default=0)
        if self._frames:
            most = max(most, self._outermost.below + self._outermost.taken)
        self._chains.stack_bytes[function] = most


def _is_on_gpu(op: IrOperation | None) -> bool:
    test = None if op is None else traits_of(op.name).on_gpu
    return test is not None and test(op)
