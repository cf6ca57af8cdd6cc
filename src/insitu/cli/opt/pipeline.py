"""Turns a pipeline into one function: our passes run here, all others in MLIR's PassManager.

Every pass and option is checked while the function is built, so a wrong command line is reported
before anything runs. A nest of passes goes to MLIR whole unless one of them needs work from us.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from insitu.cli.opt.dumps import Dumps
from insitu.cli.opt.flags import Settings
from insitu.cli.opt.narrow_lowering import (
    ANY_LOWERING,
    LOWERING_PIPELINES,
    SCRIPTED_LOWERINGS,
    adapt_lowering,
)
from insitu.cli.output import verify
from insitu.integration.pass_manager import emit_error
from insitu.schedules.interpreter import Interpreter, run_manager
from insitu.schedules.own_passes import OWN_PASSES, Step, own_step, refuse_hidden_bufferization
from insitu.schedules.placed_frees import BREAKING_FREES, keeping_frees
from insitu.schedules.scripts import INTERPRETER, PRELOAD, may_run
from insitu.schedules.syntax import Nest, Pass, parse_pipeline
from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.editing import children_of, is_isolated
from insitu.support.errors import Note, UsageError


def build_pipeline(settings: Settings, context: Any) -> Step:
    """Checks every pass and option before anything runs."""
    return _StepBuilder(settings, context).sequence(settings.pipeline)


def spell_out(settings: Settings, context: Any) -> str:
    """The pipeline as `-p` takes it: passes that nest by themselves get their anchors."""
    steps, anchor = _StepBuilder(settings, context), settings.pipeline.anchor
    elements: list[Pass | Nest] = []
    for element in settings.pipeline.elements:
        if isinstance(element, Nest) or element.name in OWN_PASSES:
            elements.append(element)
        else:
            elements += parse_pipeline(str(steps.manager(element, anchor))).elements
    return str(Nest(anchor, tuple(elements)))


class _StepBuilder:
    """Builds the steps of one pipeline. It must be given the passes in the order that they run."""

    def __init__(self, settings: Settings, context: Any):
        self.settings = settings
        self.context = context
        self.dump_steps = Dumps(settings).steps
        self.has_frees: bool | None = None
        """Whether the passes built so far place frees. None until one of them bufferizes."""
        self.follows_script = False
        """Whether a transform script comes earlier. Only its run tells if it places frees."""
        nowhere = bindings_of(context).Location.unknown(context)
        self.interpreter = Interpreter(
            context,
            partial(emit_error, location=nowhere),
            copy_op=settings.copy_op,
            verify_each=settings.verify_each,
            adapted=SCRIPTED_LOWERINGS,
            adapt=adapt_lowering,
        )

    def sequence(self, nest: Nest) -> Step:
        steps: list[Step] = []
        for number, element in enumerate(nest.elements, 1):
            steps += self.element(element, nest.anchor)
            # MLIR verifies after its own passes, and the last result is verified on output.
            is_ours = any(written.name in OWN_PASSES for written in _passes(element))
            if is_ours and self.settings.verify_each and number < len(nest.elements):
                steps.append(verify)
        return partial(_in_turn, steps)

    def element(self, element: Pass | Nest, anchor: str) -> list[Step]:
        if isinstance(element, Nest):
            if any(map(self.runs_alone, _passes(element))):
                return [partial(_on_children, element.anchor, self.sequence(element))]
            return [self.in_mlir(element, anchor)]
        if element.name in OWN_PASSES:
            step = self.own_pass(element, anchor)
        elif element.name in (INTERPRETER, PRELOAD):
            step = self.script_pass(element, anchor)
        else:
            step = self.adapted_pass(element, anchor)
        return [*self.dump_steps("Before", element), step, *self.dump_steps("After", element)]

    def runs_alone(self, written: Pass) -> bool:
        """Whether we have work to do before or after the pass, or in its place."""
        is_dumped = bool(self.dump_steps("Before", written) or self.dump_steps("After", written))
        breaks_frees = self.may_break_frees(written)
        is_adapted = breaks_frees or may_run(written, (*ANY_LOWERING, INTERPRETER, PRELOAD))
        return is_dumped or is_adapted or written.name in OWN_PASSES

    def may_break_frees(self, written: Pass) -> bool:
        return bool(self.has_frees or self.follows_script) and may_run(written, BREAKING_FREES)

    def own_pass(self, written: Pass, anchor: str) -> Step:
        placed = self.has_frees
        step, self.has_frees = own_step(written, anchor, placed)
        if not self.follows_script:
            return step

        def run_after_script(op: IrOperation) -> None:
            late_step, _ = own_step(written, anchor, self.interpreter.frees_with(placed))
            late_step(op)

        return run_after_script

    def script_pass(self, written: Pass, anchor: str) -> Step:
        self.manager(written, anchor)  # MLIR checks the options.
        if written.name == PRELOAD:
            return partial(self.interpreter.preload, written)
        self.follows_script = True
        return partial(self.interpreter.interpret, written, self.has_frees)

    def adapted_pass(self, written: Pass, anchor: str) -> Step:
        """One of MLIR's passes, with what it needs to give the right result here."""
        if written.name in LOWERING_PIPELINES:
            return self.sequence(parse_pipeline(str(self.manager(written, "builtin.module"))))
        step, placed = adapt_lowering(written, self.in_mlir(written, anchor)), self.has_frees

        def run_keeping_frees(op: IrOperation) -> None:
            if self.interpreter.frees_with(placed):
                keeping_frees(written, step, op)
            else:
                step(op)

        return run_keeping_frees if self.may_break_frees(written) else step

    def in_mlir(self, element: Pass | Nest, anchor: str) -> Step:
        for written in _passes(element):
            refuse_hidden_bufferization(written)
        manager = self.manager(element, anchor)

        def run(op: IrOperation) -> None:
            for written in _passes(element):
                self.interpreter.refuse_hidden_scripts(written, op)
            run_manager(manager, element, op)

        return run

    def manager(self, element: Pass | Nest, anchor: str) -> Any:
        manager = bindings_of(self.context, "passmanager").PassManager(anchor, self.context)
        manager.enable_verifier(self.settings.verify_each)
        try:
            manager.add(str(element))
        except ValueError as error:
            # The bindings nest only explicitly, and this message is their one way to name the op.
            restricted = re.search(r"restricted to '([^']+)'", str(error))
            if restricted and self.settings.nests_implicitly and isinstance(element, Pass):
                return self.manager(Nest(restricted[1], (element,)), anchor)
            raise _refused_by_mlir(element, str(error)) from None
        return manager


