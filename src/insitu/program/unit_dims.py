"""Shapes that differ only in dimensions of size 1, and so number their elements alike.

Invariant: the other dimensions of two such shapes correspond in order, even where they are dynamic.
"""

from insitu.program.types import Extent, Shape
from insitu.program.views import Collapse, Expand, View
from insitu.program.windows import Box, Span

ONLY_INDEX = Span(0, 1, 1)


def squeezed(shape: Shape) -> Shape:
    return tuple([size for size in shape if size != 1])


def moved_box(box: Box, old: Shape, new: Shape) -> Box | None:
    """A window of the shape `old` as one of `new`.

    None if it has an unknown index in a unit dimension. That must be 0, but perhaps only once an
    assertion has passed, so it cannot be forgotten.
    """
    if any(size == 1 and span != ONLY_INDEX for span, size in zip(box, old, strict=True)):
        return None
    spans = (span for span, size in zip(box, old, strict=True) if size != 1)
    return tuple([ONLY_INDEX if size == 1 else next(spans) for size in new])


def with_other_units(view: View, old: Shape | None, new: Shape | None) -> Shape | None:
    """What a reshape makes of `old`, if it only adds or drops unit dimensions.

    `new` is the shape of its result, which may know more or less than `old` after a cast.
    """
    if old is None or new is None:
        return None
    sizes: list[Extent] = []
    if isinstance(view, Collapse) and view.groups:
        for group in view.groups:
            kept = [old[dim] for dim in group if old[dim] != 1] or [1]
            sizes += kept
        return tuple(sizes) if len(sizes) == len(new) else None
    if isinstance(view, Expand) and view.groups:
        for group, size in zip(view.groups, old, strict=True):
            first, *others = [dim for dim in group if new[dim] != 1] or [group[0]]
            if others:
                return None
            sizes += [size if dim == first else 1 for dim in group]
        return tuple(sizes)
    return new if None not in new and squeezed(old) == squeezed(new) else None
