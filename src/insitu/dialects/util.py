"""util: IREE's functions, calls and returns."""

from insitu.dialects.control_like import return_like
from insitu.dialects.declare import declare
from insitu.dialects.function_like import call_like, function_like

declare("util.func util.initializer util.call util.return", foreign=True)
function_like("util.func", ties="tied_operands")
function_like("util.initializer")
call_like("util.call", ties="tied_operands")
return_like("util.return")
