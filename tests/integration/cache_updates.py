"""Exports each way to write a KV cache, checks it against PyTorch, and says if it is in place."""

import numpy as np
import torch
from torch_mlir import fx

import insitu

SHAPE = (2, 4, 256, 8)


def index_copy(cache, position, new):
    return cache.index_copy(2, position, new)


def index_put(cache, position, new):
    cache = cache.clone()
    cache[:, :, position] = new
    return cache


def scatter(cache, position, new):
    return cache.scatter(2, position.expand(new.shape), new)


def slice_at_run_time(cache, position, new):
    start = position.item()
    torch._check(start >= 0)
    torch._check(start < SHAPE[2])
    return cache.slice_scatter(new, 2, start, start + 1)


def slice_assignment(cache, position, new):
    cache = cache.clone()
    cache[:, :, 5:6] = new
    return cache


def reshaped(cache, position, new):
    return cache.flatten(0, 1).index_copy(1, position, new.flatten(0, 1)).view(SHAPE)


def one_of_the_batch(cache, position, new):
    cache = cache.clone()
    cache[:1, :, position] = new[:1]
    return cache


def one_position(cache, position, new):
    cache = cache.clone()
    cache[:, :, 5] = new[:, :, 0]
    return cache


def stacked_layers(cache, position, new):
    cache = cache.clone()
    for layer in range(SHAPE[0]):
        cache[layer].index_copy_(1, position, new[layer])
    return cache


def stacked_twice(cache, position, new):
    cache = cache.clone()
    cache[1, 2, position] = new[1, 2]
    cache[0, 3, position] = new[0, 3]
    return cache


class Step(torch.nn.Module):
    def __init__(self, update):
        super().__init__()
        self.update = update

    def forward(self, cache, position, new):
        return self.update(cache, position, new)


def verdict(update):
    arguments = torch.randn(SHAPE), torch.tensor([5]), torch.randn(*SHAPE[:2], 1, SHAPE[3])
    module = fx.export_and_import(Step(update), *arguments, output_type="linalg-on-tensors")
    program = insitu.compile(module, donate=True, heap=True, verify=True, opt_level=0)
    arrays = [tensor.numpy().copy() for tensor in arguments]
    result = program.main(*arrays)
    np.testing.assert_array_equal(result, update(*arguments))
    peak = program.heap.report().peak_bytes
    is_in_place = np.shares_memory(result, arrays[0]) and peak < result.nbytes / 8
    return "in place" if is_in_place else f"a peak of {peak} bytes"


UPDATES = [
    index_copy,
    index_put,
    scatter,
    slice_at_run_time,
    slice_assignment,
    reshaped,
    one_of_the_batch,
    one_position,
    stacked_layers,
    stacked_twice,
]
for update in UPDATES:
    print(f"{update.__name__}: {verdict(update)}")
