"""Writes small networks and training steps on linalg, as an exporter would, and evaluates them."""

from typing import NamedTuple

import numpy as np
from mlir import ir

from insitu.api.steps import make_plan
from insitu.explain.stats import measure
from insitu.support.options import Options
from tests.support import CONTEXT, Compiled, parse

SCALAR_OPS = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.minimumf": np.minimum,
    "math.sqrt": np.sqrt,
    "math.tanh": np.tanh,
}


class Tensor(NamedTuple):
    name: str
    data: np.ndarray

    @property
    def shape(self):
        return self.data.shape

    @property
    def type(self):
        return type_of(self.shape)


def type_of(shape):
    return f"tensor<{''.join(f'{size}x' for size in shape)}f32>"


def _map(rank, dims):
    names = [f"d{dim}" for dim in range(rank)]
    return f"affine_map<({', '.join(names)}) -> ({', '.join(names[dim] for dim in dims)})>"


class Net:
    """Each method adds ops to @main. Each result has a `tensor.empty` for its destination."""

    def __init__(self):
        self.lines, self.arguments, self.results = [], [], []
        self._random = np.random.default_rng(0)

    def _add(self, text, data):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return Tensor(f"%v{len(self.lines) - 1}", np.asarray(data, np.float32))

    def argument(self, *shape):
        data = self._random.uniform(0.01, 0.1, shape).astype(np.float32)
        self.arguments.append(Tensor(f"%a{len(self.arguments)}", data))
        return self.arguments[-1]

    def _scalar(self, number):
        return self._add(f"arith.constant {number:e} : f32", number).name

    def empty(self, shape):
        return self._add(f"tensor.empty() : {type_of(shape)}", np.zeros(shape))

    def filled(self, shape, number=0.0):
        scalar, out = self._scalar(number), self.empty(shape)
        text = f"linalg.fill ins({scalar} : f32) outs({out.name} : {out.type}) -> {out.type}"
        return self._add(text, np.full(shape, number))

    def _generic(self, inputs, out, dims, body, data):
        rank = len(inputs[0].shape)
        maps = [_map(rank, range(len(each.shape))) for each in inputs] + [_map(rank, dims)]
        kinds = ", ".join('"parallel"' if dim in dims else '"reduction"' for dim in range(rank))
        scalars = "".join(f"%x{number}: f32, " for number in range(len(inputs)))
        text = (
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}], iterator_types = [{kinds}]}}"
            f" ins({', '.join(x.name for x in inputs)} : {', '.join(x.type for x in inputs)})"
            f" outs({out.name} : {out.type}) {{ ^bb0({scalars}%out: f32):"
            f" %y = {body} : f32  linalg.yield %y : f32 }} -> {out.type}"
        )
        return self._add(text, data)

    def each(self, op, first, *others):
        """An elementwise op. The second operand may be a number, or a tensor of rank 0."""
        inputs = [first, *(x for x in others if isinstance(x, Tensor))]
        names = ["%x0", *("%x1" if isinstance(x, Tensor) else self._scalar(x) for x in others)]
        data = SCALAR_OPS[op](first.data, *(x.data if isinstance(x, Tensor) else x for x in others))
        out, dims = self.empty(first.shape), range(len(first.shape))
        return self._generic(inputs, out, dims, f"{op} {', '.join(names)}", data)

    def add(self, x, y):
        return self.each("arith.addf", x, y)

    def sub(self, x, y):
        return self.each("arith.subf", x, y)

    def mul(self, x, y):
        return self.each("arith.mulf", x, y)

    def tanh(self, x):
        return self.each("math.tanh", x)

    def sum(self, x, kept=()):
        out = self.filled([x.shape[dim] for dim in kept])
        data = x.data.sum(tuple(dim for dim in range(len(x.shape)) if dim not in kept))
        return self._generic([x], out, kept, "arith.addf %x0, %out", data)

    def matmul(self, x, y):
        out = self.filled((x.shape[0], y.shape[1]))
        text = f"linalg.matmul ins({x.name}, {y.name} : {x.type}, {y.type})"
        return self._add(f"{text} outs({out.name} : {out.type}) -> {out.type}", x.data @ y.data)

    def transpose(self, x):
        out = self.empty(x.shape[::-1])
        text = f"linalg.transpose ins({x.name} : {x.type}) outs({out.name} : {out.type})"
        return self._add(f"{text} permutation = [1, 0]", x.data.T)

    def flatten(self, x):
        text = f"tensor.collapse_shape {x.name} [[0, 1]] : {x.type} into {type_of([x.data.size])}"
        return self._add(text, x.data.ravel())

    def slice(self, x, row, column, rows, columns):
        window = f"[{row}, {column}] [{rows}, {columns}] [1, 1]"
        text = f"tensor.extract_slice {x.name}{window} : {x.type} to {type_of((rows, columns))}"
        return self._add(text, x.data[row : row + rows, column : column + columns])

    def concat(self, parts):
        data = np.concatenate([part.data for part in parts])
        names, types = ", ".join(x.name for x in parts), ", ".join(x.type for x in parts)
        return self._add(f"tensor.concat dim(0) {names} : ({types}) -> {type_of(data.shape)}", data)

    def inserted(self, parts):
        """A concat, spelled as a chain of `tensor.insert_slice`."""
        data = np.concatenate([part.data for part in parts])
        whole, row = self.empty(data.shape), 0
        for part in parts:
            window = f"{whole.name}[{row}, 0] {list(part.shape)} [1, 1]"
            text = f"tensor.insert_slice {part.name} into {window} : {part.type} into {whole.type}"
            whole, row = self._add(text, data), row + part.shape[0]
        return whole

    def pad(self, x, rows):
        data, zero = np.pad(x.data, ((rows, rows), (0, 0))), self._scalar(0.0)
        body = f"{{ ^bb0(%i: index, %j: index): tensor.yield {zero} : f32 }}"
        text = f"tensor.pad {x.name} low[{rows}, 0] high[{rows}, 0] {body}"
        return self._add(f"{text} : {x.type} to {type_of(data.shape)}", data)

    def returning(self, *results):
        self.results = results
        return self

    @property
    def text(self):
        parameters = ", ".join(f"{x.name}: {x.type}" for x in self.arguments)
        names, types = (
            ", ".join(getattr(x, key) for x in self.results) for key in ("name", "type")
        )
        body = "\n  ".join([*self.lines, f"return {names} : {types}"])
        return f"func.func @main({parameters}) -> ({types}) {{\n  {body}\n}}\n"

    def check_values(self, **options):
        found = Compiled(self.text, **options)(*(x.data.copy() for x in self.arguments))
        for result, expected in zip(
            found if self.results[1:] else [found], self.results, strict=True
        ):
            np.testing.assert_allclose(result, expected.data, rtol=1e-3, atol=1e-6)


class Outcome(NamedTuple):
    homes: list  # for each result of @main, the number of the argument that it is, or None
    peak: int
    copies: int


def outcome(text, **options):
    module = parse(text)
    with CONTEXT, ir.Location.unknown():
        plan = make_plan(module.operation, Options(**{"verify": True, **options}))
        total = measure(plan).total
    homes = [result.equivalent for result in plan.summary("main").results.values()]
    return Outcome(homes, total.known_peak, len(total.copies))
