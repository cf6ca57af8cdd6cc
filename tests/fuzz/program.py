"""The program tree. A block holds its MLIR text and, beside it, the NumPy steps that evaluate it.

No step changes a tensor's array, so tensors have value semantics by construction. Memrefs are in
`memory`.
"""

from dataclasses import dataclass, field

import numpy as np

from .values import I32, Index, Tensor, high, listed, low


class Frame(dict):
    """The values of one function call. Constants and plain ints evaluate to themselves."""

    def __init__(self, globals, garbage, mentioned):
        self.globals = globals
        self.garbage = garbage
        # The arguments of @main, by number, that the ops so far may have written.
        self.mentioned = mentioned

    def __missing__(self, key):
        if isinstance(key, int):
            return key
        if key.constant is None:
            raise KeyError(key.name)
        return key.constant

    def all(self, values):
        return tuple(self[value] for value in values)

    def shape(self, dims):
        return tuple(self._size(dim) for dim in dims)

    def _size(self, dim):
        if low(dim) == high(dim):
            return low(dim)
        return int(self[dim.origin]) if dim.axis is None else self[dim.origin].shape[dim.axis]

    def bind(self, values, contents):
        for value, content in zip(values, contents, strict=True):
            type = value.type
            if type == I32 or (isinstance(type, Tensor) and type.element == I32):
                content = np.asarray(content).astype(np.int32, copy=False)
            self[value] = content
            if isinstance(type, Tensor):
                assert np.shape(content) == self.shape(type.shape), value.typed
            elif isinstance(type, Index) and not isinstance(content, np.ndarray):
                assert type.low <= content <= type.high, value.typed


def unused(frame):
    """The evaluator of an op whose result no other evaluator reads."""


class EarlyExit(Exception):
    """A terminator in the middle of a multi-block region was reached."""

    def __init__(self, block, results):
        self.block = block
        self.results = results


class FailedAssertion(Exception):
    """The run ends in the `cf.assert` with this message."""


@dataclass(eq=False)
class Block:
    """Straight-line code. Its lines may hold `^labels`, if the steps do the branching."""

    arguments: list
    lines: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    results: list = field(default_factory=list)

    def __call__(self, frame, *arguments):
        frame.bind(self.arguments, arguments)
        try:
            for values, evaluate in self.steps:
                frame.bind(values, evaluate(frame))
        except EarlyExit as exit:
            if exit.block is not self:
                raise
            return exit.results
        return frame.all(self.results)

    def __str__(self):
        lines = (s if s[0] == "^" else "  " + s.replace("\n", "\n  ") for s in self.lines)
        return "{\n" + "\n".join(lines) + "\n}"


@dataclass(eq=False)
class Function:
    name: str
    parameter_types: list
    result_types: list
    public: bool = False
    body: Block | None = None
    constants: dict = field(default_factory=dict)
    writable: set = field(default_factory=set)
    # It may store to a global or fail an assertion, so no parallel region may call it.
    has_effects: bool = False
    depth: int = 0

    @property
    def type(self):
        return f"({listed(self.parameter_types)}) -> ({listed(self.result_types)})"

    def __call__(self, caller, *arguments):
        return self.body(Frame(caller.globals, caller.garbage, caller.mentioned), *arguments)

    def __str__(self):
        parameters = listed(
            f"{value}: {value.type}" + " {bufferization.writable = true}" * (i in self.writable)
            for i, value in enumerate(self.body.arguments)
        )
        constants = [
            f"{value} = arith.constant {value.constant} : {value.type}"
            for value in self.constants.values()
        ]
        body = Block([], constants + self.body.lines)
        visibility = "" if self.public else "private "
        return f"func.func {visibility}@{self.name}({parameters}) -> ({listed(self.result_types)}) {body}"


@dataclass(eq=False)
class Global:
    name: str
    type: Tensor
    initial: np.ndarray
    mutable: bool

    def start(self):
        return self.initial

    def __str__(self):
        mutable = "mutable " * self.mutable
        return f"ml_program.global private {mutable}@{self.name}({dense(self.initial)} : {self.type}) : {self.type}"


def dense(array):
    return f"dense<{array.tolist() if array.size else ''}>"
