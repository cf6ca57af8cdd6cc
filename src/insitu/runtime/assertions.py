"""Makes a failed `cf.assert` leave the program, where MLIR's lowering would abort the process.

Python enters through `GUARD`, which calls `setjmp`. A failed assertion tells Python its number
through `REPORT`, gets that call's jump buffer in return, and jumps.
"""

from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.editing import OpsByName, append_source, insert_before, replace_with_call
from insitu.support.errors import Note, place_of

GUARD = "insitu.guard"
REPORT = "insitu.report_assertion"
JUMP_BUFFER_WORDS = 128

_SOURCE = f"""
llvm.func @_setjmp(!llvm.ptr) -> i32 attributes {{passthrough = ["returns_twice"]}}
llvm.func @_longjmp(!llvm.ptr, i32)
llvm.func @{REPORT}(i64) -> !llvm.ptr

llvm.func @{GUARD}(%entry: !llvm.ptr, %table: !llvm.ptr, %jump_buffer: !llvm.ptr) {{
  %jumped = llvm.call @_setjmp(%jump_buffer) : (!llvm.ptr) -> i32
  llvm.switch %jumped : i32, ^done [0: ^run]
^run:
  llvm.call %entry(%table) : !llvm.ptr, (!llvm.ptr) -> ()
  llvm.br ^done
^done:
  llvm.return
}}

func.func private @insitu.assert(%holds: i1, %number: i64)
    attributes {{llvm.linkage = #llvm.linkage<internal>}} {{
  cf.cond_br %holds, ^done, ^failed
^failed:
  %jump_buffer = llvm.call @{REPORT}(%number) : (i64) -> !llvm.ptr
  %one = llvm.mlir.constant(1 : i32) : i32
  llvm.call @_longjmp(%jump_buffer, %one) : (!llvm.ptr, i32) -> ()
  llvm.unreachable
^done:
  return
}}
"""


def reroute_assertions(module: IrOperation, ops: OpsByName) -> list[Note]:
    """Returns each assertion's message and place, by its number."""
    ir = bindings_of(module)
    i64 = ir.IntegerType.get_signless(64)
    assertions: list[Note] = []
    for op in ops["cf.assert"]:
        value = ir.IntegerAttr.get(i64, len(assertions))
        message = op.attributes["msg"].value_bytes.decode(errors="replace")
        assertions.append(Note(message, place_of(op.location)))
        number = insert_before(op, "arith.constant", (), [i64], {"value": value})
        replace_with_call(op, "insitu.assert", [op.operands[0], number.result])
    if assertions:
        append_source(module, _SOURCE)
    return assertions
