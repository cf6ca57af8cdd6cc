"""The arrays that a model runs on: random ones, or those that were recorded with it."""

from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Sequence[NDArray[Any]]


def random_array(shape: Sequence[int], random: np.random.Generator) -> NDArray[np.float32]:
    """Vectors are positive, as variances must be. Others are scaled to keep activations finite."""
    if len(shape) < 2:
        return random.uniform(0.5, 1.5, shape).astype(np.float32)
    return random.normal(0, prod(shape[1:]) ** -0.5, shape).astype(np.float32)


def recorded_arrays(model: Path, side: str = "in") -> Arrays:
    """PyTorch's inputs, or with "out" its outputs, from the `.npz` file beside the model."""
    with np.load(model.with_suffix(".npz")) as arrays:
        return [arrays[f"{side}{n}"] for n in range(sum(key.startswith(side) for key in arrays))]
