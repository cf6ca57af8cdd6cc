"""Finds the conditions in the planner's source, and changes them in the running process.

No file is written. A module is compiled anew, and its functions get the new code in place, so all
who have imported them see the change: the checker too.
"""

import ast
import gc
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

import insitu.plan.planner

PACKAGE = Path(insitu.__file__).parent
STAGES = ("analysis/*.py", "coalesce/*.py", "memory/*.py", "plan/collect.py")


class Mutant(NamedTuple):
    path: Path
    action: str  # "negate" a test, or "drop" an operand of `and` or `or`
    span: tuple  # of that expression
    text: str

    def __str__(self):
        return f"{self.path.relative_to(PACKAGE)}:{self.span[0]}: {self.action} `{self.text}`"


def _span(node):
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


class _Editor(ast.NodeTransformer):
    """Offers each test to `negate`, and each operand of an `and` or `or` to `drop`.

    Either gives the expression to put in its place, and `drop` may give None. `drop` is also told
    whether it is the last operand, and which truth value of it settles the whole.
    """

    def __init__(self, negate, drop):
        self._negate, self._drop = negate, drop

    def visit_Assert(self, node):
        return node  # It decides nothing.

    def generic_visit(self, node):
        super().generic_visit(node)
        if isinstance(node, ast.If | ast.IfExp | ast.While):
            node.test = self._negate(node.test)
        elif isinstance(node, ast.comprehension):
            node.ifs = [self._negate(test) for test in node.ifs]
        elif isinstance(node, ast.BoolOp):
            settles = isinstance(node.op, ast.Or)
            kept = [self._drop(each, each is node.values[-1], settles) for each in node.values]
            node.values = [each for each in kept if each is not None]
            return node if node.values[1:] else ast.copy_location(node.values[0], node)
        return node


class Sources:
    """The stages as they were when this was made, and their functions."""

    def __init__(self, patterns=STAGES):
        paths = [path for pattern in patterns for path in sorted(PACKAGE.glob(pattern))]
        self._texts = {path: path.read_text() for path in paths}
        self._functions = {str(path): [] for path in paths}
        for each in gc.get_objects():
            if type(each) is FunctionType and each.__code__.co_filename in self._functions:
                self._functions[each.__code__.co_filename].append(each)

    def mutants(self):
        found = []
        for path, text in self._texts.items():

            def note(action, node, path=path):
                found.append(Mutant(path, action, _span(node), ast.unparse(node)))
                return node

            editor = _Editor(lambda test: note("negate", test), lambda each, *_: note("drop", each))
            editor.visit(ast.parse(text))
        return found

    def mutated(self, mutant):
        def negate(test):
            is_meant = mutant.action == "negate" and _span(test) == mutant.span
            return ast.UnaryOp(ast.Not(), test) if is_meant else test

        def drop(operand, *_):
            return None if mutant.action == "drop" and _span(operand) == mutant.span else operand

        return self._edited(mutant.path, _Editor(negate, drop))

    def watched(self, path, reached):
        """Meanwhile `reached` gets each mutant that could matter, with its condition's truth."""

        def see(value, action, span, matters):
            if matters is None or bool(value) == matters:
                reached.add((path, action, span, bool(value)))
            return value

        def watch(node, action, matters=None):
            facts = [ast.Constant(fact) for fact in (action, _span(node), matters)]
            return ast.copy_location(
                ast.Call(ast.Name("_see", ast.Load()), [node, *facts], []), node
            )

        def drop(operand, is_last, settles):
            return watch(operand, "drop", None if is_last else settles)

        for function in self._functions[str(path)]:
            function.__globals__["_see"] = see
        return self._edited(path, _Editor(lambda test: watch(test, "negate"), drop))

    @contextmanager
    def _edited(self, path, editor):
        tree = ast.fix_missing_locations(editor.visit(ast.parse(self._texts[path])))
        codes = {_key(code): code for code in _codes_in(compile(tree, str(path), "exec"))}
        before = {function: function.__code__ for function in self._functions[str(path)]}
        for function, code in before.items():
            function.__code__ = codes.get(_key(code), code)
        try:
            yield
        finally:
            for function, code in before.items():
                function.__code__ = code


def _key(code):
    return code.co_qualname, code.co_firstlineno


def _codes_in(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)
