"""shape: regions that run under an assumption."""

from insitu.dialects.common import describe_branches, describe_yield, lower_region_op, lower_yield
from insitu.dialects.declare import declare, model
from insitu.program.side_effects import Role

declare("shape.*", Role.NONE, may_stop=True)  # Its constraints become assertions.
model("shape.assuming", describe=describe_branches, role=Role.CONTROL, may_stop=True)(
    lower_region_op
)
model("shape.assuming_yield", describe=describe_yield, role=Role.TERMINATE, steers=True)(
    lower_yield
)
