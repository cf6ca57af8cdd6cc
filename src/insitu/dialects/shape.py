"""shape: regions that run under an assumption."""

from insitu.dialects.control_like import branch_like, return_like
from insitu.dialects.declare import Role, declare

declare("shape.*", Role.NONE, may_stop=True)  # Its constraints become assertions.
branch_like("shape.assuming", exhaustive=True)
return_like("shape.assuming_yield")
