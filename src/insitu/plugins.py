"""Loads users' op models."""

from collections.abc import Sequence


def load_plugins(paths: Sequence[str]) -> None:
    import runpy

    for path in paths:
        runpy.run_path(path)
