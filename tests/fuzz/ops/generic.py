"""`linalg.generic` with all kinds of indexing maps and bodies."""

from dataclasses import dataclass

import numpy as np

from ..rules import update
from ..scalars import binary, extract, mixed, remainder, scalar, to_i32
from ..tensors import destination, tensor_of
from ..values import (
    I32,
    Index,
    Tensor,
    declared,
    has_elements,
    high,
    is_nonempty,
    known,
    listed,
    low,
    typed_list,
    types_of,
)


@dataclass(frozen=True)
class Term:
    """One result of an indexing map: `d<loop> * scale + shift`."""

    loop: int
    scale: int = 1
    shift: int = 0

    def __str__(self):
        if self.scale == 0:
            return str(self.shift)
        return (
            f"d{self.loop}"
            + f" * {self.scale}" * (self.scale != 1)
            + f" + {self.shift}" * (self.shift != 0)
        )


def _identity(rank):
    return [Term(loop) for loop in range(rank)]


def _map_onto(b, shape, loops):
    """Terms that read a tensor of this shape in the loops: permuted, broadcast or reversed."""
    terms = []
    for axis, dim in enumerate(map(known, shape)):
        matches = [loop for loop, size in enumerate(loops) if known(size) == dim]
        unused = [loop for loop in matches if all(term.loop != loop for term in terms)]
        loop = axis if axis in unused and not b.chance(0.3) else b.pick(unused or matches)
        is_reversed = isinstance(dim, int) and dim > 1 and b.chance(0.08)
        terms.append(Term(loop, -1, dim - 1) if is_reversed else Term(loop))
    return terms


def _any_input(b, loops, dest):
    sizes = set(map(known, loops))

    def is_readable(tensor):
        return all(known(dim) in sizes for dim in tensor.shape)

    if dest.defined and is_readable(dest) and b.chance(0.2):
        tensor = dest
    elif (candidates := b.tensors(is_readable)) and b.chance(0.6):
        tensor = b.take(candidates)
    else:
        tensor = tensor_of(b, loops)
    return tensor, _map_onto(b, tensor.shape, loops)


def _extra_operand(b, loops, dest):
    """A number from outside the operands: a scalar, a loop index, or a captured tensor's element."""
    if not loops or b.chance(0.3):
        return scalar(b)
    loop = b.below(len(loops))
    position = b.op(
        f"linalg.index {loop} : index", Index(0, high(loops[loop])), lambda f: f["grid"][loop]
    )
    candidates = b.tensors(is_nonempty) + [dest] * (dest.defined and is_nonempty(dest))
    if not candidates or b.chance(0.4):
        return to_i32(b, position)
    captured = b.take(candidates[::-1])
    indices = [
        remainder(b, position, b.constant(low(dim)))
        if b.chance(0.5)
        else b.constant(b.below(low(dim)))
        for dim in captured.shape
    ]
    return extract(b, captured, indices)


def _generic(b, loops, inputs, outputs, reduced=()):
    """Inputs and outputs are (tensor, terms). An output's terms never hit an element twice, except
    along the `reduced` loops, where the body adds to it."""
    ins, outs = [tensor for tensor, _ in inputs], [tensor for tensor, _ in outputs]
    with b.region([I32] * (len(ins) + len(outs))) as body:
        b.write(f"^bb0({declared(body.arguments)}):")
        elements, olds = body.arguments[: len(ins)], body.arguments[len(ins) :]
        results = []
        for out, old in zip(outs, olds, strict=True):
            numbers = b.shuffled(elements) + [old] * (out.defined and not reduced and b.chance(0.5))
            if not numbers or b.chance(0.4):
                numbers.append(_extra_operand(b, loops, out))
            number = mixed(b, numbers)
            results.append(binary(b, "addi", old, number) if reduced else number)
        b.terminate("linalg.yield", results)

    def evaluate(f):
        grid = f["grid"] = np.indices(f.shape(loops))

        def at(terms):
            return tuple(grid[term.loop] * term.scale + term.shift for term in terms)

        olds = [0 if reduced else f[out][at(terms)] for out, terms in outputs]
        news = body(f, *(f[tensor][at(terms)] for tensor, terms in inputs), *olds)
        arrays = [f[out].copy() for out in outs]
        for array, new, (_, terms) in zip(arrays, news, outputs, strict=True):
            if not reduced:
                array[at(terms)] = new
            elif terms:
                np.add.at(array, at(terms), new)
            else:
                np.add(array, np.broadcast_to(new, grid.shape[1:]).sum(dtype=np.int32), out=array)
        return arrays

    dims = listed(_identity(len(loops)))
    maps = listed(f"affine_map<({dims}) -> ({listed(terms)})>" for _, terms in inputs + outputs)
    iterators = listed('"reduction"' if i in reduced else '"parallel"' for i in range(len(loops)))
    operands = f"ins({typed_list(ins)}) " * bool(ins) + f"outs({typed_list(outs)})"
    text = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}\n    {operands} {body} -> ({types_of(outs)})"
    first, *others = b.ops(text, [Tensor(out.shape) for out in outs], evaluate)
    b.publish(*others)
    return first


@update("generic", weight=9, overwrites=True)
def elementwise(b, dest):
    order = b.shuffled(range(dest.rank)) if b.chance(0.15) else list(range(dest.rank))
    loops = tuple(dest.shape[order.index(loop)] for loop in range(dest.rank))
    inputs = [_any_input(b, loops, dest) for _ in range(b.pick((1, 2, 1, 2, 0, 3)))]
    outputs = [(dest, [Term(loop) for loop in order])]
    if b.chance(0.2):
        twice = loops == dest.shape and b.chance(0.3)
        outputs.append((dest if twice else destination(b, loops), _identity(dest.rank)))
    return _generic(b, loops, inputs, outputs)


@update("generic")
def reduction(b, dest):
    if dest.rank > 2:
        return None
    sizes = [dim for tensor in b.tensors() for dim in tensor.shape if high(dim) <= 8]
    loops = (*dest.shape, b.pick(sizes or [2]))
    inputs = [(tensor_of(b, loops[-1:]), [Term(dest.rank)]), _any_input(b, loops, dest)]
    return _generic(b, loops, inputs, [(dest, _identity(dest.rank))], reduced=[dest.rank])


@update("generic")
def partial_write(b, dest):
    """Writes a diagonal, a row or every second element; the rest keeps the init."""
    if not has_elements(dest):
        return None
    first, *rest = dest.shape
    if rest and known(first) == known(rest[0]) and b.chance(0.6):
        loops, term = tuple(rest), Term(0)
    elif rest:
        loops, term = tuple(rest), Term(0, 0, b.below(low(first)))
    elif low(first) > 1:
        term = b.pick((Term(0, 1, 1), Term(0, 2)))
        loops = ((low(first) - 1 - term.shift) // term.scale + 1,)
    else:
        return None
    inputs = [(tensor_of(b, loops), _identity(len(loops)))]
    return _generic(b, loops, inputs, [(dest, [term, *_identity(len(rest))])])
