"""shape: regions that run under an assumption."""

from insitu.dialects.common import describe_branches, region_ops, yield_ops
from insitu.dialects.declare import Role, declare

declare("shape.*", Role.NONE, may_stop=True)  # Its constraints become assertions.
region_ops("shape.assuming", describe_branches, may_stop=True)
yield_ops("shape.assuming_yield")
