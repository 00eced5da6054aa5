"""E57, through pye57's bindings to libE57Format."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from components.data.formats.columns import COLOUR, COORD, NORMAL, Columns, named, scan_of
from components.data.formats.scan import Scan
from components.data.formats.units import declared_by_text

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
EXTENSION = "anyshot3d"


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
    from scipy.spatial.transform import Rotation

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
    rotation = Rotation.from_quat(_pose_part(header.node, "rotation", "xyzw") or [0, 0, 0, 1]).as_matrix()
    translation = _pose_part(header.node, "translation", "xyz") or [0, 0, 0]
    columns |= zip(COORD[0], (coord @ rotation.T + translation).T, strict=True)
    if normals := named(columns, NORMAL):
        columns |= zip(NORMAL[0], rotation @ np.stack([columns.pop(name) for name in normals]), strict=True)
    columns |= {name: columns.pop(own) for name in COLOUR[0] if (own := f"color{name.title()}") in columns}
    return columns | {"scan": np.full(len(coord), index, dtype=np.int32)}


def _pose_part(scan: Any, part: str, names: str) -> list[float]:
    """Return the values by name, or none if all are absent or zero. pye57 takes them in whatever order they come."""
    if not (scan.isDefined("pose") and scan["pose"].isDefined(part)):
        return []
    values = [scan["pose"][part][name].value() for name in names]
    return values if any(values) else []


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


def copy(source: Path, target: Path, added: Columns) -> None:
    """Copy the whole tree, with its poses and images. The new fields are an extension, as the standard asks."""
    from pye57 import E57, libe57

    with E57(str(source)) as file:
        old, new = file.image_file, libe57.ImageFile(str(target), "w")
        try:
            known = {old.extensionsPrefix(index): old.extensionsUri(index) for index in range(old.extensionsCount())}
            for prefix, uri in ({"": libe57.E57_V1_0_URI} | known | {EXTENSION: f"urn:{EXTENSION}"}).items():
                new.extensionsAdd(prefix, uri)
            vectors, blobs = _copy_tree(file.root, new)
            done = 0
            for before, after in vectors:
                columns = read_records(old, before)
                if re.fullmatch(r"/data3D/\d+/points", before.pathName()):
                    rows = slice(done, done := done + before.childCount())
                    columns |= {f"{EXTENSION}:{name}": values[rows].astype(float) for name, values in added.items()}
                _write_records(new, after, columns, before.childCount())
            for before, after in blobs:
                data = np.empty(before.byteCount(), dtype=np.uint8)
                before.read(data, 0, len(data))
                after.write(data, 0, len(data))
        finally:
            new.close()


def _copy_tree(root: Any, image: Any) -> tuple[list[tuple[Any, Any]], list[tuple[Any, Any]]]:
    """Copy all but the records and the blobs, whose old and new nodes are returned."""
    from pye57 import libe57
    from pye57.utils import copy_node, get_fields

    vectors: list[tuple[Any, Any]] = []
    blobs: list[tuple[Any, Any]] = []

    def copied(node: Any) -> Any:
        new, own_vectors, own_blobs = copy_node(node, image)
        vectors.extend((pair["in"], pair["out"]) for pair in own_vectors)
        blobs.extend((pair["in"], pair["out"]) for pair in own_blobs)
        return new

    def fill(new: Any, old: Any, but: str) -> Any:
        for name in get_fields(old):
            if name != but:
                new.set(name, copied(old[name]))
        return new

    scans = libe57.VectorNode(image, True)
    for old in (root["data3D"][index] for index in range(len(root["data3D"]))):
        prototype = copied(libe57.StructureNode(old["points"].prototype()))
        fields = {"label": libe57.IntegerNode(image, 0, -1, 2**15), "confidence": libe57.FloatNode(image, 0.0)}
        for name, node in fields.items():
            if not prototype.isDefined(f"{EXTENSION}:{name}"):
                prototype.set(f"{EXTENSION}:{name}", node)
        points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
        vectors.append((old["points"], points))
        scan = fill(libe57.StructureNode(image), old, but="points")
        scan.set("points", points)
        scans.append(scan)
    fill(image.root(), root, but="data3D").set("data3D", scans)
    return vectors, blobs


def _write_records(image: Any, vector: Any, columns: Columns, count: int) -> None:
    if count:
        writer = vector.writer(_buffers(image, columns))
        writer.write(count)
        writer.close()
