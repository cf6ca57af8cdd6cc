"""Decodes tokens with a KV cache that is updated in place, at a position known only at run time.

    pip install ".[torch]"
    python examples/decode_step.py [FILE.mlir]

With a file name it also saves the exported step, and PyTorch's arrays for it in FILE.npz.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch_mlir import fx

import insitu

LAYERS, HEADS, LENGTH, WIDTH = 2, 2, 32, 8


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(HEADS * WIDTH, 3 * HEADS * WIDTH, bias=False)

    def forward(self, x, position, keys, values):
        q, k, v = self.project(x).view(1, 1, 3 * HEADS, WIDTH).transpose(1, 2).chunk(3, dim=1)
        keys, values = keys.index_copy(2, position, k), values.index_copy(2, position, v)
        scores = q @ keys.transpose(2, 3) / WIDTH**0.5
        weights = scores.masked_fill(torch.arange(LENGTH) > position, -torch.inf).softmax(-1)
        return x + (weights @ values).reshape(x.shape), keys, values


class Step(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))

    def forward(self, x, position, *caches):
        updated = []
        for layer, keys, values in zip(self.layers, caches[::2], caches[1::2], strict=True):
            x, *pair = layer(x, position, keys, values)
            updated += pair
        return x, *updated


torch.manual_seed(0)
torch.set_grad_enabled(False)
step = Step().eval()
state = [
    torch.randn(1, HEADS * WIDTH),
    *map(torch.clone, torch.randn(2 * LAYERS, 1, HEADS, LENGTH, WIDTH)),
]
example = [state[0], torch.tensor([5]), *state[1:]]
module = fx.export_and_import(step, *example, output_type="linalg-on-tensors")

for path in map(Path, sys.argv[1:]):
    path.write_text(str(module))
    arrays = {f"in{n}": x for n, x in enumerate(example)}
    np.savez(
        path.with_suffix(".npz"), **arrays, **{f"out{n}": x for n, x in enumerate(step(*example))}
    )

# `donate` lets the step overwrite the caches that it is given.
program = insitu.compile(module, donate=True, heap=True, verify=True)
x, *caches = (tensor.numpy().copy() for tensor in state)
for position in range(4):
    state = step(state[0], torch.tensor([position]), *state[1:])
    x, *_ = program.main(x, np.array([position]), *caches)
    for ours, theirs in zip([x, *caches], state, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
print(f"matches PyTorch with its caches updated in place: {program.heap.report().leaks} leaks")
