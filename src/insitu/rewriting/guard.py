"""Rewrites with a way back, for when users' own hooks or lowerings take part and may fail.

MLIR aborts the process if a value that is in use is erased, so uses are checked before each
erasure.

Invariant: if it raises, the module is as it was.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from insitu.plan.result import Plan
from insitu.program.nodes import HIDDEN, Op, Operand, Value
from insitu.program.types import BufferType
from insitu.rewriting.apply import apply_plan
from insitu.rewriting.rewriter import Rewriter
from insitu.support.bindings import IrOperation, IrType, IrValue
from insitu.support.blame import blame
from insitu.support.editing import swap_bodies
from insitu.support.errors import InsituError, Note, place_of
from insitu.support.hooks import Hooks
from insitu.support.verifying import require_valid

# Half-rewritten bodies. They are never erased, since the user may hold handles into them.
_ABANDONED: list[IrOperation] = []
_UNCHANGED = Note("the module is unchanged")


def apply_guarded(plan: Plan) -> None:
    root = plan.root
    backup = root.clone(ip=False).operation
    try:
        apply_plan(plan, _GuardedRewriter)
        way_out = "look at what the custom hooks and lowerings build"
        require_valid(root, way_out, "the rewritten module is not valid: ")
    except BaseException as error:
        swap_bodies(root, backup)
        _ABANDONED.append(backup)
        plan.is_applied = True  # The ops that it names are gone.
        if isinstance(error, InsituError):
            error.notes += (_UNCHANGED,)
        elif isinstance(error, Exception):
            failure = blame("the rewrite", error, place_of(root.location))
            failure.notes += (_UNCHANGED,)
            raise failure from error
        raise
    backup.erase()


@dataclass(frozen=True)
class _Result:
    """A result as a user's lowering sees it: the Program's value, with its planned `layout`."""

    value: Value
    layout: BufferType

    def __getattr__(self, name: str) -> Any:
        return getattr(self.value, name)

    def __hash__(self) -> int:  # It stands for its value in every table.
        return hash(self.value)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.value


class _GuardedRewriter(Rewriter):
    """Checks what each of the user's hooks and lowerings does, and blames it for any failure."""

    def __init__(self, ir: Any, plan: Plan) -> None:
        super().__init__(ir, plan)
        hooks = [(field.name, getattr(self._hooks, field.name)) for field in fields(Hooks)]
        guarded = {name: partial(self._call_hook, name, hook) for name, hook in hooks if hook}
        self._hooks = Hooks(**guarded)
        self._asked: set[Operand] = set()  # whose buffers the current lowering has asked for

    def _call_hook(self, name: str, hook: Callable[..., Any], *arguments: Any) -> Any:
        try:
            returned = hook(*arguments)
        except Exception as error:
            raise blame(f"the {name} hook", error, place_of(self.loc)) from error
        is_made = name == "allocate" and returned is not NotImplemented
        if is_made and not self._is_of_type(returned, arguments[0]):
            message = f"the allocate hook must return a value of type {arguments[0]}"
            raise InsituError(f"{message}, not {self._shown(returned)}", place_of(self.loc))
        return returned

    def _is_of_type(self, value: object, type_: IrType) -> bool:
        found: IrValue = value
        return isinstance(value, self.ir.Value) and found.type == type_

    def _shown(self, value: Any) -> str:
        return str(value.type) if isinstance(value, self.ir.Value) else type(value).__name__

    def buffer(self, operand: Operand, sizes: Sequence[IrValue] = ()) -> IrValue:
        self._asked.add(operand)
        return super().buffer(operand, sizes)

    def result_buffer(
        self, op: Op, result: int = 0, sizes: Sequence[IrValue] = (), like: IrValue | None = None
    ) -> IrValue:
        if all(value.index != result for value in op.results):
            raise _faulty(op, f"asks for a buffer for result {result}, which is no tensor")
        return super().result_buffer(op, result, sizes, like)

    def replace(self, old: IrValue, new: IrValue) -> None:
        if not self._is_of_type(new, old.type):
            message = f"a result of type {old.type} cannot be replaced with {self._shown(new)}"
            raise InsituError(message, place_of(self.loc))
        super().replace(old, new)

    def _lower(self, op: Op) -> None:
        if not op.model.is_users:
            super()._lower(op)
            return
        known = len(self._replaced)
        self._asked.clear()
        try:
            with self.ip, self.loc:  # so that the bindings' own op builders work too
                op.model.lower(self._with_layouts(op), self)
        except Exception as error:
            raise blame(f"the lowering of '{op.name}'", error, op.place) from error
        if self._is_kept and (op.results or any(use.value.ir in op.inputs for use in op.operands)):
            raise _faulty(op, "leaves it on tensors", "build a new op on b.operands(op)")
        self._check_tensor_results(op)
        if self._is_kept:
            return
        settled = [old for old, _ in self._replaced[known:]] + [value.ir for value in op.results]
        for number, result in enumerate(op.anchor.results):
            if result not in settled and next(result.uses, None) is not None:
                raise _faulty(op, f"leaves result {number} undefined", "pass it to b.replace")

    def _with_layouts(self, op: Op) -> Op:
        results: list[Any] = [_Result(value, self.type_of(value)) for value in op.results]
        return replace(op, results=results)

    def _check_tensor_results(self, op: Op) -> None:
        for result in op.results:
            number, defined = result.index, self._memrefs.get(result)
            if result.view is not None:
                type_ = self.memref_type(self.type_of(result))
                if not self._is_of_type(defined, type_):
                    problem = f"does not define result {number} as a {type_}"
                    raise _faulty(op, problem, "call b.define(result, b.cast(view, result.layout))")
            elif result.source is None:
                continue
            elif defined is not None and defined != self.buffer(result.source):
                problem = f"puts result {number} in another buffer than the planned one"
                raise _faulty(op, problem, f"write it to b.result_buffer(op, {number})")
            elif result.source not in self._asked:
                way_out = f"write it to b.result_buffer(op, {number}), or declare its destination"
                if result.source.index != HIDDEN:
                    way_out = f"write it to b.operands(op)[{result.source.index}]"
                raise _faulty(op, f"leaves result {number} undefined", way_out)

    def _erase_old(self) -> None:
        for op in reversed(self._erased):
            for result in op.results:
                use = next(result.uses, None)
                if use is not None:
                    raise InsituError(
                        f"'{use.owner.operation.name}' still uses a result of '{op.name}', "
                        "which the rewrite removes",
                        place_of(use.owner.location),
                        [Note("a lowering takes its memrefs from b.operands(op)")],
                    )
            op.erase()


def _faulty(op: Op, problem: str, way_out: str = "see docs/custom-ops.md") -> InsituError:
    return InsituError(f"the lowering of '{op.name}' {problem}", op.place, [Note(way_out)])
