"""LAS and LAZ, through laspy."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from components.data.formats.columns import COLOUR, Columns, peak, scan_of
from components.data.formats.scan import Declared, Scan
from components.data.formats.units import METRES, declared_by_crs, declared_by_text
from components.errors import BadInput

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

    with laspy.open(path) as reader:
        header = reader.header
    held = (path.stat().st_size - header.offset_to_point_data) // header.point_format.size
    if not header.are_points_compressed and held < header.point_count:
        raise BadInput(f"{path}: is cut short. It holds {max(held, 0):,} of its {header.point_count:,} points")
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
