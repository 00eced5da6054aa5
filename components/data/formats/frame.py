"""From a file's coordinates to the frame that networks work in: metres, z up, near the origin."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from components.data.formats.scan import Scan, finite_rows
from components.data.formats.settings import Units, Up
from components.data.formats.units import METRES
from components.errors import BadInput, suggest

# Rotations, never mirrorings: the file's axes that become x, y and z, and their signs.
TURNS = {
    "z": ((0, 1, 2), (1, 1, 1)),
    "-z": ((0, 1, 2), (1, -1, -1)),
    "y": ((0, 2, 1), (1, -1, 1)),
    "-y": ((0, 2, 1), (1, 1, -1)),
    "x": ((2, 1, 0), (-1, 1, 1)),
    "-x": ((2, 1, 0), (1, 1, -1)),
}
# The share of points that may lie under the floor, as reflections do.
UNDER_FLOOR = 0.02
FARTHEST_METRES = 1e9
# A little over a half, so that a coordinate that ends in half a millimetre is not rounded by its float's noise.
HALF = 0.502


@dataclass(frozen=True)
class Frame:
    """How to read one file's coordinates."""

    metres: float
    vertical_metres: float
    up: Up
    meridian: float | None = None
    """Where x and y are degrees, the longitude about which they are projected."""

    @classmethod
    def of(cls, scan: Scan, units: Units | None = None, up: Up | None = None) -> "Frame":
        """What the file declares holds. `units` and `up` say what it does not, and are metres and z by default."""
        for kind, value, valid in (("units", units, get_args(Units)), ("up", up, get_args(Up))):
            if value is not None and value not in valid:
                raise BadInput(f"{kind} cannot be {value!r}. {suggest(str(value), valid)}")
        declared = scan.declared
        if declared.geocentric:
            raise BadInput(f"{scan.name}: is geocentric, so no axis points up. Reproject it to a projected system")
        points = scan.coord[finite_rows(scan.coord)]
        if units == "degrees" and not declared.metres:
            if (np.abs(points[:, :2]) > (360, 90)).any():
                raise BadInput(f"{scan.name}: x and y are no longitude and latitude, so the units are not degrees")
            return cls(1, declared.vertical_metres or 1, "z", round(points[0, 0]) if len(points) else 0)
        if declared.degrees or (not declared.metres and not units and _look_like_degrees(points)):
            raise BadInput(
                f"{scan.name}: x and y {'are' if declared.degrees else 'seem to be'} degrees of longitude and "
                "latitude, not lengths. Reproject the file, or give --units degrees to have it projected as it is read"
            )
        metres = declared.metres or METRES[units or "m"]
        return cls(metres, declared.vertical_metres or metres, declared.up or up or "z")

    def turned(self, vectors: np.ndarray) -> np.ndarray:
        axes, signs = TURNS[self.up]
        return vectors if self.up == "z" else vectors[:, axes] * np.array(signs, dtype=vectors.dtype)

    def millimetres(self, scan: Scan, rows: np.ndarray) -> np.ndarray:
        """Return the finite points `rows` as (N, 3) int64 millimetres with z up.

        Whole numbers are what makes a scan the same scan in every format, in any unit and at any place on the map.
        """
        coord = scan.coord.take(rows, axis=0)
        if self.meridian is not None:
            import pyproj

            coord[:, 0], coord[:, 1] = pyproj.Proj(proj="tmerc", lon_0=self.meridian, ellps="WGS84")(*coord.T[:2])
        coord *= np.array([self.metres, self.metres, self.vertical_metres])
        if np.abs(coord).max(initial=0) > FARTHEST_METRES:
            row = rows[np.abs(coord).max(axis=1).argmax()]
            raise BadInput(
                f"{scan.name}: point {row} lies at {scan.coord[row].tolist()}, which is no place on Earth. "
                "The file is damaged, or marks missing points with a number instead of NaN"
            )
        return np.floor(self.turned(coord) * 1000 + HALF).astype(np.int64)


@dataclass(frozen=True)
class Local:
    """A scan's finite points in metres, with z up and the floor at 0."""

    coord: np.ndarray
    """(M, 3) float32, in whole millimetres."""
    color: np.ndarray | None
    normal: np.ndarray | None
    intensity: np.ndarray | None
    rows: np.ndarray
    """(M,) the place of each point in the scan."""
    shift: np.ndarray
    """(3,) float64: the metres that were taken off."""


def localise(scan: Scan, units: Units | None = None, up: Up | None = None) -> Local:
    frame, rows = Frame.of(scan, units, up), finite_rows(scan.coord)
    points = frame.millimetres(scan, rows)
    # A low quantile on each axis, and not the corner, so that a stray point costs the others no precision.
    shift = np.quantile(points, UNDER_FLOOR, axis=0, method="lower") if len(points) else np.zeros(3)
    color, normal, intensity = (
        None if part is None else part[rows] for part in (scan.color, scan.normal, scan.intensity)
    )
    coord = ((points - shift) / 1000).astype(np.float32)
    return Local(coord, color, None if normal is None else frame.turned(normal), intensity, rows, shift / 1000)


def _look_like_degrees(points: np.ndarray) -> bool:
    """Whether the points would be a needle in metres, and lie where longitudes and latitudes do."""
    if len(points) < 10:
        return False
    # Quantiles, since one stray point would make a needle of any room.
    low, high = np.quantile(points[:: 1 + len(points) // 10_000], [0.1, 0.9], axis=0)
    width, height = (high - low)[:2].max(), high[2] - low[2]
    return bool((np.maximum(-low, high)[:2] <= (180, 90)).all() and 0 < 100 * width < height)
