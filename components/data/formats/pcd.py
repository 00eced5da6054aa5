"""PCD, through pypcd4."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from components.data.formats.columns import COLOUR, NORMAL, Columns, scan_of
from components.data.formats.labelled import as_records, kept_names, with_added
from components.data.formats.scan import Declared, Scan
from components.errors import BadInput

# How pypcd4 starts the random names that it gives to padding.
PADDING = "#$%&~~"
HEADER_BYTES = 2**14
ASCII = re.compile(rb"[\r\n][ \t]*DATA[ \t]+ascii")


def read(path: Path) -> Scan:
    cloud = _load(path)
    points = np.atleast_1d(cloud.pc_data)
    if len(points) != cloud.points:
        raise BadInput(f"{path}: is cut short or damaged. It holds {len(points):,} points, not {cloud.points:,}")
    return scan_of(str(path), {name: points[name] for name in cloud.fields if not name.startswith(PADDING)}, Declared())


def copy(source: Path, target: Path, added: Columns) -> None:
    """The grid and the viewpoint stay. The copy is binary, since as text a packed colour loses its bits."""
    from pypcd4 import Encoding, PointCloud

    cloud = _load(source)
    old, points = cloud.metadata, np.atleast_1d(cloud.pc_data)
    metadata = old.derive(
        fields=(*kept_names(old.fields).values(), *added),
        size=(*old.size, *(values.itemsize for values in added.values())),
        type=(*old.type, *(values.dtype.kind.upper() for values in added.values())),
        count=(*old.count, *(1 for _ in added)),
    )
    records = as_records(with_added({name: points[name] for name in cloud.fields}, added))
    PointCloud(metadata, records).save(target, Encoding.BINARY)


def write(target: Path, columns: Columns, _: Declared) -> None:
    from pypcd4 import Encoding, PointCloud

    normals = dict(zip(NORMAL[0], ("normal_x", "normal_y", "normal_z"), strict=True))
    columns = {normals.get(name, name): values for name, values in columns.items()}
    if columns.keys() >= set(COLOUR[0]):
        columns["rgb"] = PointCloud.encode_rgb([columns.pop(name) for name in COLOUR[0]])
    types = [values.dtype for values in columns.values()]
    PointCloud.from_points(list(columns.values()), list(columns), types).save(target, Encoding.BINARY)


def _load(path: Path) -> Any:
    """In ASCII files pypcd4 wants one space between values and none around them, which few writers keep to."""
    from pypcd4 import MetaData, PointCloud

    with path.open("rb") as file:
        if not ASCII.search(file.read(HEADER_BYTES)):
            return PointCloud.from_path(path)
    above, below = ASCII.split(path.read_bytes(), maxsplit=1)
    header = {words[0]: words for line in above.decode().splitlines() if (words := line.split())}
    lines = below.splitlines() if below.strip() else []
    if lines:
        _declare_whole_colours(header, lines)
    metadata = MetaData.parse_header([*map(" ".join, header.values()), "DATA ascii"])
    dtype = metadata.build_dtype()
    return PointCloud(metadata, np.loadtxt(lines, dtype) if lines and metadata.points else np.empty(0, dtype))


def _declare_whole_colours(header: dict[str, list[str]], lines: list[bytes]) -> None:
    """Some writers print a packed colour as an integer, under a header that calls it a float."""
    for place, name in enumerate(header["FIELDS"]):
        if name.lower() in ("rgb", "rgba") and header["TYPE"][place] == "F" and header["SIZE"][place] == "4":
            column = sum(map(int, header["COUNT"][1:place])) if "COUNT" in header else place - 1
            if all(word.isdigit() for line in lines for word in line.split()[column : column + 1]):
                header["TYPE"][place] = "U"
