"""Chains that are longer than the searches of `insitu.support.limits`, with a conflict between their ends."""

from insitu.program.meetings import FEW_WRITES
from insitu.support.limits import SearchLimits

from ..checksums import checksum
from ..memory import MemrefGlobal
from ..memrefs import any_memref, get_global, snapshot, subview
from ..outlining import outlined
from ..rules import statement, updated
from ..scalars import binary, index, indices_into, insert_at, scalar
from ..tensors import any_tensor
from ..values import Index, Memref, has_rows, is_nonempty
from ..windows import extract_slice, insert_slice, window_of_shape
from .accesses import any_store, store
from .geometry import rows, update_twin_window

LIMITS = SearchLimits()


def _past(b, limit):
    return range(limit + b.between(1, 10))


def _insert(b, tensor):
    return insert_at(b, scalar(b), tensor, indices_into(b, tensor.shape))


@statement("chains", weight=1)
def many_updates(b):
    latest = any_tensor(b, is_nonempty)
    if latest is None:
        return None
    versions = [latest]
    for _ in _past(b, 2 * LIMITS.update_chain):
        versions.append(_insert(b, versions[-1]))
    return updated(b, versions[-1]), checksum(b, b.pick(versions))


@statement("chains", weight=1)
def many_views(b):
    view = source = any_tensor(b, has_rows)
    if source is None:
        return None
    for _ in _past(b, max(LIMITS.view_depth, LIMITS.view_users)):
        drops = view.shape[0] > 1 and b.chance(0.1)
        view = extract_slice(b, view, rows(b, view, b.below(1 + drops), view.shape[0] - drops))
    changed, kept = b.shuffled([view, source])
    return updated(b, changed), checksum(b, kept)


@statement("chains", weight=2)
def many_tiles(b):
    """They are all in use at once. Some overlap, and some are taken from an older version."""
    source = any_tensor(b, has_rows)
    if source is None:
        return None
    room, versions, parts = source.shape[0], [source], []
    base = index(b, 1, varying=1) if room > 1 and b.chance(0.4) else None
    room -= base is not None
    for offset in b.shuffled([*range(room)] * b.between(1, 2))[: 2 * FEW_WRITES]:
        stride = b.between(2, 3) if b.chance(0.2) else 1
        count = 1 + (offset + stride < room and b.chance(0.3))
        if base is not None:
            offset = binary(b, "addi", base, b.constant(offset), Index(offset, offset + 1))
        window = rows(b, source, offset, count, stride)
        parts.append((updated(b, extract_slice(b, b.pick(versions), window)), window))
        if b.chance(0.2):
            part, window = parts.pop(b.below(len(parts)))
            versions.append(insert_slice(b, part, versions[-1], window))
    for part, window in b.shuffled(parts):
        versions.append(insert_slice(b, part, versions[-1], window))
    late = extract_slice(b, b.pick(versions), rows(b, source, b.below(room), 1))
    return versions[-1], checksum(b, late)


@statement("chains", weight=1)
def many_nested_updates(b):
    """Each slice goes back where it came from, or now and then beside that."""
    inner, outers = any_tensor(b, has_rows), []
    if inner is None:
        return None
    for _ in _past(b, FEW_WRITES):
        drops = inner.shape[0] > 1 and b.chance(0.5)
        window, beside = (
            rows(b, inner, index(b, int(drops)), inner.shape[0] - drops) for _ in "ab"
        )
        outers.append((inner, beside if b.chance(0.1) else window))
        inner = extract_slice(b, inner, window)
        inner = _insert(b, inner) if b.chance(0.6) else inner
    for outer, window in reversed(outers):
        inner = insert_slice(b, inner, _insert(b, outer) if b.chance(0.1) else outer, window)
    return inner


@statement("chains", weight=1)
def many_memref_views(b):
    if "memref_views" not in b.features or not (memref := any_memref(b, mutable=True)).rank:
        return None
    view, sizes = memref, memref.type.sizes
    for _ in _past(b, 2 * LIMITS.view_depth):
        view = subview(b, view, window_of_shape(b, sizes, sizes))
    changed, kept = b.shuffled([view, memref])
    tensor = snapshot(b, kept)
    any_store(b, changed)
    return tensor


@statement("chains", weight=1)
def many_index_ops(b):
    def disguised(offset):
        bounds = offset.type
        for _ in _past(b, max(LIMITS.index_depth, LIMITS.hoisted_ops) // 2):
            term = index(b, 3, varying=0.3)
            larger = binary(b, "addi", offset, term, Index(0, bounds.high + 3))
            offset = binary(b, "subi", larger, term, bounds)
        return offset

    return update_twin_window(b, disguised)


@statement("chains", weight=1)
def many_blocks(b):
    if not b.scope.allows_branches or "cf" not in b.features:
        return None
    old = any_tensor(b)
    new = updated(b, old)
    for _ in _past(b, LIMITS.path_blocks):
        label = b.name("^next")
        b.write(f"cf.br {label}", f"{label}:")
    return new, checksum(b, old)


@statement("chains", weight=1)
def many_calls(b):
    """A tensor is updated, or its memref stored to, at the bottom of a deep stack."""

    def descend(depth, act, operand):
        if depth == 0:
            return act(operand)
        return outlined(b, lambda inner: descend(depth - 1, act, inner), operand)

    depth = len(_past(b, 8))
    if b.maybe("accesses", 0.5):
        memref = any_memref(b, mutable=True)
        tensor = snapshot(b, memref)
        descend(depth, lambda inner: any_store(b, inner), memref)
        return tensor
    old = any_tensor(b, has_rows)
    return old and (*descend(depth, lambda inner: [_insert(b, inner)], old), checksum(b, old))


@statement("chains", weight=1)
def many_globals(b):
    """A callee stores to more globals than a summary lists, and last to one that holds a tensor."""
    if b.scope.parallel or not b.maybe("memref_globals", 0.3):
        return None
    type = Memref((), root=b.name("r"))
    variables = [
        MemrefGlobal(b.name("g"), type, b.numbers(())) for _ in _past(b, LIMITS.summary_globals)
    ]
    b.memref_globals += variables

    def store_to_all():
        for variable in variables:
            store(b, get_global(b, variable))

    tensor = snapshot(b, get_global(b, b.pick(variables[-3:])))
    outlined(b, store_to_all)
    return tensor
