"""func: functions, calls and returns."""

from insitu.dialects.control_like import return_like
from insitu.dialects.declare import Op, Reader, Rewriter, Role, declare, model
from insitu.dialects.function_like import call_like, function_like, module_like

module_like("builtin.module")
function_like("func.func", has_stack=True)
declare("func.call", movable=True)  # as far as its callee is
call_like("func.call")
call_like("func.call_indirect", callee=None)
return_like("func.return")


def describe_constant(op: Op, reader: Reader) -> None:
    reader.function.scope[op.anchor.attributes["value"].value].address_taken = True


@model("func.constant", describe=describe_constant, role=Role.NONE, steers=True, at_boundary=True)
def lower_constant(op: Op, b: Rewriter) -> None:
    b.keep()
