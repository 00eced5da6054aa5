"""LAS and LAZ, through laspy."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from components.data.formats.columns import COLOUR, Columns, peak, scan_of
from components.data.formats.labelled import ADDED, kept_names
from components.data.formats.las_damage import check_points, check_records
from components.data.formats.scan import Declared, Scan
from components.data.formats.units import METRES, declared_by_crs, declared_by_text

STRETCH = 1_000_000
# GeoTIFF's keys, and EPSG's codes for units.
MODEL_KEY, LINEAR_KEY, VERTICAL_KEY = 1024, 3076, 4099
PROJECTED, GEOGRAPHIC = 1, 2
UNIT_CODES = {9001: "m", 9002: "ft", 9003: "us-ft", 9036: "km", 1025: "mm", 1033: "cm"}


def read(path: Path) -> Scan:
    header = header_of(path)
    [points] = records(path, max(header.point_count, 1))
    return scan_of(str(path), _columns(points), _declared(header))


def stretches(path: Path) -> Iterator[Scan]:
    header = header_of(path)
    declared, coloured = _declared(header), "red" in header.point_format.dimension_names
    top = _top_colour(path) if coloured and header.point_count > STRETCH else None
    for points in records(path, STRETCH):
        yield scan_of(str(path), _columns(points), declared, top)


def header_of(path: Path) -> Any:
    import laspy

    check_records(path)
    with laspy.open(path) as reader:
        header = reader.header
    check_points(path, header)
    return header


def records(path: Path, size: int) -> Iterator[Any]:
    """Yield the points as stored, in at least one stretch."""
    import laspy

    with laspy.open(path) as reader:
        for _ in range(0, max(reader.header.point_count, 1), size):
            yield reader.read_points(size)


def _columns(points: Any) -> Columns:
    names = ["x", "y", "z", *(name for name in points.point_format.dimension_names if name not in ("X", "Y", "Z"))]
    return {name: np.asarray(points[name]) for name in names}


def _top_colour(path: Path) -> float:
    """Many files keep 8 bits in the 16-bit fields, and a dark stretch of one that does not looks the same."""
    top = 0.0
    for points in records(path, STRETCH):
        top = max(top, *(peak(points[channel]) for channel in COLOUR[0]))
        if top > 255:
            break
    return top


def _declared(header: Any) -> Declared:
    """WKT holds where there is some. GeoTIFF's keys can give units even for a system that has no code."""
    stored = [*header.vlrs, *(header.evlrs or ())]
    wkt = next((record.string for record in stored if type(record).__name__ == "WktCoordinateSystemVlr"), "")
    declared = declared_by_text(wkt)
    for directory in header.vlrs.get("GeoKeyDirectoryVlr"):
        keys = {key.id: key.value_offset for key in directory.geo_keys}
        flat, vertical = (METRES.get(UNIT_CODES.get(keys.get(key, 0), "")) for key in (LINEAR_KEY, VERTICAL_KEY))
        if not declared.crs:
            crs = directory.parse_crs()
            # For a projection with no code, laspy gives the geographic system that it rests on.
            if crs and not (crs.is_geographic and keys.get(MODEL_KEY) == PROJECTED):
                declared = declared_by_crs(crs)
            degrees = declared.degrees or keys.get(MODEL_KEY) == GEOGRAPHIC
            declared = replace(declared, degrees=degrees, metres=None if degrees else flat or declared.metres)
        declared = replace(declared, vertical_metres=declared.vertical_metres or vertical)
    return declared


def highest_code(source: Path) -> int:
    """Return the highest classification that a LAS file's points can hold."""
    return 31 if header_of(source).point_format.id < 6 else 255


