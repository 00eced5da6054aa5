"""A file of labels that lies beside a scan."""

import io
from pathlib import Path

import numpy as np

from components.data.text_files import read_text
from components.errors import BadInput


def read_values(path: Path) -> np.ndarray:
    try:
        if path.suffix.lower() == ".npy":
            return np.load(io.BytesIO(path.read_bytes()), allow_pickle=False)
        if path.suffix.lower() == ".label":
            # SemanticKITTI keeps the instance in the high 16 bits.
            return np.frombuffer(path.read_bytes(), "<u4") & 0xFFFF
        return np.array(read_text(path).split(), dtype=np.float64)
    except (ValueError, EOFError) as error:
        kinds = "a .npy array, a SemanticKITTI .label file, or text with one number on each line"
        raise BadInput(f"{path}: cannot be read as labels, which are {kinds} ({str(error)[:100]})") from error
