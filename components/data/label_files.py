"""A file of labels that lies beside a scan."""

from pathlib import Path

import numpy as np

from components.data.array_files import read_array
from components.data.text_files import read_text
from components.refusals import refusing


def read_values(path: Path) -> np.ndarray:
    kinds = "a .npy array of numbers, a SemanticKITTI .label file, or text with one number on each line"
    with refusing(f"{path}: cannot be read as labels, which are {kinds}"):
        if path.suffix.lower() == ".npy":
            values = read_array(path)
            if values.dtype.kind not in "biuf":
                raise ValueError(f"it holds {values.dtype}")
            return values
        if path.suffix.lower() == ".label":
            # SemanticKITTI keeps the instance in the high 16 bits.
            return np.frombuffer(path.read_bytes(), "<u4") & 0xFFFF
        return np.array(read_text(path).split(), dtype=np.float64)
