"""Finds the real models and packing problems, which lie beside the repository and may be absent."""

from collections.abc import Collection
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
MODELS = SHARED / "models"
PACKING_PROBLEMS = SHARED / "packing"


def real_models(only: Collection[str] = ()) -> dict[str, Path]:
    paths = sorted(MODELS.glob("*.mlir"))
    return {path.stem: path for path in paths if not only or path.stem in only}


def tiny_models() -> list[Path]:
    """Unlike the full-size ones, these have data for their weights, and recorded arrays."""
    return sorted(MODELS.glob("tiny/*.mlir"))


def is_dynamic(text: str) -> bool:
    return "tensor<?" in text
