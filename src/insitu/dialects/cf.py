"""cf: branches between blocks. Those of llvm are alike, and may stand between ops on tensors."""

from insitu.dialects.control_like import branch_like
from insitu.dialects.declare import Role, declare
from insitu.program.marks import SEGMENTS

declare("cf.assert", Role.NONE, may_stop=True)
declare("cf.switch", misprints=True)  # MLIR 22 cannot parse a default operand such as `%r#0`.
branch_like("cf.br", "cf.cond_br", "llvm.br", "llvm.cond_br", may_stop=False)
branch_like(
    "cf.switch", "llvm.switch", may_stop=False, segments=(SEGMENTS, "case_operand_segments")
)
