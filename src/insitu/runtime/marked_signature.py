"""Reads the marks that `out_params` and `workspace` leave in a function's signature.

They tell which parameters were added, and which results became parameters (docs/deploying.md). From
them follow the arguments and results that the function had on tensors, which Python calls it with:

    @f(%x, %out {insitu.result = 0, bufferize.result}, %bytes {insitu.workspace = 64}) -> f32
    is called as    f(x) -> (out, f32)
"""

from collections.abc import Mapping, Sequence
from typing import Any

from insitu.runtime.arguments import MismatchError
from insitu.runtime.signature import Parameter, describe
from insitu.support.bindings import IrOperation
from insitu.support.conventions import OUT_PARAM, RESULT, RESULT_TYPE, WORKSPACE
from insitu.support.editing import signature_marks
from insitu.support.errors import InsituError, Note, place_of


class MarkedSignature:
    """Results are numbered as they were on tensors."""

    def __init__(
        self,
        name: str,
        func: IrOperation,
        parameters: Sequence[Parameter],
        returned: Sequence[Parameter],
    ) -> None:
        self.name, self.place = name, place_of(func.location)
        self.outs: dict[int, Parameter] = {}  # by result
        self.donated: dict[int, int] = {}  # from a result to the donated argument that holds it
        self.dropped: dict[int, Parameter] = {}  # the results of both those kinds
        self.workspaces: list[tuple[Parameter, int]] = []  # each with its alignment
        marks = signature_marks(func, "arg_attrs", len(parameters))
        for number, (parameter, own) in enumerate(zip(parameters, marks, strict=True)):
            if WORKSPACE in own:
                self._read_workspace(number, parameter, own)
            elif RESULT in own:
                self._read_result(number, parameter, own)
        self.first_added, end = self._added_range(marks)
        self.added = parameters[self.first_added : end]  # the out params, then the workspaces
        self.arguments = (*parameters[: self.first_added], *parameters[end:])
        self.results = self._restore_results(returned)
        self.returned = [index for index in range(len(self.results)) if index not in self.dropped]

    def bad_marks(self, problem: str) -> InsituError:
        way_out = Note("docs/deploying.md describes them")
        return InsituError(f"the marks of @{self.name} are wrong: {problem}", self.place, [way_out])

    def _read_workspace(self, number: int, parameter: Parameter, marks: Mapping[str, Any]) -> None:
        alignment = getattr(marks[WORKSPACE], "value", None)
        if not (isinstance(alignment, int) and alignment >= 1 and parameter.is_array):
            raise self.bad_marks(f"argument {number} cannot have {WORKSPACE} = {marks[WORKSPACE]}")
        if len(parameter.shape or ()) != 1 or parameter.element.bits != 8:
            raise self.bad_marks(f"argument {number} is no row of bytes")
        self.workspaces.append((parameter, alignment))

    def _read_result(self, number: int, parameter: Parameter, marks: Mapping[str, Any]) -> None:
        index = getattr(marks[RESULT], "value", None)
        if (
            not isinstance(index, int)
            or index < 0
            or index in self.dropped
            or not parameter.is_array
        ):
            raise self.bad_marks(f"argument {number} cannot have {RESULT} = {marks[RESULT]}")
        if OUT_PARAM in marks:
            self.outs[index] = self.dropped[index] = parameter
            return
        result = describe(marks[RESULT_TYPE].value) if RESULT_TYPE in marks else parameter
        if result is None:
            raise MismatchError(f"result {index} is {marks[RESULT_TYPE]}")
        self.donated[index], self.dropped[index] = number, result

    def _added_range(self, marks: Sequence[Mapping[str, Any]]) -> tuple[int, int]:
        """Where the added parameters start and end. A later pass may have put others after them."""
        start = next((n for n, own in enumerate(marks) if _is_added(own)), len(marks))
        end = start + len(self.outs) + len(self.workspaces)
        are_workspaces = [WORKSPACE in own for own in marks[start:end] if _is_added(own)]
        if are_workspaces != [False] * len(self.outs) + [True] * len(self.workspaces):
            raise self.bad_marks("its out params must stand together, and then its workspaces")
        return start, end

    def _restore_results(self, returned: Sequence[Parameter]) -> tuple[Parameter, ...]:
        """Puts the dropped results back among those returned.

        A later pass may have removed results, so a mark's number may lie past the last. Such a
        result comes last, and is renumbered.
        """
        results = list(returned)
        places = {}
        for number in sorted(self.dropped):
            places[number] = min(number, len(results))
            results.insert(number, self.dropped[number])
        self.outs = {places[number]: out for number, out in self.outs.items()}
        self.donated = {places[number]: argument for number, argument in self.donated.items()}
        self.dropped = {place: results[place] for place in places.values()}
        return tuple(results)


def _is_added(marks: Mapping[str, Any]) -> bool:
    """Upstream's mark alone does not say which result it is, so that stays an argument."""
    return WORKSPACE in marks or (OUT_PARAM in marks and RESULT in marks)
