"""Makes MLIR's transform interpreter call Python in the middle of a script.

The bindings can register neither a pass nor a transform op. But a diagnostic's handler runs as soon
as the diagnostic is emitted. So each op that we take over gives way to a *stand-in*, which

1. marks the op's targets with an attribute, and emits a diagnostic (see `signals`);
2. waits while our handler takes the marks off and does the work;
3. fails, as a transform may, if a mark is left;
4. consumes and returns its handle as the op would have.

The interpreter thus keeps all other handles and params, and runs all control flow itself.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import Any

from insitu.schedules.scripts import (
    ANY_OP,
    APPLIES_PASS,
    BUFFERIZES,
    CONVERTS,
    HOISTS,
    SEQUENCE,
    Params,
    ScriptOp,
)
from insitu.schedules.signals import signals_for
from insitu.support.bindings import IrAttribute, IrOperation, bindings_of
from insitu.support.editing import children_of, entry_of, replace_op, terminator_of
from insitu.support.errors import InsituError, place_of, refusal
from insitu.support.verifying import without_warnings

Work = Callable[[ScriptOp, Params, list[IrOperation]], None]
"""Takes the script's op, its params, and its targets."""

_MARK = "insitu.target"
_NUMBER = "!transform.param<i64>"
_NEARBY = 16  # ops to try after the last target, which allows for globals that its step added
_RUNS = count()


