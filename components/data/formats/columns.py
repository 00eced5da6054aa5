"""Finds coordinates, colour, normals and intensity among a file's columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from components.data.formats.scan import Declared, Scan, plain_name
from components.data.formats.units import metres_in
from components.errors import BadInput

Columns = dict[str, np.ndarray]

HEIGHTS = ("z", "elevation", "elev", "height", "altitude", "alt", "h")
GEOGRAPHIC = [(x, y, z) for x, y in (("longitude", "latitude"), ("lon", "lat"), ("long", "lat")) for z in HEIGHTS]
COORD = [(x, y, z) for x, y in (("x", "y"), ("easting", "northing"), ("east", "north"), ("e", "n")) for z in HEIGHTS]
COORD += GEOGRAPHIC
COLOUR = [("red", "green", "blue"), ("r", "g", "b"), ("diffusered", "diffusegreen", "diffuseblue"), ("rf", "gf", "bf")]
PACKED = [("rgb",), ("rgba",)]
NORMAL = [("nx", "ny", "nz"), ("normalx", "normaly", "normalz")]
INTENSITY = [("intensity",), ("i",), ("remission",), ("reflectance",), ("reflectivity",)]
# As in `X (mm)` and `Z[ft]`.
UNIT = re.compile(r"\s*[(\[](.*)[)\]]\s*$")
# More distinct values than this are no labels.
MOST_LABELS = 64
# Colour from 0 to 1 overshoots a little once it has been averaged or resampled.
UNIT_TOP = 1.5
# So few points may well all be white.
FEW = 100


def named(names: Iterable[str], choices: Sequence[tuple[str, ...]]) -> list[str]:
    """Return the file's own names for the first of `choices` that it has in full, or none."""
    own = {plain_name(UNIT.sub("", name)): name for name in reversed(list(names))}
    return next(([own[part] for part in choice] for choice in choices if own.keys() >= set(choice)), [])


def scan_of(name: str, columns: Mapping[str, np.ndarray], declared: Declared, top: float | None = None) -> Scan:
    """Where the columns are only a stretch of a file, `top` is its largest colour value, which tells the depth."""
    axes, normals, strength = (named(columns, choices) for choices in (COORD, NORMAL, INTENSITY))
    channels = named(columns, COLOUR) or named(columns, PACKED)
    if not axes:
        raise BadInput(f"{name}: has no fields x, y and z. Its fields are {', '.join(columns) or 'none'}")
    for used in axes + channels + normals + strength:
        if columns[used].dtype.kind not in "iuf" or columns[used].ndim != 1:
            raise BadInput(f"{name}: the field {used!r} does not hold one number for each point")

    def stacked(names: list[str]) -> np.ndarray:
        return np.stack([columns[own] for own in names], axis=1)

    color = normal = intensity = None
    if channels:
        stored = stacked(channels) if len(channels) == 3 else _unpacked(columns[channels[0]])
        color = _eight_bits(name, stored, peak(stored) if top is None else top)
        # Some programs fill in white where there is no colour.
        if top is None and color is not None and len(color) > FEW and color.min() == 255:
            color = None
    if normals and np.nan_to_num(given := stacked(normals)).any():
        normal = given.astype(np.float32)
    if strength and columns[strength[0]].any():
        intensity = np.nan_to_num(columns[strength[0]].astype(np.float32), posinf=0, neginf=0)
    flat, _, vertical = (metres_in(unit[1]) if (unit := UNIT.search(axis)) else None for axis in axes)
    declared = replace(
        declared,
        metres=declared.metres or flat,
        vertical_metres=declared.vertical_metres or vertical,
        degrees=declared.degrees or bool(named(axes, GEOGRAPHIC)),
    )
    fields = {own: values for own, values in columns.items() if own not in axes + channels + normals}
    coord = stacked(axes).astype(np.float64, copy=False)
    return Scan(name, coord, color, normal, intensity, fields, declared, bool(channels) and color is None)


def scan_of_arrays(
    coord: np.ndarray,
    color: np.ndarray | None = None,
    normal: np.ndarray | None = None,
    intensity: np.ndarray | None = None,
    name: str = "the arrays",
) -> Scan:
    """Colour may have any range that a file's may have."""
    given = {"coord": coord, "color": color, "normal": normal, "intensity": intensity}
    arrays = {key: np.asarray(array) for key, array in given.items() if array is not None}
    return scan_of(name, split_arrays(name, arrays), Declared())


