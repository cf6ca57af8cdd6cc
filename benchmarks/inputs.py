"""Finds the real models and packing problems, which lie beside the repository and may be absent."""

from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
MODELS = SHARED / "models"
PACKING_PROBLEMS = SHARED / "packing"


def real_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(MODELS.glob("*.mlir"))}
