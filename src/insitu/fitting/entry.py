"""Fits a module to a size, for the commands and for the library.

Invariant: the module is changed only if the size is met, and only if it did not meet it before.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from insitu.api.keywords import options_of
from insitu.api.steps import make_plan, verified
from insitu.explain.wording import bytes_in, exact_size_text, size_text
from insitu.fitting.outcome import CUT_SHORT, Fitted
from insitu.source import Input
from insitu.support.bindings import IrModule, IrOperation
from insitu.support.editing import children_of, swap_bodies
from insitu.support.errors import InsituError, Note, SourceLocation, place_of, refusal
from insitu.support.options import Options

Size = int | Literal["min"]
_NO_TEXT = Input("", b"")
_ISOLATED = ("builtin.module", "func.func")  # Their bodies use no value from outside.


def fit(module: IrModule, size: int | str, **options: Any) -> Fitted:
    """Changes `module`, on tensors, until bufferizing it with these options peaks within `size`.

    That is a number of bytes, a text such as "2MiB", or "min".
    """
    root, wanted = verified(module), size_in(size)
    if wanted is None:
        raise InsituError(f'size must be a number of bytes, such as "2MiB", or "min", not {size!r}')
    return fit_root(root, wanted, options_of(options))


def size_in(given: object) -> Size | None:
    if isinstance(given, str):
        return "min" if given == "min" else bytes_in(given)
    return given if type(given) is int and given >= 0 else None


def fit_root(root: IrOperation, size: Size, options: Options, origin: Input = _NO_TEXT) -> Fitted:
    """`origin` is the text that the module was read from, for the names of its tensors."""
    if root.name != "builtin.module":
        raise refusal(root, f"expected a module, got '{root.name}'", "fit the module around it")
    from insitu.fitting.bisection import search  # It brings in NumPy, which most runs never need.

    fitted, changed = search(root, size, options)
    place = SourceLocation(origin.name) if origin.name else place_of(root.location)
    if size != "min" and fitted.unknown:
        message = f"the peak is unknown, so it cannot be fitted to {exact_size_text(size)}"
        way_out = Note("fit a version with static sizes, or ask for 'min'")
        raise InsituError(message, place, [Note(fitted.unknown), way_out])
    if size != "min" and fitted.peak > size:
        lowest = f"the lowest peak that was found is {exact_size_text(fitted.peak)}"
        notes = [*_holders(changed, fitted.peak, options, origin), *_ways_out(fitted, options)]
        raise InsituError(f"cannot fit in {exact_size_text(size)}: {lowest}", place, notes)
    if fitted.changes:
        _take_bodies(root, changed)
    return fitted


def _take_bodies(old: IrOperation, new: IrOperation) -> None:
    """Moves the new bodies into the old functions, so that the caller's handles stay valid."""
    olds, news = ([op for op in children_of(each) if len(op.regions)] for each in (old, new))
    if old.name == "builtin.module" and all(op.name in _ISOLATED for op in olds):
        for pair in zip(olds, news, strict=True):
            _take_bodies(*pair)
    else:
        swap_bodies(old, new)


def _holders(root: IrOperation, peak: int, options: Options, origin: Input) -> Iterator[Note]:
    """Lists what is live at the peak.

    It plans with no arena: at the peak of a plan that has one, the arena may be all but empty.
    """
    from insitu.explain.budgets import holders_of_peak
    from insitu.explain.listing import Listing
    from insitu.explain.stats import measure

    singly = replace(options, arena=False, out_params=False, workspace=False, extensions=())
    stats = measure(make_plan(root, singly))
    yield from holders_of_peak(stats, Listing(origin))
    if (rest := peak - stats.total.known_peak - stats.total.stack) > 0:
        yield Note(f"{size_text(rest)}: gaps between buffers, and room that is set aside early")


def _ways_out(fitted: Fitted, options: Options) -> list[Note]:
    ways = [Note(CUT_SHORT)] if fitted.is_cut_short else []
    ways.append(Note(f"ask for {fitted.peak} bytes or more"))
    if not options.donate:
        ways.append(Note("--donate lets results and strips overwrite the arguments"))
    return ways
