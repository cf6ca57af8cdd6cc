"""Elementwise arith and math ops applied to whole tensors, and `arith.select`."""

from dataclasses import replace

import numpy as np

from ..rules import statement
from ..scalars import MOSTLY_LOSSLESS, binary, compare, condition
from ..tensors import any_tensor, tensor_of
from ..values import I1


def _pair(b):
    left = any_tensor(b)
    return left, tensor_of(b, left.shape, exact=True)


def _select(b, which, left, right):
    types = left.type if which.type == I1 else f"{which.type}, {left.type}"
    text = f"arith.select {which}, {left}, {right} : {types}"
    return b.op(text, left.type, lambda f: np.where(f[which], f[left], f[right]))


@statement("select", weight=3)
def select_tensor(b):
    return _select(b, condition(b), *_pair(b))


@statement("arith", weight=1)
def select_elements(b):
    left, right = _pair(b)
    mask = compare(b, b.pick(("slt", "sgt")), left, right, replace(left.type, element=I1))
    return _select(b, mask, tensor_of(b, left.shape, exact=True), right)


@statement("arith", weight=3)
def binary_on_tensors(b):
    return binary(b, b.pick(MOSTLY_LOSSLESS), *_pair(b))


@statement("arith", weight=1)
def absolute(b):
    source = any_tensor(b)
    return b.op(f"math.absi {source.typed}", source.type, lambda f: np.abs(f[source]))


@statement("arith", weight=1)
def change_width_and_back(b):
    def convert(name, tensor, bits):
        type = replace(tensor.type, element=f"i{bits}")
        text = f"arith.{name} {tensor.typed} to {type}"
        return b.op(text, type, lambda f: f[tensor].astype(f"int{bits}"))

    if b.chance(0.5):
        return convert("extsi", convert("trunci", any_tensor(b), 8), 32)
    return convert("trunci", convert("extsi", any_tensor(b), 64), 32)