class StandIns:
    """The stand-ins of one run of the interpreter. `handle` must be the diagnostic handler."""

    def __init__(self, script: IrOperation, work: Work, report: Callable[[InsituError], None]):
        """`script` is the copy on the stage (see `staging`)."""
        self.token = f"insitu.schedule{next(_RUNS)}"
        signals = signals_for(script, self.token)
        self._send, self._received = signals.sending, signals.received
        self.fatal: BaseException | None = None
        """What must be raised once the interpreter is done. No script can suppress it."""
        self._stage, self._work, self._report = script.parent, work, report
        self._ir = bindings_of(script)
        self._ops: list[ScriptOp] = []
        self._params: defaultdict[int, list[IrAttribute]] = defaultdict(list)
        self._marked: list[IrOperation] = []
        self._last_index = 0
        self._on_start: Callable[[], None]

    def call_first(self, sequence: IrOperation, on_start: Callable[[], None]) -> None:
        """Makes the sequence call `on_start` before its first op."""
        self._on_start = on_start
        zero = f"%zero = transform.param.constant 0 -> {_NUMBER}"
        holder = self._parse("", f"{zero}\n{self._send('start 0', '%zero', _NUMBER)}")
        first = children_of(sequence)[0]
        for op in children_of(children_of(holder.operation)[0])[:-1]:
            op.move_before(first)

    def replace(self, op: IrOperation) -> None:
        """Puts a stand-in in the place of a transform op."""
        types = [operand.type for operand in op.operands]
        arguments = (f"%in{n}: {type_} {{transform.consumed}}" for n, type_ in enumerate(types))
        # Only a sequence can consume a handle and yet leave its payload ops as they are.
        consumer = f"""{SEQUENCE} @{self._consumer}(%handle: {types[0]} {{transform.consumed}})
            -> {types[0]} {{ transform.yield %handle : {types[0]} }} loc("{self.token}":0:0)"""
        holder = self._parse(", ".join(arguments), self._text(op), consumer)
        sequence, consuming = children_of(holder.operation)
        outermost = op
        while outermost.name != SEQUENCE:
            outermost = outermost.parent
        consuming.move_before(outermost)
        stand_in = children_of(sequence)[0]
        stand_in.move_before(op)
        for argument, operand in zip(entry_of(sequence).arguments, op.operands, strict=True):
            argument.replace_all_uses_with(operand)
        self._ops.append(ScriptOp.of(op))
        if op.name in (HOISTS, CONVERTS):  # These stay MLIR's, and run if we have no objection.
            op.operands[0] = entry_of(stand_in).arguments[0]
            op.move_before(terminator_of(entry_of(stand_in)))
        else:
            replace_op(op, stand_in.results)

    @property
    def _consumer(self) -> str:
        return f"{self.token}.consume{len(self._ops)}"

    def _text(self, op: IrOperation) -> str:
        """The stand-in for `op`, with the four steps that the module's docstring lists."""
        number, handle, here = len(self._ops), op.operands[0].type, str(op.location)
        params = (  # A signal carries one value, and a param may hold any number.
            f"""transform.foreach %in{n} : {operand.type} {{ ^bb0(%value: {operand.type}):
                {self._send(f"param {n - 1}", "%value", operand.type)} }}"""
            for n, operand in enumerate(op.operands)
            if n > 0
        )
        gives, end = "", ""
        if op.name in (BUFFERIZES, APPLIES_PASS):
            given = op.results[0].type
            gives = f"-> {given}"
            end = f"""transform.verify %targets : {handle} {here}
                %same = transform.include @{self._consumer} failures(propagate) (%handle)
                    : ({handle}) -> {handle} {here}
                %given = transform.cast %same : {handle} to {given} {here}
                transform.yield %given : {given}"""
        return f"""transform.sequence %in0 : {handle} {gives} failures(propagate) {{
            ^bb0(%handle: {handle}):
              {" ".join(params)}
              %targets = transform.merge_handles deduplicate %handle : {handle} {here}
              transform.annotate %targets "{_MARK}" : {handle} {here}
              %count = transform.num_associations %targets : ({handle}) -> {_NUMBER}
              {self._send(f"run {number}", "%count", _NUMBER)}
              %marked = transform.foreach %targets : {handle} -> {ANY_OP} {{
              ^bb0(%target: {handle}):
                %found = transform.structured.match attributes {{{_MARK}}} in %target
                    : ({handle}) -> {ANY_OP}
                transform.yield %found : {ANY_OP}
              }}
              %left = transform.num_associations %marked : ({ANY_OP}) -> {_NUMBER}
              {self._send(f"unmark {number}", "%left", _NUMBER)}
              %none = transform.param.constant 0 -> {_NUMBER}
              transform.match.param.cmpi eq %left, %none : {_NUMBER} loc("{self.token}":{number}:0)
              {end}
            }} {here}"""

    def _parse(self, arguments: str, body: str, beside: str = "") -> Any:
        text = f"""module attributes {{transform.with_named_sequence}} {{
            {SEQUENCE} @holder({arguments}) {{ {body} \n transform.yield }} {beside} }}"""
        context = self._stage.context
        # MLIR would warn of arguments that are not consumed after all.
        with without_warnings(context):
            return self._ir.Module.parse(text, context)

    def handle(self, diagnostic: Any) -> bool:
        """Whether the diagnostic came from a stand-in."""
        try:
            place = place_of(diagnostic.location)
            is_error = diagnostic.severity.name == "ERROR"
            if place is not None and place.file == self.token:
                if is_error:  # Otherwise MLIR warns that a consumer consumes nothing.
                    self._report_failure(self._ops[place.line])
                return True
            if is_error:
                return False
            if (message := self._received(diagnostic)) is None:
                return False
            if message:
                event, number, value = message.split(" ", 2)
                self._answer(event, int(number), value)
        except BaseException as error:  # It cannot travel through MLIR's C++ frames.
            self.fatal = self.fatal or error
        return True

    def _report_failure(self, op: ScriptOp) -> None:
        if self.fatal is None:
            what = "bufferization" if op.name == BUFFERIZES else f"'{op.name}'"
            self._report(InsituError(f"{what} failed", place_of(op.location)))

    def _answer(self, event: str, number: int, value: str) -> None:
        if event == "start":
            self._on_start()
        elif event == "param":
            self._params[number].append(self._ir.Attribute.parse(value, self._stage.context))
        elif event == "unmark":
            self._unmark()
        else:
            self._run(self._ops[number], int(value.split()[0]))

    def _run(self, op: ScriptOp, count: int) -> None:
        params, self._params = self._params, defaultdict(list)
        targets = self._marked = self._find_marked(count)
        if self.fatal is not None:
            return
        if len(targets) < count:
            raise refusal(
                op,
                f"insitu cannot run '{op.name}' on the copy that transform.alternatives tries out",
                "split the script: end the alternatives before this step, and put it after them",
            )
        self._unmark()
        context = self._stage.context
        # Our work expects MLIR's errors as exceptions, while the script's go to the handlers.
        context.emit_error_diagnostics = False
        try:
            try:
                self._work(op, params, targets)
            finally:
                context.emit_error_diagnostics = True
        except BaseException as error:
            self._marked = targets[-1:]  # A mark that is left makes the stand-in fail.
            for target in self._marked:
                target.attributes[_MARK] = self._ir.UnitAttr.get(context)
            if not isinstance(error, InsituError):
                raise
            error.place = error.place or place_of(op.location)
            self._report(error)

    def _unmark(self) -> None:
        for target in self._marked:
            del target.attributes[_MARK]
        self._marked = []

    def _find_in_order(self) -> IrOperation | None:
        """A loop takes the functions in order, so this search starts where the last one ended."""
        ops = entry_of(children_of(self._stage)[-1]).operations
        for index in range(self._last_index, min(self._last_index + _NEARBY, len(ops))):
            if _MARK in (op := ops[index].operation).attributes:
                self._last_index = index
                return op
        for index, view in enumerate(ops):
            if _MARK in view.attributes:
                self._last_index = index
                return view.operation
        return None

    def _find_marked(self, count: int) -> list[IrOperation]:
        """Inner ops come first, since work on an outer one may erase them.

        Targets are mostly modules and functions, so the search goes level by level.
        """
        if count == 1 and (only := self._find_in_order()) is not None:
            return [only]
        found: list[IrOperation] = []
        level = [self._stage]
        while level:
            found[:0] = [op for op in level if _MARK in op.attributes]
            if len(found) >= count:
                break
            level = [inner for op in level for inner in children_of(op)]
        return found
