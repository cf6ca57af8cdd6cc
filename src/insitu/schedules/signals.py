"""The transform ops by which a running script sends words and a param to a diagnostic handler."""

from typing import Any, Protocol

from insitu.schedules.scripts import SEQUENCE
from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.editing import all_ops, attributes_of, children_of
from insitu.support.errors import InsituError, Note, place_of

_REMARK = "transform.debug.emit_param_as_remark"
_LOOKUP = "transform.util.lookup_nearest_symbol_from_self"
_ANY = "!transform.any_op"


class Signals(Protocol):
    def sending(self, words: str, param: str, type_: object) -> str:
        """The text of the ops that send."""

    def received(self, diagnostic: Any) -> str | None:
        """The words and the param's value. Empty if none were sent; None if it is not ours."""


def signals_for(script: IrOperation, token: str) -> Signals:
    if script.context.is_registered_operation(_REMARK):
        return _Remarks(token)
    if script.context.is_registered_operation(_LOOKUP):
        return _Bells(script, token)
    way_out = Note("split the schedule where it bufferizes, and call insitu.bufferize in between")
    raise InsituError(f"insitu needs {_REMARK}, which this build of MLIR lacks", notes=[way_out])


class _Remarks:
    def __init__(self, token: str):
        self._prefix = f"{token} "

    def sending(self, words: str, param: str, type_: object) -> str:
        return f'{_REMARK} {param}, "{self._prefix}{words}" : {type_}'

    def received(self, diagnostic: Any) -> str | None:
        message: str = diagnostic.message
        return message.removeprefix(self._prefix) if message.startswith(self._prefix) else None


class _Bells:
    """IREE's build has no op for remarks. A *bell* is a sequence that draws a warning whenever it
    is verified. The script writes its message on one as an attribute, and verifies it.
    """

    def __init__(self, script: IrOperation, token: str):
        ir, self._name, self._sent = bindings_of(script), f"{token}.bell", 0
        text = f"""module attributes {{transform.with_named_sequence}} {{
            {SEQUENCE} @{self._name}(%unused: {_ANY} {{transform.consumed}}) {{
              transform.yield
            }} loc("{self._name}":1:1) }}"""
        with script.context.attach_diagnostic_handler(lambda _: True):
            holder = ir.Module.parse(text, script.context)
        (bell,) = children_of(holder.operation)
        tables = {op.parent for op in all_ops(script, [SEQUENCE])}
        places = (ir.InsertionPoint(table.regions[0].blocks[0]) for table in tables)
        self._bells = [bell.clone(place).operation for place in places]

    def sending(self, words: str, param: str, type_: object) -> str:
        self._sent += 1
        bell = f"%bell{self._sent}"
        return f"""{bell} = {_LOOKUP} @{self._name} : {_ANY}
            transform.annotate {bell} "{self._name} {words}" = {param} : {_ANY}, {type_}
            transform.verify {bell} : {_ANY}"""

    def received(self, diagnostic: Any) -> str | None:
        place = place_of(diagnostic.location)
        if place is None or place.file != self._name:
            return None
        for bell in self._bells:
            for name, value in attributes_of(bell).items():
                if name.startswith(self._name):
                    del bell.attributes[name]
                    return f"{name.partition(' ')[2]} {value}"
        return ""
