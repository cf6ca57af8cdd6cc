"""An example of each op of torch-mlir and IREE, in generic form, with what NumPy says it gives."""

from typing import NamedTuple

import numpy as np

TM, IREE = "tm_tensor", "iree_linalg_ext"
ELEMENTS = {"float32": "f32", "int32": "i32", "bool": "i1"}


def type_of(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{ELEMENTS[array.dtype.name]}>"


class Example(NamedTuple):
    op: str
    properties: str
    ins: list
    outs: list
    body: str  # YIELD stands for the dialect's terminator
    results: list
    updates: int  # how many outputs' old elements matter
    scalar: str = ""  # the type of the operand `%s`, which has the value 1 and comes first

    @property
    def arguments(self):
        return [*self.ins, *self.outs]

    def function(self, name="main", *, keeps=False, operands=None, strided=False):
        """Returns the op's results, and then its outputs' old values if it `keeps` them."""
        types = [type_of(array) for array in self.arguments]
        names = [f"%a{n}" for n in range(len(types))]
        outs, first = types[len(self.ins) :], len(self.ins)
        lines, given = [], [names[n] for n in operands or range(len(names))]
        for n, array in enumerate(self.arguments if strided else ()):
            wide = type_of(np.empty([2 * size for size in array.shape], array.dtype))
            window = f"{[1] * array.ndim} {list(array.shape)} {[2] * array.ndim}"
            lines.append(f"""%e{n} = tensor.empty() : {wide}
              %w{n} = tensor.insert_slice %a{n} into %e{n}{window} : {types[n]} into {wide}
              %v{n} = tensor.extract_slice %w{n}{window} : {wide} to {types[n]}""")
            given[n] = f"%v{n}"
        taken = [self.scalar, *types] if self.scalar else types
        if self.scalar:
            lines.append(f"%s = arith.constant 1 : {self.scalar}")
            given.insert(0, "%s")
        body = self.body.replace("YIELD", f'"{self.op.partition(".")[0]}.yield"')
        returned = [f"%r#{n}" for n in range(len(outs))] + names[first:] * keeps
        signature = ", ".join(f"{name}: {type_}" for name, type_ in zip(names, types, strict=True))
        result_types = ", ".join(outs * (1 + keeps))
        return f"""func.func @{name}({signature}) -> ({result_types}) {{ {" ".join(lines)}
          %r:{len(outs)} = "{self.op}"({", ".join(given)}) {self.properties} {body and f"({{{body}}})"}
            : ({", ".join(taken)}) -> ({", ".join(outs)})
          return {", ".join(returned)} : {result_types}
        }}"""


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int32)


def properties(*entries, segments=()):
    sizes = [f"operandSegmentSizes = array<i32: {', '.join(map(str, segments))}>"] * bool(segments)
    return f"<{{{', '.join(sorted([*entries, *sizes]))}}}>"


def attention(q, k, v):
    weights = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]))
    return weights / weights.sum(-1, keepdims=True) @ v


ADD = "^bb0(%x: f32, %y: f32): %z = arith.addf %x, %y : f32 YIELD(%z) : (f32) -> ()"
LESS = "^bb0(%x: f32, %y: f32): %z = arith.cmpf olt, %x, %y : f32 YIELD(%z) : (i1) -> ()"
PAIRS_LESS = LESS.replace("%y: f32", "%y: f32, %i: i32, %j: i32")
NEXT = "^bb0(%i: index): %one = arith.constant 1 : index %j = arith.addi %i, %one : index "
STORE_NEXT = NEXT + "%n = arith.constant 4 : index %on = arith.cmpi ult, %j, %n : index "
STORE_NEXT += "YIELD(%j, %on) : (index, i1) -> ()"
LOAD_NEXT = NEXT + "%pad = arith.constant 0.0 : f32 YIELD(%j, %pad) : (index, f32) -> ()"

X, OLD, SEVEN = floats(3, 1, 4, 2), floats(10, 20, 30, 40), np.array(7, np.float32)
AT, ORDER = ints([2], [0], [2], [1]), ints(0, 1, 2, 3)
AXIS, MAP, REPEATS = (
    "dimension = 0 : i64",
    "dimension_map = array<i64: 0>",
    "unique_indices = false",
)
Q, K, V, O = np.random.default_rng(0).normal(size=(4, 2, 3, 3)).astype(np.float32)  # noqa: E741


def common_to(dialect):
    """The ops that both dialects have. Only torch-mlir's count their inputs and outputs."""

    def example(name, entries, ins, outs, *rest):
        segments = (len(ins), len(outs)) if dialect == TM else ()
        return Example(
            f"{dialect}.{name}", properties(*entries, segments=segments), ins, outs, *rest
        )

    def scan(is_inclusive, x, old, *results):
        entries = [AXIS, f"inclusive = {str(is_inclusive).lower()}"]
        return example("scan", entries, [x], [old, SEVEN], ADD, list(results), 1)

    best, at = [floats(1.5, 9), ints(7, 8)], [floats(1, 1.5), ints(1, 7)]
    return {
        "scatter": example("scatter", [MAP, REPEATS], [X, AT], [OLD], ADD, [floats(11, 22, 37, 40)], 1),
        "inclusive_scan": scan(True, X, OLD, floats(3, 4, 8, 10), 10),
        "exclusive_scan": scan(False, X, OLD, floats(7, 10, 11, 15), 15),
        "short_scan": scan(True, X[:1], OLD[:1], X[:1], SEVEN),
        "topk": example("topk", [AXIS], [X], best, LESS, at, 2),
    }  # fmt: skip


SORTED = [floats(1, 2, 3, 4), ints(1, 3, 0, 2)]
EXAMPLES = {
    TM: {
        **common_to(TM),
        "sort": Example(f"{TM}.sort", properties(AXIS, segments=(0, 2)), [], [X, ORDER], PAIRS_LESS, SORTED, 2),
        "attention": Example(f"{TM}.attention", properties(segments=(3, 1)), [Q, K, V], [O], "", [attention(Q, K, V)], 0),
    },
    IREE: {
        **common_to(IREE),
        "sort": Example(f"{IREE}.sort", properties(AXIS, segments=(2, 2)), [X, ORDER], [OLD, -ORDER], PAIRS_LESS, SORTED, 0),
        "gather": Example(f"{IREE}.gather", properties(MAP), [X, AT], [OLD], "", [floats(4, 3, 4, 1)], 0),
        "masked_gather": Example(f"{IREE}.gather", properties(MAP), [X, AT, X > 2], [OLD], "", [floats(4, 20, 4, 40)], 1),
        "map_store": Example(f"{IREE}.map_store", "", [X], [OLD], STORE_NEXT, [floats(10, 3, 1, 4)], 1),
        "map_load": Example(f"{IREE}.map_load", "", [X], [OLD], LOAD_NEXT, [floats(1, 4, 2, 0)], 0),
        "arg_compare": Example(f"{IREE}.arg_compare", properties(AXIS, segments=(1, 0, 1, 1, 0)), [X], [np.array(-7, np.float32), np.array(9, np.int32)], LESS, [-7, 9], 2),
        "fft": Example(f"{IREE}.fft", properties(segments=(1, 0, 0, 1, 1)), [], [X, OLD], "", [floats(4, 2, 6, 2), floats(30, -10, 70, -10)], 2, "index"),
    },
}  # fmt: skip
