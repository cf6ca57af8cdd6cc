"""Makes a failed `cf.assert` leave the program, where MLIR's lowering would abort the process.

Python enters through `GUARD`, which calls `setjmp`. A failed assertion tells Python its number
through `REPORT`, gets that call's jump buffer in return, and jumps.
"""

from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.editing import OpsByName, children_of, entry_of
from insitu.support.errors import Note, place_of
from insitu.support.op_builder import before

GUARD = "insitu.guard"
REPORT = "insitu.report_assertion"
JUMP_BUFFER_WORDS = 128

# The same in every program, so it is linked in as it stands here.
_LIBRARY = f"""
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
    assertions: list[Note] = []
    for number, op in enumerate(ops["cf.assert"]):
        message = op.attributes["msg"].value_bytes.decode(errors="replace")
        assertions.append(Note(message, place_of(op.location)))
        b = before(op)
        callee = {"callee": b.attribute("FlatSymbolRefAttr", "insitu.assert")}
        b.create("func.call", [op.operands[0], b.constant(b.integer(number))], (), callee)
        op.erase()
    if assertions:
        library = bindings_of(module).Module.parse(_LIBRARY)
        for op in children_of(library.operation):
            entry_of(module).append(op)
    return assertions
