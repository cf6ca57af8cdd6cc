"""Lets a command watch the stages of a run."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str], None]
"""Called with the name of each stage as it begins."""


def unwatched(stage: str) -> None:
    """Nobody is watching."""
