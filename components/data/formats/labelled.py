"""What all writers of labelled scans share."""

import re
from collections.abc import Iterable

import numpy as np

from components.data.formats.columns import COLOUR, COORD, NORMAL, Columns
from components.data.formats.scan import Scan

ADDED = {"label": np.dtype(np.int32), "confidence": np.dtype(np.float32)}
"""The fields that are added to each point."""
ORIGINAL = "original_"


def kept_names(names: Iterable[str], taken: Iterable[str] = ADDED) -> dict[str, str]:
    """Return the name that each of a file's fields keeps. One whose name is `taken` gets a prefix."""
    kept, reserved = {name: name for name in names}, {name.lower() for name in taken}
    for name in kept:
        new = name
        while new.lower() in reserved or (new != name and new in kept.values()):
            new = ORIGINAL + new
        kept[name] = new
    return kept


def with_added(columns: Columns, added: Columns) -> Columns:
    return {new: columns[old] for old, new in kept_names(columns).items()} | added


def as_records(columns: Columns) -> np.ndarray:
    records = np.empty(len(next(iter(columns.values()))), [(k, v.dtype, v.shape[1:]) for k, v in columns.items()])
    for name, values in columns.items():
        records[name] = values
    return records


def plain_columns(scan: Scan, text: bool = False) -> Columns:
    """Return a scan as columns that any format can hold. Fields of text are left out, unless `text` can be held."""
    narrow = scan.coord.astype(np.float32)
    coord = narrow if np.array_equal(narrow, scan.coord, equal_nan=True) and not text else scan.coord
    columns: Columns = {}
    for names, values in ((COORD[0], coord), (COLOUR[0], scan.color), (NORMAL[0], scan.normal)):
        if values is not None:
            columns |= zip(names, values.T, strict=True)
    for name, values in scan.fields.items():
        if values.dtype.kind in "biuf" or text:
            parts = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
            for place, part in enumerate(parts):
                own = re.sub(r"\W", "_", name, flags=re.ASCII)[:20] + (f"_{place}" if len(parts) > 1 else "")
                while own in columns:
                    own += "_"
                columns[name if text and len(parts) == 1 and name not in columns else own] = _narrowed(part)
    return columns


def _narrowed(values: np.ndarray) -> np.ndarray:
    """PLY has no truth values, no half floats and no 64-bit integers."""
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    if values.dtype == np.float16:
        return values.astype(np.float32)
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        return values.astype(np.int32 if np.array_equal(values.astype(np.int32), values) else np.float64)
    return values
