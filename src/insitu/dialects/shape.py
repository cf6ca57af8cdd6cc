"""shape: regions that run under an assumption."""

from insitu.dialects.common import describe_branches, describe_yield, lower_region_op, lower_yield
from insitu.dialects.declare import model

model("shape.assuming", describe=describe_branches)(lower_region_op)
model("shape.assuming_yield", describe=describe_yield, steers=True)(lower_yield)