def split_arrays(name: str, arrays: Mapping[str, np.ndarray]) -> Columns:
    """Turn arrays such as Pointcept's `coord` and `color` into columns. Others are kept if they have a row a point."""
    parts = dict.fromkeys(("coord", "coords", "xyz", "points"), COORD[0]) | dict.fromkeys(
        ("normal", "normals"), NORMAL[0]
    )
    parts |= dict.fromkeys(("color", "colors", "colour", "colours", "rgb"), COLOUR[0])
    located = next((array for key, array in arrays.items() if key == "x" or parts.get(key) == COORD[0]), None)
    if located is None or not located.ndim:
        raise BadInput(f"{name}: has no (N, 3) array named coord, xyz or points. It has {', '.join(arrays) or 'none'}")
    count = len(located)
    columns: Columns = {}
    for key, array in arrays.items():
        if key in parts or key in ("intensity", "strength"):
            wanted = parts.get(key, ("intensity",))
            if array.shape[:1] != (count,) or array.size != count * len(wanted):
                shape = (count, 3) if key in parts else (count,)
                raise BadInput(f"{name}: {key} has the shape {array.shape}, and must have {shape}")
            columns |= dict(zip(wanted, array.reshape(count, len(wanted)).T, strict=True))
        elif array.shape[:1] == (count,):
            columns[key] = array[:, 0] if array.shape[1:] == (1,) else array
    return columns


def name_columns(name: str, columns: Sequence[np.ndarray], given: Sequence[str] | None) -> Columns:
    """Name the columns of a file that does not: as `given`, or else x, y, z and what the others' values show."""
    if given:
        if len(given) != len(columns) or len(set(given)) < len(given):
            raise BadInput(f"{name}: has {len(columns)} columns, and --columns must give each a name of its own")
        return dict(zip(given, columns, strict=True))
    if len(columns) < 3:
        raise BadInput(f"{name}: has {len(columns)} columns, and points need x, y and z")
    names = ["x", "y", "z", *(f"column{place + 1}" for place in range(3, len(columns)))]
    free = list(range(3, len(columns)))

    def triples() -> list[int]:
        return [place for place in free if {place + 1, place + 2} <= set(free)]

    def take(start: int, parts: tuple[str, ...]) -> None:
        names[start : start + 3] = parts
        free[:] = [place for place in free if not start <= place < start + 3]

    if starts := [start for start in triples() if _are_normals(columns[start : start + 3])]:
        take(starts[0], NORMAL[0])
    starts = [start for start in triples() if _are_colours(columns[start : start + 3])]
    for no_channel in (_are_labels, _is_constant):
        starts = [start for start in starts if not any(map(no_channel, columns[start : start + 3]))] or starts
    if len(starts) > 1:
        raise BadInput(
            f"{name}: has no header, and its colour could start in column {starts[0] + 1} or {starts[1] + 1}. "
            "Name all its columns, as in --columns x,y,z,intensity,r,g,b"
        )
    if starts:
        take(starts[0], COLOUR[0])
    if free and free[0] in (3, 6) and not (_are_labels(columns[free[0]]) or _is_constant(columns[free[0]])):
        names[free[0]] = "intensity"
    return dict(zip(names, columns, strict=True))


def peak(values: np.ndarray) -> float:
    return float(np.max(values, initial=0, where=np.isfinite(values)))


def _are_normals(columns: Sequence[np.ndarray]) -> bool:
    length = np.nan_to_num(np.linalg.norm(columns, axis=0))
    return bool(length.any() and (abs(length[length > 0] - 1) < 0.02).mean() > 0.99)


def _are_colours(columns: Sequence[np.ndarray]) -> bool:
    values = np.nan_to_num(np.stack(columns))
    if not values.size or values.min() < 0 or peak(values) >= 2**16:
        return False
    # The three channels share a range, which tells them from a column of another kind beside them.
    deep = [peak(column) > 255 for column in values]
    return peak(values) <= UNIT_TOP or bool((values == np.floor(values)).all() and all(deep) == any(deep))


def _are_labels(column: np.ndarray) -> bool:
    values = np.unique(column[np.isfinite(column)])
    return bool(len(values) <= MOST_LABELS and (values % 1 == 0).all() and ((values >= -1) & (values < 100)).all())


def _is_constant(column: np.ndarray) -> bool:
    """As an alpha channel is."""
    return len(column) > 1 and bool((column == column[0]).all())


def _unpacked(packed: np.ndarray) -> np.ndarray:
    """PCL packs colour into the bits of a 32-bit number of either type."""
    if packed.dtype.kind == "f" and (packed.dtype.itemsize == 4 or peak(packed) < 1):
        packed = packed.astype(np.float32).view(np.uint32)
    bits = np.nan_to_num(packed).astype(np.int64)
    return np.stack([bits >> 16 & 255, bits >> 8 & 255, bits & 255], axis=1).astype(np.uint8)


def _eight_bits(name: str, stored: np.ndarray, top: float) -> np.ndarray | None:
    if not top:
        return None
    if top >= 2**16:
        raise BadInput(f"{name}: its colour goes up to {top:g}, and must lie within 0-1, 0-255 or 0-65535")
    if stored.dtype.kind == "u":
        return (stored >> 8 if top > 255 else stored).astype(np.uint8)
    values = np.nan_to_num(stored.astype(np.float32), posinf=0)
    if top <= UNIT_TOP and values.min(initial=0) < 1 - UNIT_TOP:
        values += 1
        values /= 2
    scaled = values // 256 if top > 255 else np.rint(values * 255 if top <= UNIT_TOP else values)
    return scaled.clip(0, 255).astype(np.uint8)
