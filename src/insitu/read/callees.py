"""Ties calls to the functions that they name, and finds the functions that other ops name.

Invariant: a function has a convention of its own only if every op that names it is a call that is
rewritten with it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from insitu.program.models import is_unverified, traits_of
from insitu.program.nodes import Function, Site
from insitu.program.side_effects import Role
from insitu.support.bindings import IrOperation, bindings_of, items
from insitu.support.editing import listed_integers, operand_types, terminator_of
from insitu.support.errors import refusal

CORRECT = "correct the op or its declaration (docs/custom-ops.md)"
_REFERENCE = re.compile(rb'@(?:[\w$.-]+|"(?:[^"\\]|\\.)*")')


def callee_name(call: IrOperation, attribute: str) -> str:
    """The name in this attribute. A callee in another module gets a path, which no scope holds."""
    found = call.attributes[attribute] if attribute in call.attributes else None  # noqa: SIM401
    name = getattr(found, "value", None)
    if isinstance(name, list):
        return "::".join(name)
    if not isinstance(name, str):
        raise refusal(call, f"'{call.name}' has no symbol in an attribute '{attribute}'", CORRECT)
    return name


def resolve_references(
    root: IrOperation, functions: Sequence[Function], *, is_tailored: bool
) -> None:
    """Checks each call against its callee, and marks the functions that have callers out of sight.

    `is_tailored` tells whether private functions have conventions of their own.
    """
    followed: Counter[str] = Counter()
    distant: set[str] = set()  # the names that are called from other modules
    has_unknown_ops = False
    for function in functions:
        if function.result_types and is_unverified(function.ir):
            _require_returns(function)
        for site in function.sites:
            has_unknown_ops |= site.effects.role is Role.UNKNOWN
            if site.callee is None:
                continue
            callee = function.scope.get(site.callee) if isinstance(site.callee, str) else None
            if is_unverified(site.ir):
                _require_fit(site, callee)
            if callee is not None:
                followed[callee.name] += 1
            elif isinstance(site.callee, str):
                distant.add(site.callee.rpartition("::")[2])
    for function in functions:
        if function.name in distant:  # Its caller knows no more of it than of an indirect callee.
            function.address_taken = function.has_unseen_callers = True
    private = [each for each in functions if each.is_private and not each.address_taken]
    if private and has_unknown_ops and is_tailored:
        named = named_elsewhere(root, [function.name for function in private], followed)
        for function in private:
            if function.name in named:
                function.is_private, function.has_unseen_callers = False, True


def _require_returns(function: Function) -> None:
    """Refuses an undeclared terminator: it would return tensors from a function on memrefs."""
    for block in function.blocks:
        end = block.ops[-1] if block.ops and not block.successors else None
        if end and end.operands and not end.edges and end.ir == terminator_of(block.ir):
            raise refusal(end.anchor, f"'{end.name}' is not declared as return-like", CORRECT)


def named_elsewhere(root: IrOperation, names: Iterable[str], calls: Counter[str]) -> set[str]:
    """Those of the symbols that are referred to more often than by their known `calls`.

    They are counted in the text, since nothing else shows the properties of an unregistered op.
    """
    brief = {"large_elements_limit": 0, "large_resource_limit": 0}
    text = root.get_asm(binary=True, print_generic_op_form=True, assume_verified=True, **brief)
    references, symbol = Counter(_REFERENCE.findall(text)), bindings_of(root).FlatSymbolRefAttr
    spelled = {name: str(symbol.get(name, root.context)).encode() for name in names}
    return {name for name, spelling in spelled.items() if references[spelling] > calls[name]}


def require_lists(op: IrOperation, arguments: int, results: int) -> None:
    """Checks an unverified function's or call's lists of attributes and of ties."""
    ir, attributes, ties = bindings_of(op), op.attributes, traits_of(op.name).ties
    for name, count in (("arg_attrs", arguments), ("res_attrs", results)):
        if name in attributes:
            marks = attributes[name]
            fits = isinstance(marks, ir.ArrayAttr) and len(marks) == count
            if not (fits and all(isinstance(each, ir.DictAttr) for each in items(marks))):
                problem = f"'{name}' of '{op.name}' is not a list of {count} dictionaries"
                raise refusal(op, problem, CORRECT)
    if ties and ties in attributes and listed_integers(attributes[ties]) is None:
        raise refusal(op, f"'{ties}' of '{op.name}' is not a list of integers", CORRECT)


def _require_fit(site: Site, callee: Function | None) -> None:
    """Refuses an unverified call whose types are not its callee's."""
    call, ir = site.ir, bindings_of(site.ir)
    passed, wanted = operand_types(call), callee and callee.type
    if not traits_of(call.name).callee:
        wanted = passed.pop(0) if passed else None
    require_lists(call, len(passed), len(call.results))
    if callee is None and traits_of(call.name).callee:
        return
    if wanted != ir.FunctionType.get(passed, list(call.results.types)):
        raise refusal(call, f"'{call.name}' does not match its callee's type, {wanted}", CORRECT)
