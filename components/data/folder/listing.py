"""Which files a folder has, and which of them each split names. No scan is opened."""

from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import get_args

from components.data.formats.read import SUFFIXES
from components.data.settings import FolderSettings, Split
from components.errors import suggest
from components.files import files_under
from components.settings import BadSetting


def root_of(data: FolderSettings) -> Path:
    if data.root is None:
        raise BadSetting("root", "is not set. Name the folder of scans, as in data.root=scans")
    return data.root


def files_of(data: FolderSettings, scan: str) -> list[Path]:
    """Return a scan's file and then, if labels lie beside the scans, that of its labels."""
    path = root_of(data) / scan
    return [path, path.parent / (path.stem + data.label_file)] if data.label_file else [path]


def scans_by_split(data: FolderSettings) -> dict[Split, list[str]]:
    """Return the scans that each split names, from the root. A share may yet be taken from those of `train`."""
    scans, split_of = _scans(data), dict[str, Split]()
    for split in get_args(Split):
        for pattern in getattr(data, split):
            found = [scan for scan in scans if _matches(scan, pattern)]
            if not found:
                raise BadSetting(split, f"no scan in {data.root} matches {pattern!r}. {suggest(pattern, scans)}")
            for scan in found:
                if split_of.setdefault(scan, split) != split:
                    raise BadSetting(split, f"{scan} is also in data.{split_of[scan]}. A scan belongs to one split")
    if not data.train:
        split_of = {scan: split_of.get(scan, "train") for scan in scans}
    for scan in split_of if data.label_file else ():
        if not (labels := files_of(data, scan)[1]).is_file():
            raise BadSetting("label_file", f"{scan} has no labels beside it: there is no {labels}")
    return {split: [scan for scan in scans if split_of.get(scan) == split] for split in get_args(Split)}


def _scans(data: FolderSettings) -> list[str]:
    root = root_of(data)
    if not root.is_dir():
        raise BadSetting("root", f"there is no folder {root}")
    names = {path.relative_to(root).as_posix() for path in files_under(root) if path.suffix.lower() in SUFFIXES}
    if data.label_file:
        beside = {name: str(PurePosixPath(name).with_suffix("")) + data.label_file for name in names}
        names -= {labels for name, labels in beside.items() if labels != name}
    if not (scans := sorted(names)):
        raise BadSetting("root", f"{root} holds no scan. These extensions are read: {', '.join(sorted(SUFFIXES))}")
    if room := next((scan for scan in scans if scan.endswith("/coord.npy")), None):
        cause = f"{room} is one array of a scan, and here a scan is one file. Join each folder's arrays in a .npz"
        raise BadSetting("root", cause)
    return scans


def _matches(scan: str, pattern: str) -> bool:
    """A pattern names a scan with or without its extension, or a folder above it."""
    path, pattern = PurePosixPath(scan), str(PurePosixPath(pattern))
    names = map(str, (path, path.with_suffix(""), *path.parents[:-1]))
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)
