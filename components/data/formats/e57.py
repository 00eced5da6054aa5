"""E57, through pye57's bindings to libE57Format."""

from pathlib import Path
from typing import Any

import numpy as np

from components.data.formats.columns import COLOUR, COORD, NORMAL, Columns, named, scan_of
from components.data.formats.scan import Scan
from components.data.formats.units import declared_by_text

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")


def read(path: Path) -> Scan:
    """All the file's scans, one after another and each moved by its pose. The field `scan` tells them apart."""
    from pye57 import E57

    with E57(str(path)) as file:
        scans = [_posed(file, index) for index in range(file.scan_count)]
        crs = file.root["coordinateMetadata"].value() if file.root.isDefined("coordinateMetadata") else ""
    names = dict.fromkeys([*COORD[0], *(name for scan in scans for name in scan)])
    columns = {
        name: np.concatenate([scan.get(name, np.zeros(len(scan["x"]))) for scan in scans] or [np.empty(0)])
        for name in names
    }
    return scan_of(str(path), columns, declared_by_text(crs))


def _posed(file: Any, index: int) -> Columns:
    from pye57.utils import convert_spherical_to_cartesian

    header = file.get_header(index)
    columns = read_records(file.image_file, header.points)
    if CARTESIAN[0] in columns:
        coord = np.stack([columns.pop(name) for name in CARTESIAN], axis=1)
        invalid = columns.get("cartesianInvalidState")
    else:
        coord = convert_spherical_to_cartesian(np.stack([columns.pop(name) for name in SPHERICAL], axis=1))
        invalid = columns.get("sphericalInvalidState")
    if invalid is not None:
        coord[invalid != 0] = np.nan
    rotation = header.rotation_matrix
    columns |= zip(COORD[0], (coord @ rotation.T + header.translation).T, strict=True)
    if normals := named(columns, NORMAL):
        columns |= zip(NORMAL[0], rotation @ np.stack([columns.pop(name) for name in normals]), strict=True)
    columns |= {name: columns.pop(own) for name in COLOUR[0] if (own := f"color{name.title()}") in columns}
    return columns | {"scan": np.full(len(coord), index, dtype=np.int32)}


def read_records(image: Any, vector: Any) -> Columns:
    """Read every numeric field as float64. pye57's own reader knows only some fields, and only 8-bit colour."""
    from pye57 import libe57
    from pye57.utils import get_fields

    prototype = libe57.StructureNode(vector.prototype())
    numeric = (libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode)
    names = [name for name in get_fields(prototype) if isinstance(prototype[name], numeric)]
    columns = {name: np.zeros(vector.childCount()) for name in names}
    if vector.childCount():
        reader = vector.reader(_buffers(image, columns))
        reader.read()
        reader.close()
    return columns


def _buffers(image: Any, columns: Columns) -> Any:
    from pye57 import libe57

    buffers = libe57.VectorSourceDestBuffer()
    for name, values in columns.items():
        buffers.append(libe57.SourceDestBuffer(image, name, values, len(values), True, True))
    return buffers
