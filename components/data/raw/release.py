"""What the converter of a release provides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from components.data.text_files import read_lines
from components.errors import BadInput
from components.files import paths_in

POINT_FIELDS = ("coord", "color", "normal")
# Of a scan's text and JSON files.
SCAN_MEGABYTES = 2000
# In metres from the origin. These are rooms, so a point beyond it is damage, and chunks would be cut all the way there.
REACH = 1000


class Folder(NamedTuple):
    """One scene or chunk, as it is to be saved."""

    name: str
    """Its path from the dataset's root."""
    fields: dict[str, np.ndarray]
    notes: tuple[str, ...] = ()
    """What the user should know about it, such as a repair."""


@dataclass(frozen=True)
class Scan:
    name: str
    """The folder of its whole scene."""
    convert: Callable[[], Iterator[Folder]]
    """Yields its folders, the whole scene last, or raises `BadInput`. It is sent to another process."""
    also: tuple[str, ...] = ()
    """Other folders that are there once it has been converted."""
    formerly: str = ""
    """Where it was put if it was converted before its split was known."""


@dataclass(frozen=True)
class Release:
    scans: list[Scan]
    fields: tuple[str, ...]
    """The arrays in every folder."""
    notes: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    """Text to keep in the root, by file name."""


def assign_splits(scans: Path, lists: dict[str, Path]) -> tuple[dict[str, str], list[str]]:
    """Return the split of each folder in `scans` that a list names, and notes on where the two differ."""
    listed: dict[str, str] = {}
    for split, path in lists.items():
        for number, scan in read_lines(path):
            if listed.setdefault(scan, split) != split:
                raise BadInput(f"{path}, line {number}: {scan} is also in {lists[listed[scan]].name}")
    present, names = set(folders_in(scans)), " or ".join(path.name for path in lists.values())
    if not present & listed.keys():
        raise BadInput(f"{scans}: holds no scan that {names} names")
    differences = {
        f"Listed, but not in {scans}": listed.keys() - present,
        f"Left out, as not in {names}": present - {*listed},
    }
    notes = [f"{what}: {len(odd)}, such as {min(odd)!r}." for what, odd in differences.items() if odd]
    return {scan: listed[scan] for scan in sorted(present & listed.keys())}, notes


def folders_in(folder: Path) -> list[str]:
    if not (names := [path.name for path in paths_in(folder) if path.is_dir()]):
        raise BadInput(f"there is no scan in {folder}. Name the folder that holds {folder.name}/")
    return names
