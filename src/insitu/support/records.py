"""Immutable dataclasses that are cheap to make, for what is made once for each function."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

Record = TypeVar("Record")


@dataclass_transform(eq_default=False, frozen_default=True)
def record(cls: type[Record]) -> type[Record]:
    """The type checker refuses any write to a field.

    `frozen=True` would refuse it at run time too, but makes each object four times as slow to make.
    """
    return dataclass(slots=True, eq=False)(cls)
