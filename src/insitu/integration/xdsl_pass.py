"""insitu as a pass of xDSL, which finds it by the entry point `xdsl.universe`.

The module crosses to MLIR and back as generic text.
"""

from dataclasses import asdict, dataclass
from io import StringIO
from typing import Any

from xdsl.parser import Parser
from xdsl.passes import ModulePass
from xdsl.printer import Printer
from xdsl.universe import Universe
from xdsl.utils.exceptions import ParseError, PassFailedException

from insitu.api.plugins import load_plugins
from insitu.api.steps import bufferize
from insitu.source import Input, parse
from insitu.support.errors import InsituError
from insitu.support.options import Options


@dataclass(frozen=True)
class BufferizePass(ModulePass):
    """Turns tensors into memrefs, in place wherever that is safe, and frees every temporary."""

    name = "insitu-bufferize"

    donate: bool = False
    deallocate: bool = True
    arena: bool = False
    out_params: bool = False
    workspace: bool | str = False  # or "global"
    print_assertions: bool = False
    stack_limit: int = Options.stack_limit
    strided_views: bool = True
    all_strided_views: bool = False
    fold_constants: bool = True
    reorder: bool = True
    copy_op: str = Options.copy_op
    function_boundary_type_conversion: str = Options.function_boundary_type_conversion
    allow_unknown_ops: bool = False
    verify: bool = False

    def apply(self, ctx: Any, op: Any) -> None:
        text = StringIO()
        Printer(text, print_generic_format=True).print_op(op)
        try:
            load_plugins(())
            generic = Input("<generic form>", text.getvalue().encode())
            module = parse(generic, allow_unregistered=True)
            # xDSL's `to_buffer` admits only the identity layout.
            bufferize(module, unknown_type_conversion="identity-layout-map", **asdict(self))
            printed = module.operation.get_asm(print_generic_op_form=True)
            bufferized = Parser(ctx, printed, "<bufferized>").parse_module()
        except InsituError as error:
            raise PassFailedException(str(error)) from None
        except ParseError as error:
            raise PassFailedException(f"xDSL cannot read the bufferized module: {error}") from None
        op.body.erase_block(op.body.block)
        bufferized.body.move_blocks(op.body)


UNIVERSE = Universe(all_passes={BufferizePass.name: lambda: BufferizePass})
