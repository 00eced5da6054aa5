"""Units and coordinate systems, as files spell them."""

import re
from collections.abc import Iterable
from dataclasses import replace
from math import isclose
from typing import Any, cast

from components.data.formats.scan import Declared
from components.data.formats.settings import Up

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "in": 0.0254, "ft": 0.3048, "us-ft": 1200 / 3937}
SPELLINGS = {
    "m": r"m|met(er|re)s?",
    "cm": r"cm|centimet(er|re)s?",
    "mm": r"mm|millimet(er|re)s?",
    "km": r"km|kilomet(er|re)s?",
    "in": r"in|inch(es)?",
    "ft": r"ft|f(oo|ee)t",
    "us-ft": r"us[- ]?ft|ftus|us survey f(oo|ee)t",
}


def metres_in(unit: str) -> float | None:
    """Return the metres in a unit, or None for a word that is no unit of length."""
    return next((METRES[name] for name, spelt in SPELLINGS.items() if re.fullmatch(spelt, unit.strip(), re.I)), None)


def unit_name(metres: float) -> str:
    return next((name for name, size in METRES.items() if isclose(size, metres, rel_tol=1e-7)), f"{metres:g} m")


def declared_by_crs(crs: Any) -> Declared:
    """`crs` is a `pyproj.CRS`."""
    axes = crs.axis_info
    vertical = next((axis.unit_conversion_factor for axis in axes if axis.direction == "up"), None)
    flat = None if crs.is_geographic or len(axes) < 2 else axes[0].unit_conversion_factor
    # A local system is how some programs declare a unit alone, for a scan that may lie any way up.
    up: Up | None = "z" if crs.is_geographic or crs.is_projected else None
    return Declared(flat, vertical, crs.is_geographic, crs.is_geocentric, up, crs.to_wkt())


def declared_by_text(crs: str) -> Declared:
    """Writers put placeholders where a coordinate system belongs, so text that names none declares nothing."""
    if not crs.strip():
        return Declared()
    import pyproj

    try:
        return declared_by_crs(pyproj.CRS.from_user_input(crs))
    except pyproj.exceptions.CRSError:
        return Declared()


def declared_by_comments(comments: Iterable[str]) -> Declared:
    """Read lines such as `units: mm`, `up axis: y` and `crs: EPSG:2154`."""
    said = {}
    for comment in comments:
        if match := re.fullmatch(r"[#/\s]*(unit|up|crs)(?:s|[ _]axis)?[\s:=]+(.+?)[\s,;]*", comment, re.I):
            said[match[1].lower()] = match[2]
    declared = declared_by_text(said.get("crs", ""))
    up = said.get("up", "").lower()
    return replace(
        declared,
        metres=declared.metres or metres_in(said.get("unit", "")),
        up=cast(Up, up) if re.fullmatch("-?[xyz]", up) else declared.up,
    )


def comments_of(declared: Declared) -> list[str]:
    """Return the lines that `declared_by_comments` reads."""
    said = {"crs": declared.crs, "units": declared.metres and unit_name(declared.metres), "up": declared.up}
    return [f"{key}: {value}" for key, value in said.items() if value]
