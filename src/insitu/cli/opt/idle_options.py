"""Finds the options of a bufferize pass that have no effect, for want of another option."""

from collections.abc import Iterator

from insitu.schedules.own_passes import CONVENTIONS, given_options
from insitu.schedules.syntax import Nest, Pass
from insitu.support.options import Options

# Each option, and the one that it needs. `Options` cannot refuse these pairs: it does not know
# whether a value was asked for or is a default.
_NEEDS = {
    "reuse_buffers": "deallocate",
    "stack_limit": "deallocate",
    "fold_constants": "strided_views",
    "print_conflicts": "test_analysis_only",
    "dump_alias_sets": "test_analysis_only",
}


def idle_options(element: Pass | Nest) -> Iterator[str]:
    if isinstance(element, Nest):
        for inner in element.elements:
            yield from idle_options(inner)
    elif element.name in CONVENTIONS:
        given = given_options(element)
        options = Options(**CONVENTIONS[element.name] | given)
        for name, needed in _NEEDS.items():
            if given.get(name) and not getattr(options, needed):
                yield f"{name} has no effect without {needed}".replace("_", "-")
