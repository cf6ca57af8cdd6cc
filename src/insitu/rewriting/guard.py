"""Rewrites with a way back, for when users' own hooks or lowerings take part and may fail."""

from insitu.bindings import IrOperation, bindings_of
from insitu.errors import InsituError, Note, place_of
from insitu.plan import Plan
from insitu.rewriting.module import apply_plan


def apply_guarded(plan: Plan) -> None:
    root, ir = plan.root, bindings_of(plan.root)
    backup = root.clone(ip=False)
    way_out = [Note("look at the custom hooks and op models; the module is unchanged")]
    try:
        apply_plan(plan)
        root.verify()
    except ir.MLIRError as error:
        _restore(root, backup)
        first = error.error_diagnostics[0]
        message = f"the rewritten module is not valid: {first.message}"
        raise InsituError(message, place_of(first.location), way_out) from error
    except Exception as error:
        _restore(root, backup)
        message = f"the rewrite failed with {type(error).__name__}: {error}"
        raise InsituError(message, place_of(root.location), way_out) from error
    finally:
        plan.is_applied = True  # Either way, the ops that it names are gone.
        backup.erase()


def _restore(root: IrOperation, backup: IrOperation) -> None:
    """Swaps the bodies, so that erasing the backup erases the broken one."""
    for broken, saved in zip(root.regions, backup.regions, strict=True):
        old, new = list(broken.blocks), list(saved.blocks)
        for block in new:
            block.append_to(broken)
        for block in old:
            block.append_to(saved)
