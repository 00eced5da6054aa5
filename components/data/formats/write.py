"""Writes a scan again, with a label and a confidence for each point."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from components.data.formats import arrays, e57, las, pcd, ply, text
from components.data.formats.columns import Columns
from components.data.formats.labelled import ADDED, plain_columns, with_added
from components.data.formats.read import ROOM, format_of, read_scan
from components.data.formats.settings import Format


def suffix_for(source: Path, wanted: Format | None) -> str:
    """By default the source's own. KITTI's format and a folder of arrays open in no viewer, so those become PLY."""
    if wanted:
        return f".{wanted}"
    return ".ply" if format_of(source) in ("KITTI", ROOM) else source.suffix


def write_labelled(
    source: Path,
    target: Path,
    wanted: Format | None,
    blocks: Iterable[tuple[np.ndarray, np.ndarray]],
    columns: Sequence[str] | None = None,
    codes: np.ndarray | None = None,
) -> list[str]:
    """Write `blocks` of labels and confidences, and return the names of the fields that the format cannot hold.

    `codes` has the value of LAS's classification for each class.
    """
    kind, suffix = format_of(source), suffix_for(source, wanted).lower()
    if wanted == "npy":
        np.save(target, np.concatenate([label for label, _ in blocks]))
        return []
    if kind == "LAS" and suffix in (".las", ".laz"):
        las.copy(source, target, blocks, codes)
        return []
    added: Columns = dict(zip(ADDED, map(np.concatenate, zip(*blocks, strict=True)), strict=True))
    if kind == "text" and not wanted:
        text.copy(source, target, added, columns)
    elif kind != "text" and suffix == source.suffix.lower() and source.is_file():
        {"PLY": ply.copy, "PCD": pcd.copy, "E57": e57.copy}.get(kind, arrays.copy)(source, target, added)
    else:
        scan = read_scan(source, columns)
        table = with_added(plain_columns(scan, text=suffix == ".csv"), added)
        if suffix in (".las", ".laz"):
            las.write(target, table, scan.declared, codes)
        else:
            {".ply": ply.write, ".pcd": pcd.write, ".csv": text.write}[suffix](target, table, scan.declared)
        return [name for name, values in scan.fields.items() if values.dtype.kind not in "biuf" and suffix != ".csv"]
    return []
