"""Per-point features in a folder, one `.npy` file a scene. Imports no torch."""

import math
from pathlib import Path

import numpy as np

from components.errors import BadInput
from components.files import local_file
from components.refusals import refusing


def feature_file(folder: Path, scene: str) -> Path:
    return folder / f"{scene}.npy"


def check_features(path: Path, width: int) -> None:
    """Refuse a file that does not hold (N, width) floats, having read its header alone."""
    with refusing(f"{path} is not a whole .npy file of numbers"), path.open("rb") as file:
        is_first = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if path.stat().st_size < file.tell() + math.prod(shape) * dtype.itemsize or dtype.hasobject:
            raise ValueError("it holds objects" if dtype.hasobject else "it ends early")
    if dtype.kind != "f" or len(shape) != 2 or shape[1] != width:
        raise BadInput(
            f"{path} must hold floats of shape (points, {width}), as wide as the class vectors, "
            f"but holds {dtype} {shape}"
        )


def read_features(path: Path, points: int, width: int) -> np.ndarray:
    """Return the (points, width) features as float16."""
    with local_file(path) as file:
        check_features(file, width)
        stored = np.lib.format.open_memmap(file, mode="r")
    if len(stored) != points:
        raise BadInput(f"{path} has {len(stored):,} rows, but its scene has {points:,} points")
    with np.errstate(over="ignore"):
        feat = np.array(stored, dtype=np.float16, order="C")
    if not (finite := np.isfinite(feat).all(axis=1)).all():
        raise BadInput(f"{path}: row {finite.argmin()} is not finite, or is too large for 16 bits")
    return feat
