"""The traits and models of the built-in ops, one file a dialect.

Importing this package declares them all, so a new file needs no entry anywhere.
"""

from importlib import import_module
from pkgutil import iter_modules

from insitu.program.models import REGISTRY

for module in iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")
REGISTRY.is_open = True
