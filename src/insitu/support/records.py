"""Immutable dataclasses that are cheap to make, for objects that a run makes in numbers."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

Record = TypeVar("Record")


@dataclass_transform(eq_default=False, frozen_default=True)
def record(cls: type[Record]) -> type[Record]:
    """A dataclass whose fields only the type checker protects from writes.

    `frozen=True` would do so at run time too, but makes each object four times as slow to make.
    """
    return dataclass(slots=True, eq=False)(cls)
