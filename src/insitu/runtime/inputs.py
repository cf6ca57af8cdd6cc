"""Arguments for a function when the user gives none."""

from typing import Any

import numpy as np

from insitu.runtime.arguments import MismatchError, private_copy
from insitu.runtime.function import Function
from insitu.runtime.signature import Parameter
from insitu.support.errors import InsituError, Note


def seeded_inputs(function: Function, seed: int) -> list[Any]:
    """The same seed gives the same values.

    Types do not say which dynamic sizes must agree, so all do. Nor do they say which integers are
    indices, so all lie below that size and below every size in the signature but 0 and 1.
    """
    random = np.random.default_rng(seed % (1 << 64))
    dynamic_size = int(random.integers(3, 6))
    parameters = (*function.arguments, *function.results)
    sizes = [size for each in parameters for size in each.shape or () if size and size > 1]
    limit = min([dynamic_size, *sizes])
    inputs = []
    for number, argument in enumerate(function.arguments):
        try:
            inputs.append(_draw(random, argument, dynamic_size, limit))
        except (MemoryError, ValueError) as error:  # NumPy's limits on size and rank
            raise InsituError(
                f"cannot make argument {number} of @{function.name}: {error}",
                function.place,
                [Note("run a function with smaller arguments, or check the plan without --run")],
            ) from None
    return inputs


def _draw(random: np.random.Generator, parameter: Parameter, dynamic_size: int, limit: int) -> Any:
    sizes = (None,) if parameter.shape is None else parameter.shape
    shape = tuple(dynamic_size if size is None else size for size in sizes)
    values: Any
    if parameter.dtype.kind in "biu":
        values = random.integers(0, min(limit, parameter.element.integers.stop), shape)
    else:
        values = random.uniform(-1, 1, shape)
        if parameter.dtype.kind == "c":
            values = values + 1j * random.uniform(-1, 1, shape)
    array = np.array(values, parameter.dtype)
    if parameter.strides is not None:
        try:
            private_copy(array, parameter)
        except MismatchError:  # The layout has fewer addresses than elements.
            array[...] = array.flat[0]
    return array if parameter.is_array else array.item()
