"""Fits a module to a size, for the commands and for the library.

Invariant: the module is changed only if the size is met, and only if it did not meet it before.
"""

from typing import Any, Literal

from insitu.api.keywords import options_of
from insitu.api.steps import verified
from insitu.explain.wording import bytes_in, exact_size_text
from insitu.fitting.outcome import Fitted
from insitu.source import Input
from insitu.support.bindings import IrModule, IrOperation
from insitu.support.editing import swap_bodies
from insitu.support.errors import InsituError, Note, SourceLocation, place_of, refusal
from insitu.support.options import Options

Size = int | Literal["min"]


def fit(module: IrModule, size: int | str, **options: Any) -> Fitted:
    """Changes `module`, on tensors, until bufferizing it with these options peaks within `size`.

    That is a number of bytes, a text such as "2MiB", or "min".
    """
    root, wanted = verified(module), size_in(size)
    if wanted is None:
        raise InsituError(f'size must be a number of bytes, such as "2MiB", or "min", not {size!r}')
    if root.name != "builtin.module":
        raise refusal(root, f"expected a module, got '{root.name}'", "fit the module around it")
    return fit_root(root, wanted, options_of(options), Input("", b""))


def size_in(given: object) -> Size | None:
    if isinstance(given, str):
        return "min" if given == "min" else bytes_in(given)
    return given if type(given) is int and given >= 0 else None


def fit_root(root: IrOperation, size: Size, options: Options, origin: Input) -> Fitted:
    """`origin` is the text that the module was read from, for the names of its tensors."""
    # These bring in NumPy, which most runs never need.
    from insitu.explain.budgets import holders_of_peak
    from insitu.explain.listing import Listing
    from insitu.fitting.bisection import search

    fitted, changed, stats = search(root, size, options)
    place = SourceLocation(origin.name) if origin.name else place_of(root.location)
    if size != "min" and fitted.unknown:
        message = f"the peak is unknown, so it cannot be fitted to {exact_size_text(size)}"
        way_out = Note("fit a version with static sizes, or ask for 'min'")
        raise InsituError(message, place, [Note(fitted.unknown), way_out])
    if size != "min" and fitted.peak > size:
        lowest = f"the lowest peak that was found is {exact_size_text(fitted.peak)}"
        notes = [*holders_of_peak(stats, Listing(origin)), *_ways_out(fitted, options)]
        raise InsituError(f"cannot fit in {exact_size_text(size)}: {lowest}", place, notes)
    if fitted.changes:
        swap_bodies(root, changed)
    return fitted


def _ways_out(fitted: Fitted, options: Options) -> list[Note]:
    ways = [Note(f"ask for {fitted.peak} bytes or more, or for 'min'")]
    if not options.donate:
        ways.append(Note("--donate lets results and strips overwrite the arguments"))
    return ways
