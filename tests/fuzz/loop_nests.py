"""Structured ops with any linear subscripts, and NumPy's run of their loops."""

from typing import NamedTuple

import numpy as np

from .values import Tensor, Value, listed, typed_list, types_of

# The subscripts of the input, the filter and the result. H stands for `stride * h + dilation * i`,
# and W likewise for w and j.
CONVOLUTIONS = {
    "conv_2d_nchw_fchw": ("ncHW", "fcij", "nfhw"),
    "conv_2d_nhwc_hwcf": ("nHWc", "ijcf", "nhwf"),
    "conv_2d_ngchw_gfchw": ("ngcHW", "gfcij", "ngfhw"),
    "depthwise_conv_2d_nchw_chw": ("ncHW", "cij", "nchw"),
    "pooling_nchw_max": ("ncHW", "ij", "nchw"),
    "pooling_nhwc_sum": ("nHWc", "ij", "nhwc"),
}


class Access(NamedTuple):
    """Each subscript is a factor for each of some loops, and a constant."""

    tensor: Value
    subscripts: list


def identity(rank):
    return [({loop: 1}, 0) for loop in range(rank)]


def _map(access, loops):
    sums = (
        " + ".join([*(f"d{loop} * {by}" for loop, by in factors.items()), str(constant)])
        for factors, constant in access.subscripts
    )
    return f"affine_map<({listed(f'd{loop}' for loop in range(loops))}) -> ({listed(sums)})>"


def _reduced(extents, outputs):
    kept = [{loop for factors, _ in each.subscripts for loop in factors} for each in outputs]
    return [loop for loop in range(len(extents)) if not all(loop in each for each in kept)]


def _run(f, extents, inputs, outputs, body):
    """Reduced loops run in order. `body(indices, elements, old)` gives each output's element."""
    reduced = _reduced(extents, outputs)
    grid = list(np.indices([1 if n in reduced else size for n, size in enumerate(extents)]))
    results = [np.array(f[each.tensor], np.int32) for each in outputs]

    def place(access):
        sums = (sum(grid[n] * by for n, by in s.items()) + c for s, c in access.subscripts)
        return tuple(index + 0 * grid[0] for index in sums)

    for point in np.ndindex(*(extents[loop] for loop in reduced)):
        for loop, index in zip(reduced, point, strict=True):
            grid[loop] = np.full_like(grid[loop], index)
        elements = [f[each.tensor][place(each)].astype(np.int64) for each in inputs]
        for each, result in zip(outputs, results, strict=True):
            new = body(grid, elements, result[place(each)].astype(np.int64))
            result[place(each)] = (
                new.astype(np.int32) if result.ndim else new.astype(np.int32).item()
            )
    return results


def generic(b, extents, inputs, outputs, is_update, uses_indices=False, captured=None):
    """Each element is a hash of what its body reads. That of `captured` is its first."""
    olds = [b.name("%old") for _ in outputs]
    terms = [b.name("%in") for _ in inputs]
    lines = [f"^bb0({listed(f'{name}: i32' for name in (*terms, *olds))}):"]

    def value(text):
        lines.append(f"{(name := b.name('%e'))} = {text}")
        return name

    def hashed(first, *rest):
        for term in rest:
            scaled = value(f"arith.muli {first}, {b.constant(31, 'i32')} : i32")
            first = value(f"arith.addi {scaled}, {term} : i32")
        return first

    for loop in range(len(extents) * uses_indices):
        terms.append(
            value(f"arith.index_cast {value(f'linalg.index {loop} : index')} : index to i32")
        )
    if captured:
        first = listed([b.constant(0)] * captured.rank)
        terms.append(value(f"tensor.extract {captured}[{first}] : {captured.type}"))
    mixed = hashed(*terms, terms[0])
    news = [hashed(old, mixed) if is_update else mixed for old in olds]
    lines.append(f"linalg.yield {listed(news)} : {listed(['i32'] * len(news))}")

    def evaluate(f):
        def body(indices, elements, old):
            terms = [*elements, *indices * uses_indices]
            terms += [f[captured].flat[0]] if captured else []
            total = 0 * indices[0]
            for term in (*terms, terms[0]):
                total = (total * 31 + term) % 2**32
            return old * 31 + total if is_update else total

        return _run(f, extents, inputs, outputs, body)

    reduced = _reduced(extents, outputs)
    kinds = ('"reduction"' if n in reduced else '"parallel"' for n in range(len(extents)))
    maps = listed(_map(each, len(extents)) for each in (*inputs, *outputs))
    ins, outs = ([each.tensor for each in side] for side in (inputs, outputs))
    region = "\n  ".join(["{", *lines]) + "\n}"
    text = (
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{listed(kinds)}]}} "
        f"ins({typed_list(ins)}) outs({typed_list(outs)}) {region} -> ({types_of(outs)})"
    )
    return b.ops(text, [Tensor(each.shape) for each in outs], evaluate)


def windowed(b, name, x, make_filter, make_accumulator):
    """One of CONVOLUTIONS. None if the window that it draws is larger than `x`."""
    source, weights, result = CONVOLUTIONS[name]
    sizes = dict(zip(source, x.shape, strict=True)) | {"f": b.between(1, 6)}
    strides, dilations = ([b.pick((1, 1, 1, 2, 3)) for _ in "hw"] for _ in range(2))
    sums = {}
    for row, tap, stride, dilation in zip("hw", "ij", strides, dilations, strict=True):
        sizes[tap] = b.pick((3, 3, 1, 2))
        sizes[row] = (sizes[row.upper()] - dilation * (sizes[tap] - 1) - 1) // stride + 1
        sums[row.upper()] = {row: stride, tap: dilation}
    if min(sizes.values()) < 1:
        return None
    loops = list(dict.fromkeys(result + weights))

    def access(tensor, letters):
        factors = (sums.get(letter, {letter: 1}) for letter in letters)
        return Access(tensor, [({loops.index(n): by for n, by in s.items()}, 0) for s in factors])

    def body(_, elements, old):
        if "pooling" not in name:
            return old + elements[0] * elements[1]
        return np.maximum(old, elements[0]) if "max" in name else old + elements[0]

    kernel = make_filter(b, tuple(sizes[letter] for letter in weights))
    dest = make_accumulator(b, tuple(sizes[letter] for letter in result))
    inputs, outputs = [access(x, source), access(kernel, weights)], [access(dest, result)]
    extents = [sizes[loop] for loop in loops]
    steps = {"strides": strides, "dilations": dilations}
    attributes = listed(f"{key} = dense<{each}> : tensor<2xi64>" for key, each in steps.items())
    text = (
        f"linalg.{name} {{{attributes}}} ins({typed_list([x, kernel])}) outs({dest.typed}) "
        f"-> {dest.type}"
    )
    return b.op(text, Tensor(dest.shape), lambda f: _run(f, extents, inputs, outputs, body)[0])
