"""S3DIS: a text file for each object, with a row `x y z r g b` for each point."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from components.data.normals import estimate_normals
from components.data.raw.release import POINT_FIELDS, REACH, SCAN_MEGABYTES, Folder, Release, Scan
from components.data.settings import S3DISSettings
from components.data.text_files import check_size
from components.errors import BadInput
from components.files import paths_in

CLASSES = S3DISSettings.classes
STRAY = re.compile(rb"[^\t\n\r -~]+")


def release(raw: Path) -> Release:
    if not (rooms := [room for area in paths_in(raw, "Area_*") for room in paths_in(area) if room.is_dir()]):
        raise BadInput(f"there is no room in {raw}. Name the folder that holds Area_1/ to Area_6/")
    names = [room.relative_to(raw).as_posix() for room in rooms]
    return Release([Scan(name, partial(_convert, raw, name)) for name in names], (*POINT_FIELDS, "segment", "instance"))


def _convert(raw: Path, name: str) -> Iterator[Folder]:
    folder = raw / name / "Annotations"
    if not (paths := paths_in(folder, "*.txt")):
        raise BadInput(f"{folder}: holds no object's .txt file")
    objects, repairs = zip(*map(_read_object, paths), strict=True)
    kinds = [path.stem.partition("_")[0].lower() for path in paths]
    labels = [CLASSES.index(kind if kind in CLASSES else "clutter") for kind in kinds]
    rows = np.concatenate(objects)
    instance = np.arange(len(paths), dtype=np.int16).repeat([len(points) for points in objects])[:, None]
    fields: dict[str, np.ndarray] = {
        "coord": rows[:, :3].astype(np.float32),
        "color": np.rint(rows[:, 3:]).astype(np.uint8),
        "normal": estimate_normals(rows[:, :3]),
        "segment": np.array(labels, dtype=np.int16)[instance],
        "instance": instance,
    }
    yield Folder(name, fields, tuple(note for notes in repairs for note in notes))


def _read_object(path: Path) -> tuple[np.ndarray, list[str]]:
    """Return (N, 6) rows, and a note for each line that was repaired."""
    try:
        check_size(path, SCAN_MEGABYTES)
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    lines, notes = content.splitlines(), []
    for index, line in enumerate(lines if STRAY.search(content) else ()):
        if STRAY.search(line):
            # In the release, a stray byte stands either for a space or inside a number.
            spaced = STRAY.sub(b" ", line)
            lines[index] = spaced if len(spaced.split()) == 6 else STRAY.sub(b"", line)
            notes.append(f"{path}, line {index + 1}: has stray bytes, and was read as {lines[index].decode()!r}.")
    if not any(map(bytes.strip, lines)):
        raise BadInput(f"{path}: holds no point")
    if (rows := _parse(lines)) is None:
        number, line = next((n, line) for n, line in enumerate(lines, 1) if line.strip() and _parse([line]) is None)
        expected = f"x y z within {REACH:,} m of the origin, then r g b from 0 to 255"
        raise BadInput(f"{path}, line {number}: expected {expected}, found {line[:80].decode()!r}")
    return rows, notes


def _parse(lines: list[bytes]) -> np.ndarray | None:
    """Return (N, 6) rows, or None if any line is not a point."""
    try:
        rows = np.loadtxt(lines, ndmin=2, comments=None)
    except ValueError:
        return None
    coord, color = rows[:, :3], rows[:, 3:]
    valid = rows.shape[1] == 6 and np.abs(coord).max() <= REACH and color.min() >= 0 and color.max() <= 255
    return rows if valid else None
