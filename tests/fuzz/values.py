"""SSA values, and types that also carry what is known about a value on every run.

Those facts (bounds of sizes and indices, whether contents are defined) are what keeps a program
free of undefined behaviour whatever its inputs are.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

I1 = "i1"
I32 = "i32"


@dataclass(frozen=True)
class Extent:
    """A dimension spelled `?`; a static one is a plain int.

    Its size is the index `origin`, or dimension `axis` of the tensor `origin`. With no origin it is
    *open*: it stands for any size within its bounds, as in a function's signature.
    """

    low: int
    high: int
    origin: "Value | None" = None
    axis: int | None = None


def low(dim):
    return dim if isinstance(dim, int) else dim.low


def high(dim):
    return dim if isinstance(dim, int) else dim.high


def known(dim):
    """The size if it is the same on every run, else the extent. Equal results mean equal sizes."""
    return low(dim) if low(dim) == high(dim) else dim


def is_open(dim):
    return low(dim) < high(dim) and dim.origin is None


def fits(shape, wanted):
    return len(shape) == len(wanted) and all(
        want.low <= low(dim) and high(dim) <= want.high
        if is_open(want)
        else known(dim) == known(want)
        for dim, want in zip(shape, wanted, strict=True)
    )


def is_static_shape(shape):
    return all(isinstance(dim, int) for dim in shape)


def combined(function, dims):
    """The dimension that is the `sum` or `prod` of others."""
    if is_static_shape(dims):
        return function(dims)
    return Extent(function(map(low, dims)), function(map(high, dims)))


def most_elements(shape):
    return prod(map(high, shape))


def spliced(shape, axis, *dims):
    """The shape with `dims` in the place of one axis."""
    return (*shape[:axis], *dims, *shape[axis + 1 :])


@dataclass(frozen=True)
class Tensor:
    shape: tuple
    defined: bool = True
    element: str = I32
    ranked: bool = True

    @cached_property
    def spelling(self):
        dims = "".join(f"{dim}x" if isinstance(dim, int) else "?x" for dim in self.shape)
        return f"tensor<{dims if self.ranked else '*x'}{self.element}>"

    def __str__(self):
        return self.spelling

    def opened(self):
        """The type without ties to other values, which another function could not see."""
        shape = (d if isinstance(d, int) else Extent(d.low, d.high) for d in self.shape)
        return replace(self, shape=tuple(shape))


@dataclass(frozen=True)
class Memref:
    """Its sizes are fixed and positive, even where they are spelled `?`.

    With no `strides` it has the identity layout. A stride or offset of None is dynamic.
    """

    shape: tuple
    strides: tuple | None = None
    offset: int | None = 0
    space: int = 0
    mutable: bool = True
    # An allocation that is left to insitu may cross edges or give its address away, but not both.
    travels: bool = True
    addressable: bool = False
    # Stands for the memory that it views, if that is the same on every run.
    root: object = field(default=None, compare=False)

    @property
    def sizes(self):
        return tuple(map(known, self.shape))

    def with_any_layout(self):
        return replace(self, strides=(None,) * len(self.shape), offset=None)

    def __str__(self):
        parts = [str(Tensor(self.shape)).removeprefix("tensor<")[:-1]]
        if self.strides is not None:
            *strides, offset = ("?" if n is None else n for n in (*self.strides, self.offset))
            parts.append(f"strided<[{listed(strides)}], offset: {offset}>")
        return f"memref<{listed(parts + [self.space] * bool(self.space))}>"


@dataclass(frozen=True)
class Index:
    low: int
    high: int

    def __str__(self):
        return "index"


class Value:
    def __init__(self, name, type, constant=None):
        if isinstance(type, Tensor) and any(map(is_open, type.shape)):
            shape = (
                Extent(dim.low, dim.high, self, axis) if is_open(dim) else dim
                for axis, dim in enumerate(type.shape)
            )
            type = replace(type, shape=tuple(shape))
        self.name = name
        self.type = type
        self.constant = constant
        self.used = False
        # Windows that have been written, of a tensor that is otherwise uninitialised.
        self.patches = ()
        # How many parallel regions lie around it.
        self.parallel = 0

    def __str__(self):
        return self.name

    @property
    def shape(self):
        return self.type.shape

    @property
    def rank(self):
        return len(self.type.shape)

    @property
    def defined(self):
        return self.type.defined

    @property
    def typed(self):
        return f"{self.name} : {self.type}"


def is_nonempty(tensor):
    return all(low(dim) > 0 for dim in tensor.shape)


def is_static(tensor):
    return is_static_shape(tensor.shape)


def has_elements(tensor):
    """It has a dimension, and none is 0 on any run."""
    return tensor.rank > 0 and is_nonempty(tensor)


def has_rows(tensor):
    """Likewise, and all its sizes are static."""
    return has_elements(tensor) and is_static(tensor)


def listed(items):
    return ", ".join(map(str, items))


def types_of(values):
    return listed(value.type for value in values)


def typed_list(values):
    return f"{listed(values)} : {types_of(values)}" if values else ""


def declared(values):
    return listed(f"{value}: {value.type}" for value in values)
