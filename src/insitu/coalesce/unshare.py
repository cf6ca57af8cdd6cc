"""Gives each user of an empty or filled tensor a buffer of its own.

An exporter's CSE makes all layers share one `tensor.empty` and one fill. Neither has contents worth
sharing, and tying their users to one buffer only costs copies and memory.
"""

from insitu.program.nodes import Contents, Function, Operand, Origin, Priority, Value
from insitu.program.views import Slice


def unshare(function: Function) -> None:
    for value in function.values:
        if value.fill and value.type.is_static:
            for use in value.uses:
                if use.lands is not None and use.priority is not Priority.NEVER:
                    use.contents, use.needed = Contents.RECOMPUTE, False  # right where it lands
        if not (value.undefined or value.fill) or not _is_made_from_nothing(value):
            continue
        if any(use.targets and isinstance(use.targets[0].view, Slice) for use in value.uses):
            continue  # Tiles are cut from it, so it serves as one buffer.
        kept = []
        for use in value.uses:
            if _can_detach(use):
                use.priority = Priority.NEVER
            else:
                kept.append(use)
        value.uses = kept


def _is_made_from_nothing(value: Value) -> bool:
    """Whether a buffer like this value's can be made anywhere, and nobody expects it in one."""
    if not value.type.is_static and value.sizes is None:
        return False
    source = value.source
    if source is None:
        return value.origin is Origin.CONSTANT
    return source.priority is Priority.NEVER and source.reason is None


def _can_detach(use: Operand) -> bool:
    if use.priority not in (Priority.NORMAL, Priority.EDGE) or use.unbufferized:
        return False
    return use.writes or (use.value.undefined and bool(use.targets))
