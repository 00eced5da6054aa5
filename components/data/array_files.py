"""Reads `.npy` files, on this machine or in a bucket."""

from pathlib import Path

import numpy as np

from components.files import local_file
from components.refusals import refusing


def read_array(path: Path) -> np.ndarray:
    with local_file(path) as copy, refusing(f"{path}: not a readable .npy file"), copy.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)
