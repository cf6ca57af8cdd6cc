"""Turns a pipeline into one function: our passes run here, all others in MLIR's PassManager."""

import re
import sys
from collections.abc import Iterator
from typing import Any

from insitu.cli.opt.flags import Settings
from insitu.cli.opt.narrow_lowering import (
    LOWERING_PIPELINES,
    lowering_as_upstream,
    may_lower_memrefs,
)
from insitu.cli.opt.own_passes import (
    MODULE_PASSES,
    OWN_PASSES,
    Step,
    deallocates,
    refuse_bufferizing_transforms,
    refuse_hidden_bufferization,
)
from insitu.cli.opt.placed_frees import keeping_frees, minds_frees
from insitu.cli.opt.syntax import Nest, Pass, parse_pipeline
from insitu.cli.output import verify
from insitu.cli.process import UsageError
from insitu.support.bindings import IrOperation, bindings_of
from insitu.support.errors import InsituError, Note


class PassFailed(InsituError):
    """One of MLIR's passes failed. It has said why to the context's diagnostic handlers."""


def build_pipeline(settings: Settings, context: Any) -> Step:
    """Checks every pass and option before anything runs."""
    return _Builder(settings, context).sequence(settings.pipeline)


class _Builder:
    def __init__(self, settings: Settings, context: Any):
        self.settings = settings
        self.context = context
        self.has_frees: bool | None = None
        """Whether the passes built so far place frees. None until one of them bufferizes."""

    def sequence(self, nest: Nest) -> Step:
        steps = [self.element(element, nest.anchor) for element in nest.elements]
        # The PassManager verifies after its own passes, and the last result is verified on output.
        for index in reversed(range(1, len(steps))):
            if self.settings.verify_each and _has_own_pass(nest.elements[index - 1]):
                steps.insert(index, verify)
        return _in_turn(steps)

    def element(self, element: Pass | Nest, anchor: str) -> Step:
        if isinstance(element, Pass):
            step = (self.own if element.name in OWN_PASSES else self.adapted)(element, anchor)
            return _in_turn([*self.dump("Before", element), step, *self.dump("After", element)])
        if not any(map(self.runs_alone, _passes(element))):
            return self.in_mlir(element, anchor)
        return _on_children(element.anchor, self.sequence(element))

    def runs_alone(self, written: Pass) -> bool:
        """Whether we have work to do before or after the pass, or in its place."""
        is_dumped = bool(self.dump("Before", written) or self.dump("After", written))
        is_adapted = may_lower_memrefs(written) or bool(self.has_frees and minds_frees(written))
        return is_dumped or is_adapted or written.name in OWN_PASSES

    def own(self, written: Pass, anchor: str) -> Step:
        if written.name in MODULE_PASSES and anchor not in ("builtin.module", "any"):
            way_out = Note(f"move it out of {anchor}(...)")
            raise UsageError(f"{written.name} runs on a module, not on {anchor}", notes=[way_out])
        if written.name == "buffer-results-to-out-params" and self.has_frees is not None:
            written = written._replace(options=f"deallocate={self.has_frees} {written.options}")
        step = OWN_PASSES[written.name](written)
        if not self.has_frees and (places_frees := deallocates(written)) is not None:
            self.has_frees = places_frees
        return step

    def adapted(self, written: Pass, anchor: str) -> Step:
        """One of MLIR's passes, with what it needs to give the right result here."""
        if written.name in LOWERING_PIPELINES:
            return self.sequence(parse_pipeline(str(self.manager(written, "builtin.module"))))
        step = self.in_mlir(written, anchor)
        if may_lower_memrefs(written):
            step = lowering_as_upstream(written, step)
        if self.has_frees and minds_frees(written):
            step = keeping_frees(written, step)
        return step

    def in_mlir(self, element: Pass | Nest, anchor: str) -> Step:
        for written in _passes(element):
            refuse_hidden_bufferization(written)
        manager = self.manager(element, anchor)
        runs_script = any(written.name == "transform-interpreter" for written in _passes(element))

        def run(op: IrOperation) -> None:
            if runs_script:
                refuse_bufferizing_transforms(op)
            # To the handlers: the bindings would drop the errors of a pass that succeeds.
            self.context.emit_error_diagnostics = True
            try:
                manager.run(op)
            except bindings_of(op).MLIRError:
                raise PassFailed(f"{element} failed") from None
            finally:
                self.context.emit_error_diagnostics = False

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

    def dump(self, when: str, written: Pass) -> list[Step]:
        settings = self.settings
        if when == "Before":
            is_wanted = settings.print_before_all or written.name in settings.print_before
        else:
            is_wanted = settings.print_after_all or written.name in settings.print_after

        def dump(op: IrOperation) -> None:
            while settings.print_module_scope and op.parent is not None:
                op = op.parent
            text = op.get_asm(**settings.printing).rstrip()
            print(f"// -----// IR Dump {when} {written.name} //----- //\n{text}\n", file=sys.stderr)

        return [dump] if is_wanted else []


def _in_turn(steps: list[Step]) -> Step:
    def run(op: IrOperation) -> None:
        for step in steps:
            step(op)

    return run


def _on_children(anchor: str, step: Step) -> Step:
    def is_anchor(op: IrOperation) -> bool:
        if anchor != "any":
            return bool(op.name == anchor)
        # The bindings cannot ask whether an op is isolated from above; modules and symbols are.
        return bool(op.name == "builtin.module" or (op.regions and "sym_name" in op.attributes))

    def run(parent: IrOperation) -> None:
        blocks = [block for region in parent.regions for block in region.blocks]
        children = [view.operation for block in blocks for view in block.operations]
        for child in list(filter(is_anchor, children)):
            step(child)

    return run


def _passes(element: Pass | Nest) -> Iterator[Pass]:
    if isinstance(element, Pass):
        yield element
    else:
        for inner in element.elements:
            yield from _passes(inner)


def _has_own_pass(element: Pass | Nest) -> bool:
    return any(written.name in OWN_PASSES for written in _passes(element))


def _refused_by_mlir(element: Pass | Nest, complaint: str) -> UsageError:
    if unknown := re.search(r"'([^']*)' does not refer to a registered pass", complaint):
        from difflib import get_close_matches

        notes = [
            Note(f"did you mean {name}?") for name in get_close_matches(unknown[1], OWN_PASSES)
        ]
        way_out = "--help lists the options; pipe through mlir-opt for a pass that only it has"
        return UsageError(f"unknown option or pass '{unknown[1]}'", notes=[*notes, Note(way_out)])
    if restricted := re.search(r"pass '([^']+)' restricted to '([^']+)'", complaint):
        way_out = f"wrap it in {restricted[2]}(...)"
        return UsageError(f"{restricted[1]} runs only on {restricted[2]}", notes=[Note(way_out)])
    way_out = "mlir-opt --help lists the options of MLIR's passes"
    return UsageError(f"MLIR does not accept {element}", notes=[Note(way_out)])
