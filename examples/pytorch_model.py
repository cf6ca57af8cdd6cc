"""Takes a PyTorch model through torch-mlir and insitu, and calls it on a NumPy array.

pip install ".[torch]"
python examples/pytorch_model.py
"""

import sys

import numpy as np

import insitu

try:
    import torch
    from torch import nn
    from torch_mlir import fx
except ModuleNotFoundError as error:
    sys.exit(f'this example needs {error.name}: pip install ".[torch]"')

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 4, 3, padding=1),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Flatten(),
    nn.Linear(64, 10),
    nn.Softmax(dim=-1),
).eval()
images = torch.randn(2, 3, 8, 8)

# The module belongs to torch-mlir's own build of MLIR, and insitu works on it as it is.
module = fx.export_and_import(model, images, output_type="linalg-on-tensors")
program = insitu.compile(module, heap=True, verify=True)

np.testing.assert_allclose(program.main(images.numpy()), model(images).detach(), atol=1e-6)
report = program.heap.report()
print(f"matches PyTorch: {report.allocations} allocations, {report.leaks} leaks")
