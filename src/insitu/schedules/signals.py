"""How a running script sends a message, of some words and a param's value, to our handler."""

from typing import Any, Protocol

from insitu.schedules.scripts import ANY_OP, SEQUENCE
from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.editing import all_ops, attributes_of, children_of, entry_of
from insitu.support.errors import InsituError, Note, place_of

_REMARK = "transform.debug.emit_param_as_remark"
_LOOKUP = "transform.util.lookup_nearest_symbol_from_self"


class Signals(Protocol):
    def sending(self, words: str, param: str, type_: object) -> str:
        """The text of the ops that send."""

    def received(self, diagnostic: Any) -> str | None:
        """The words and the param's value. Empty if none were sent; None if it is not ours."""


def signals_for(script: IrOperation, token: str) -> Signals:
    if script.context.is_registered_operation(_REMARK):
        return _Remarks(token)
    if script.context.is_registered_operation(_LOOKUP):
        return _Warnings(script, token)
    way_out = Note("split the schedule where it bufferizes, and call insitu.bufferize in between")
    raise InsituError(f"insitu needs {_REMARK}, which this build of MLIR lacks", notes=[way_out])


class _Remarks:
    """Sends each message as a remark that starts with the token."""

    def __init__(self, token: str):
        self._prefix = f"{token} "

    def sending(self, words: str, param: str, type_: object) -> str:
        return f'{_REMARK} {param}, "{self._prefix}{words}" : {type_}'

    def received(self, diagnostic: Any) -> str | None:
        message: str = diagnostic.message
        return message.removeprefix(self._prefix) if message.startswith(self._prefix) else None


class _Warnings:
    """For IREE's build, which has no op for remarks.

    A *carrier* is a sequence that draws a warning whenever it is verified. The script writes its
    message on one as an attribute, and then verifies it.
    """

    def __init__(self, script: IrOperation, token: str):
        ir, self._name, self._sent = bindings_of(script), f"{token}.carrier", 0
        text = f"""module attributes {{transform.with_named_sequence}} {{
            {SEQUENCE} @{self._name}(%unused: {ANY_OP} {{transform.consumed}}) {{
              transform.yield
            }} loc("{self._name}":1:1) }}"""
        with script.context.attach_diagnostic_handler(lambda _: True):
            holder = ir.Module.parse(text, script.context)
        (carrier,) = children_of(holder.operation)
        tables = {op.parent for op in all_ops(script, [SEQUENCE])}
        places = (ir.InsertionPoint(entry_of(table)) for table in tables)
        self._carriers = [carrier.clone(place).operation for place in places]

    def sending(self, words: str, param: str, type_: object) -> str:
        self._sent += 1
        carrier = f"%carrier{self._sent}"
        return f"""{carrier} = {_LOOKUP} @{self._name} : {ANY_OP}
            transform.annotate {carrier} "{self._name} {words}" = {param} : {ANY_OP}, {type_}
            transform.verify {carrier} : {ANY_OP}"""

    def received(self, diagnostic: Any) -> str | None:
        place = place_of(diagnostic.location)
        if place is None or place.file != self._name:
            return None
        for carrier in self._carriers:
            for name, value in attributes_of(carrier).items():
                if name.startswith(self._name):
                    del carrier.attributes[name]
                    return f"{name.partition(' ')[2]} {value}"
        return ""