def _in_turn(steps: list[Step], op: IrOperation) -> None:
    for step in steps:
        step(op)


def _on_children(anchor: str, step: Step, parent: IrOperation) -> None:
    for op in children_of(parent):
        if op.name == anchor or (anchor == "any" and is_isolated(op)):
            step(op)


def _passes(element: Pass | Nest) -> Iterator[Pass]:
    if isinstance(element, Pass):
        yield element
    else:
        for inner in element.elements:
            yield from _passes(inner)


def _refused_by_mlir(element: Pass | Nest, complaint: str) -> UsageError:
    if unknown := re.search(r"'([^']*)' does not refer to a registered pass", complaint):
        from difflib import get_close_matches

        similar = get_close_matches(unknown[1], OWN_PASSES)
        notes = [Note(f"did you mean {name}?") for name in similar]
        way_out = "--help lists the options; pipe through mlir-opt for a pass that this MLIR lacks"
        return UsageError(f"unknown option or pass '{unknown[1]}'", notes=[*notes, Note(way_out)])
    if restricted := re.search(r"pass '([^']+)' restricted to '([^']+)'", complaint):
        way_out = f"wrap it in {restricted[2]}(...)"
        return UsageError(f"{restricted[1]} runs only on {restricted[2]}", notes=[Note(way_out)])
    way_out = "mlir-opt --help lists the options of MLIR's passes; quote a value that has spaces"
    return UsageError(f"MLIR does not accept {element}", notes=[Note(way_out)])
