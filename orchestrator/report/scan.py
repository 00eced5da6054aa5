"""What `inspect` says about one scan."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

from components.data.formats.read import format_of, read_stretches
from components.data.formats.scan import Scan, finite_rows, plain_name
from components.data.formats.units import unit_name

# How the names of fields with labels end. Those of a text file with no header are `column` and a number.
LABEL_NAMES = ("label", "labels", "class", "classification", "segment", "segment20", "segment200", "semantic")
MOST_LABELS = 256
SHOWN_LABELS = 24


def describe_scan(path: Path, columns: Sequence[str] | None) -> dict[str, Any]:
    """Return the report as JSON values."""
    points = finite = 0
    corners: list[np.ndarray] = []
    has = dict.fromkeys(("has_colour", "has_normals", "has_intensity"), False)
    labels: dict[str, Counter | None] = {}
    for scan in read_stretches(path, columns):
        coord = scan.coord[finite_rows(scan.coord)]
        points, finite = points + len(scan), finite + len(coord)
        corners += [coord.min(axis=0), coord.max(axis=0)] if len(coord) else []
        for key, values in zip(has, (scan.color, scan.normal, scan.intensity), strict=True):
            has[key] |= values is not None
        _count_labels(scan, labels)
    declared = scan.declared
    return {
        "file_format": format_of(path),
        "points": points,
        "finite_points": finite,
        "min": np.min(corners, axis=0).tolist() if corners else None,
        "max": np.max(corners, axis=0).tolist() if corners else None,
        **has,
        "has_colour": has["has_colour"] or scan.blank_colour,
        "colour_is_blank": scan.blank_colour,
        "units": "degrees" if declared.degrees else declared.metres and unit_name(declared.metres),
        "vertical_units": declared.vertical_metres and unit_name(declared.vertical_metres),
        "up": declared.up,
        "crs": declared.crs,
        "fields": list(scan.fields),
        "labels": {name: {str(v): found[v] for v in sorted(found)} for name, found in labels.items() if found},
    }


def print_scan(console: Console, report: dict[str, Any]) -> None:
    missing = report["points"] - report["finite_points"]
    lines = {
        "Format": report["file_format"],
        "Points": f"{report['points']:,}" + (f", of which {missing:,} are not finite" if missing else ""),
    }
    for axis, low, high in zip("xyz", report["min"] or (), report["max"] or (), strict=False):
        lines[axis] = f"{low:.10g} to {high:.10g}"
    vertical = (
        f", and {report['vertical_units']} for z" if report["vertical_units"] not in (None, report["units"]) else ""
    )
    lines["Units"] = (report["units"] or "not declared, so m unless --units is given") + vertical
    lines["Up"] = report["up"] or "not declared, so z unless --up is given"
    # The first quoted text in WKT is the system's name.
    lines["System"] = report["crs"].split('"')[1] if report["crs"] else "none"
    for name in ("colour", "normals", "intensity"):
        lines[name.title()] = "yes" if report[f"has_{name}"] else "no"
    if report["colour_is_blank"]:
        lines["Colour"] = "black or white throughout, which counts as none"
    lines["Fields"] = ", ".join(report["fields"]) or "no others"
    for name, value in lines.items():
        console.print(f"{name:<11}{value}")
    for name, counts in report["labels"].items():
        shown = [f"{value} ({count:,})" for value, count in counts.items()]
        console.print(f"Values of {name}: {', '.join(shown[:SHOWN_LABELS])}{', ...' * (len(shown) > SHOWN_LABELS)}")


def _count_labels(scan: Scan, labels: dict[str, Counter | None]) -> None:
    """A field drops out, as None, once it is seen to hold fractions or too many values."""
    for name, values in scan.fields.items():
        likely = plain_name(name).endswith(LABEL_NAMES) or name.startswith("column")
        if likely and values.dtype.kind in "biuf" and (found := labels.setdefault(name, Counter())) is not None:
            distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
            if len(distinct) > MOST_LABELS or (distinct % 1).any():
                labels[name] = None
            else:
                found.update(dict(zip(map(int, distinct), counts.tolist(), strict=True)))
