"""Whether a window is inside its buffer for every input."""

from insitu.program.memory_regions import MemoryRegion


def is_always_in_bounds(region: MemoryRegion) -> bool:
    """Only if every size and offset on the way is a constant. Others may await an assertion."""
    while region.shape is not None and None not in region.shape:
        frame = region.frame
        if frame is None:
            return True
        if region.box is not None:
            for (offset, size, stride), extent in zip(region.box, frame.shape or (), strict=False):
                if not (
                    isinstance(offset, int) and isinstance(size, int) and isinstance(stride, int)
                ):
                    return False
                last = offset + (size - 1) * stride
                if extent is None or not (0 <= offset < extent and 0 <= last < extent):
                    return False
        elif not region.reshapes:
            return False
        region = frame
    return False
