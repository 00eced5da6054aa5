"""`python -m components.data.rooms.practice DIR`: generated rooms as the LAS files that the tutorial starts from."""

import argparse
from itertools import count
from pathlib import Path

import numpy as np

from components.data.rooms.classes import ROOM_CLASSES
from components.data.rooms.room import generate_room
from components.randomness import stream

CODES = {"clutter": 0, "floor": 2, "wall": 3, "ceiling": 4, "chair": 5, "table": 6}
"""Every other class is 1."""
SCANS, POINTS = 14, 30_000
EXAMPLES = {"table": 5, "lamp": 3}
CUT_OUT = "table"
"""The other class is marked in whole scans."""
FEWEST_POINTS = 300


def write_las(
    path: Path, coord: np.ndarray, color: np.ndarray | None = None, epsg: int | None = None, **fields: np.ndarray
) -> Path:
    """Write (N, 3) points in whole millimetres, with 8-bit colours and LAS's own fields by name."""
    import laspy
    import pyproj

    header = laspy.LasHeader(version="1.4", point_format=6 if color is None else 7)
    header.scales, header.offsets = np.full(3, 0.001), np.floor(coord.min(axis=0))
    if epsg:
        header.add_crs(pyproj.CRS.from_epsg(epsg))
    las = laspy.LasData(header)
    las.xyz = coord
    if color is not None:
        las.red, las.green, las.blue = color.T.astype(np.uint16) * 257
    for name, values in fields.items():
        las[name] = values
    path.parent.mkdir(parents=True, exist_ok=True)
    las.write(path)
    return path


def write_practice(folder: Path) -> None:
    """Write labelled scans/, examples/ and an unlabelled new.las. No two of them show the same room."""
    rooms = (generate_room(stream(0, "practice", number), POINTS) for number in count())
    codes = np.array([CODES.get(name, 1) for name in ROOM_CLASSES], dtype=np.uint8)

    def having(*names: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        wanted = [ROOM_CLASSES.index(name) for name in names]
        return next(room for room in rooms if all((room[2] == label).sum() >= FEWEST_POINTS for label in wanted))

    for number in range(1, SCANS + 1):
        coord, color, label = next(rooms)
        write_las(folder / "scans" / f"scan_{number}.las", coord, color, classification=codes[label])
    for name, examples in EXAMPLES.items():
        for number in range(1, examples + 1):
            coord, color, label = having(name)
            own = label == ROOM_CLASSES.index(name)
            path = folder / "examples" / f"{name}_{number}.las"
            if name == CUT_OUT:
                write_las(path, coord[own], color[own])
            else:
                write_las(path, coord, color, user_data=own)
    write_las(folder / "new.las", *having("chair", *EXAMPLES)[:2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m components.data.rooms.practice", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder that does not exist yet")
    if (folder := parser.parse_args().folder).exists():
        parser.error(f"{folder} exists, and nothing is overwritten")
    write_practice(folder)
