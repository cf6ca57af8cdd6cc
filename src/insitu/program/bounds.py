"""Whether a window is inside its buffer for every input."""

from insitu.program.memory_regions import MemoryRegion
from insitu.program.windows import Span


def is_always_in_bounds(region: MemoryRegion) -> bool:
    """Only if every size and offset on the way is a constant. Others may await an assertion."""
    while region.shape is not None and None not in region.shape:
        frame = region.frame
        if frame is None:
            return True
        if region.box is not None:
            if not all(map(_is_inside, region.box, frame.shape or ())):
                return False
        elif not region.reshapes:
            return False
        region = frame
    return False


def _is_inside(span: Span, extent: int | None) -> bool:
    offset, size, stride = span
    if not (isinstance(offset, int) and isinstance(size, int) and isinstance(stride, int)):
        return False
    return all(0 <= index < (extent or 0) for index in (offset, offset + (size - 1) * stride))
