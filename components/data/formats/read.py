"""Reads a scan of any supported format."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from components.data.formats import arrays, e57, las, pcd, ply, text
from components.data.formats.scan import Scan
from components.errors import BadInput
from components.refusals import refusing

SUFFIXES = {
    **dict.fromkeys((".las", ".laz"), "LAS"),
    ".ply": "PLY",
    ".pcd": "PCD",
    ".e57": "E57",
    **dict.fromkeys((".xyz", ".pts", ".csv", ".txt", ".tsv", ".asc", ".xyzrgb", ".xyzn"), "text"),
    ".npy": "NumPy",
    ".npz": "NumPy archive",
    ".bin": "KITTI",
}
SIGNATURES = {
    "LAS": (b"LASF",),
    "PLY": (b"ply\n", b"ply\r"),
    "PCD": (b"# .PCD", b"VERSION .7", b"VERSION 0.7"),
    "E57": (b"ASTM-E57",),
    "NumPy": (b"\x93NUMPY",),
    "NumPy archive": (b"PK\x03\x04",),
}
ROOM = "Pointcept"
DOUBT = "It may be cut short or damaged, or have the wrong extension"


def is_scan(path: Path) -> bool:
    """Whether the path is named like a scan, or is one scene's folder in Pointcept's layout."""
    return (path / "coord.npy").is_file() if path.is_dir() else path.suffix.lower() in SUFFIXES


def format_of(path: Path) -> str:
    """Return the format that the file's name gives, once its first bytes are seen to agree."""
    if path.is_dir():
        if not is_scan(path):
            raise BadInput(f"{path}: is a folder, with no coord.npy. Name the scans in it, as in {path / '*.laz'}")
        return ROOM
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    named = SUFFIXES.get(path.suffix.lower())
    found = next((kind for kind, signatures in SIGNATURES.items() if start.startswith(signatures)), None)
    if found and found != named and not (found == "NumPy archive" and not named):
        suffix = next(suffix for suffix, kind in SUFFIXES.items() if kind == found)
        raise BadInput(f"{path}: has the wrong extension. It starts as a {found} file does, so rename it to {suffix}")
    if named is None:
        raise BadInput(f"{path}: has none of the extensions of a scan, which are {', '.join(SUFFIXES)}")
    if not start:
        raise BadInput(f"{path}: is empty")
    if named == "KITTI" and re.fullmatch(rb"[\s -~]+", start):
        raise BadInput(f"{path}: has the wrong extension. It starts as text does, so rename it to .txt")
    # A PCD file may start with any comment.
    if not found and named in SIGNATURES and named != "PCD":
        raise BadInput(f"{path}: is no {named} file. It has the wrong extension, or its start is damaged")
    return named


def read_scan(path: Path, columns: Sequence[str] | None = None) -> Scan:
    """Read a whole scan. `columns` names those of a text or NumPy file, and other formats ignore it."""
    kind = format_of(path)
    with reading(path, kind):
        if kind == "text":
            return text.read(path, columns)
        if kind == "NumPy":
            return arrays.read_table(path, columns)
        readers = {"LAS": las.read, "PLY": ply.read, "PCD": pcd.read, "E57": e57.read, "KITTI": arrays.read_kitti}
        return readers.get(kind, arrays.read_named)(path)


def read_stretches(path: Path, columns: Sequence[str] | None = None) -> Iterator[Scan]:
    """Yield a scan in order, in at least one stretch. Only LAS and LAZ come in several, and so in bounded memory."""
    if format_of(path) != "LAS":
        yield read_scan(path, columns)
        return
    with reading(path, "LAS"):
        yield from las.stretches(path)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    with refusing(f"{path}: cannot be read as {kind}. {DOUBT}"):
        try:
            yield
        except MemoryError as error:
            advice = "Convert it to LAZ, unless it is damaged"
            raise BadInput(f"{path}: its points do not fit in memory. {advice}") from error
