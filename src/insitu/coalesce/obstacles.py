"""Why a tensor is copied into a destination, and not built there. `insitu explain` words these."""

from enum import Enum, auto


class Obstacle(Enum):
    # Why no candidate was proposed.
    SWITCHED_OFF = auto()
    NO_DESTINATION = auto()  # it is stored in a global
    UNKNOWN_WINDOW = auto()
    EXISTS = auto()  # it is an argument, a constant, a phi or a call's result
    TAKEN = auto()  # its buffer has to be a new one, or has another place already
    OTHER_BLOCK = auto()
    PART = auto()  # it is a window of another tensor
    SHAPE = auto()
    LATE_WINDOW = auto()
    LATE_DESTINATION = auto()
    SIDE_EFFECT = auto()
    PEAK = auto()
    # What came between later.
    REFUSED = auto()  # the candidate, or a view that it needs
    OWN_BUFFER = auto()  # an op on the way could not work in place
    SOURCE_COPIED = auto()
    DESTINATION_MOVED = auto()
