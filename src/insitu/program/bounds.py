"""Whether a window is inside its buffer for every input."""

from insitu.program.memory_regions import Location


def is_always_in_bounds(location: Location) -> bool:
    """Only if every size and offset on the way is a constant. Others may await an assertion."""
    while location.shape is not None and None not in location.shape:
        frame = location.frame
        if frame is None:
            return True
        if location.box is not None:
            for (offset, size, stride), extent in zip(
                location.box, frame.shape or (), strict=False
            ):
                if not (
                    isinstance(offset, int) and isinstance(size, int) and isinstance(stride, int)
                ):
                    return False
                last = offset + (size - 1) * stride
                if extent is None or not (0 <= offset < extent and 0 <= last < extent):
                    return False
        elif not location.reshapes:
            return False
        location = frame
    return False