def copy(source: Path, target: Path, blocks: Iterable[tuple[np.ndarray, np.ndarray]], codes: np.ndarray | None) -> None:
    """Copy each point's bytes and add its label, a block at a time."""
    import laspy

    with laspy.open(source) as reader:
        header = deepcopy(reader.header)
        dimensions, names = header.point_format.dimensions, kept_names(header.point_format.dimension_names)
        # laspy forgets which value of a field stands for none.
        absent = {field.format_name(): field.no_data for field in _typed_fields(header)}
        dimensions[:] = [old._replace(name=names[old.name], no_data=absent.get(old.name)) for old in dimensions]
        _add_fields(header, ADDED)
        # COPC's index gives places in the file, which are about to change.
        for stored in (header.vlrs, header.evlrs or []):
            stored[:] = [record for record in stored if record.user_id != "copc"]
        with laspy.open(target, "w", header=header) as writer:
            for label, confidence in blocks:
                points = laspy.ScaleAwarePointRecord.zeros(len(label), header=header)
                old = _bytes(reader.read_points(len(label)))
                _bytes(points)[:, : old.shape[1]] = old
                points["label"], points["confidence"] = label, confidence
                if codes is not None:
                    points["classification"] = codes[label]
                writer.write_points(points)
            if header.evlrs:
                writer.write_evlrs(header.evlrs)


def write(target: Path, columns: Columns, declared: Declared, codes: np.ndarray | None) -> None:
    """LAS has no NaN, so a point that is not finite goes to the lowest corner and is marked as withheld."""
    import laspy

    columns = dict(columns)
    coord = np.stack([columns.pop(axis) for axis in "xyz"], axis=1, dtype=np.float64)
    finite = np.isfinite(coord).all(axis=1)
    low = coord[finite].min(axis=0) if finite.any() else np.zeros(3)
    coord[~finite] = low
    header = laspy.LasHeader(version="1.4", point_format=7 if "red" in columns else 6)
    header.offsets = np.floor(low)
    # The finest power of ten at which 32 bits span the points.
    reach = (coord - header.offsets).max(axis=0, initial=1)
    finest = [1e-9, 1e-9, 1e-6] if declared.degrees else 1e-6
    header.scales = np.maximum(10 ** np.ceil(np.log10(reach / (2**31 - 1))), finest)
    if declared.crs:
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(declared.crs))
    header.global_encoding.wkt = True
    columns |= {name: columns[name].astype(np.uint16) * 257 for name in COLOUR[0] if name in columns}
    standard = {dimension.name: dimension for dimension in header.point_format.dimensions}
    fitting = {name: values for name, values in columns.items() if name in standard and _fits(values, standard[name])}
    names = kept_names((name for name in columns if name not in fitting), standard)
    _add_fields(header, {new: columns[old].dtype for old, new in names.items()})
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(coord), header=header))
    data.x, data.y, data.z = coord.T
    data.return_number = data.number_of_returns = np.ones(len(coord), dtype=np.uint8)
    for name, values in columns.items():
        data[names.get(name, name)] = values.astype(standard[name].dtype or np.uint8) if name in fitting else values
    data.withheld = np.asarray(data.withheld) | ~finite
    if codes is not None:
        data.classification = np.where(finite, codes[columns["label"]], 0)
    data.write(target)


def _add_fields(header: Any, types: Mapping[str, np.dtype]) -> None:
    """Add extra bytes, and declare no range for any: laspy would give the first point's value as both of its ends."""
    import laspy

    header.add_extra_dims([laspy.ExtraBytesParams(name, dtype) for name, dtype in types.items()])
    for field in _typed_fields(header):
        field.options &= ~(field.MIN_BIT_MASK | field.MAX_BIT_MASK)


def _typed_fields(header: Any) -> list[Any]:
    """Return the descriptions of the extra bytes, but for those that are only bytes."""
    records = header.vlrs.get("ExtraBytesVlr")
    return [field for record in records for field in record.extra_bytes_structs if field.data_type]


def _bytes(points: Any) -> np.ndarray:
    return points.array.view(np.uint8).reshape(len(points), points.array.itemsize)


def _fits(values: np.ndarray, dimension: Any) -> bool:
    if dimension.name in ("X", "Y", "Z"):
        return False
    whole = (values >= dimension.min) & (values <= dimension.max) & (values == np.floor(values))
    return dimension.name == "gps_time" or bool(whole.all())
