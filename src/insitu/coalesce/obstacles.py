"""Why a tensor is copied into a destination, and not built there."""

from enum import Enum

USE_SLICE = "compute it into a tensor.extract_slice of the destination"


class Obstacle(Enum):
    """Each says what stood in the way, and what would remove that."""

    def __init__(self, why: str, remedy: str = USE_SLICE) -> None:
        self.why, self.remedy = why, remedy

    # Why no candidate was proposed.
    SWITCHED_OFF = "forward_destinations is off", "turn that option on"
    NO_DESTINATION = "it is stored in a global", "keep the state in a donated argument instead"
    UNKNOWN_WINDOW = "a size or the padding is not fixed", "use static sizes and pad with one value"
    EXISTS = "it is in other memory already", "read it from where it is"
    TAKEN = "its buffer is needed as it is, or in another place"
    OTHER_BLOCK = "it is computed in another block", "compute it in the block where it is used"
    PART = "it is part of another tensor", "compute the part on its own, for this use alone"
    SHAPE = "it is computed in another shape, of which less or more is known"
    LATE_WINDOW = "its place is known only after it is computed", "compute offsets and sizes first"
    LATE_DESTINATION = "the destination does not exist yet", "compute the destination first"
    SIDE_EFFECT = "an assertion or a memref access could see an early write", "compute it later"
    PEAK = "to allocate the destination that early would raise the peak", "compute it later"
    # What came between later. The edit's `Reason` tells more.
    NEEDED = "it has to be copied somewhere"
    REFUSED = "its place was refused"
    OWN_BUFFER = "an op on the way needs a buffer of its own", "compute it into a tensor.empty"
    SOURCE_COPIED = "it is itself a copy", "remove that copy first"
    DESTINATION_MOVED = "the destination itself gets another buffer", "keep that in place first"
