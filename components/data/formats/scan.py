"""What every format is read into."""

from dataclasses import dataclass, field

import numpy as np

from components.data.formats.settings import Up
from components.errors import BadInput, suggest


@dataclass(frozen=True)
class Declared:
    """What a file says about its own coordinates. None is what it does not say."""

    metres: float | None = None
    """Metres in one unit of x and y."""
    vertical_metres: float | None = None
    degrees: bool = False
    """Whether x and y are longitude and latitude."""
    geocentric: bool = False
    up: Up | None = None
    crs: str | None = None
    """The coordinate system, as WKT."""


@dataclass(frozen=True)
class Scan:
    """The points of a file, or a stretch of them, in the file's order. Those that are not finite are kept."""

    name: str
    """What error messages call it."""
    coord: np.ndarray
    """(N, 3) float64, in the file's units."""
    color: np.ndarray | None = None
    """(N, 3) uint8. Colour that is black or white throughout counts as none."""
    normal: np.ndarray | None = None
    """(N, 3) float32."""
    intensity: np.ndarray | None = None
    """(N,) float32, as stored. Intensity that is zero throughout counts as none."""
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    """Every field but coordinates, colour and normals, as stored, with N rows. The intensity is among them."""
    declared: Declared = Declared()
    blank_colour: bool = False
    """Whether the file has fields for colour, and they are all black or all white."""

    def __len__(self) -> int:
        return len(self.coord)

    def find(self, name: str) -> str | None:
        """Return the file's own spelling of a field's name."""
        if name in self.fields:
            return name
        return next((own for own in self.fields if plain_name(own) == plain_name(name)), None)

    def field(self, name: str) -> np.ndarray:
        if (own := self.find(name)) is None:
            raise BadInput(f"{self.name}: has no field {name!r}. {suggest(name, self.fields)}")
        return self.fields[own]


def plain_name(name: str) -> str:
    """Return a field's name without case, punctuation, an E57 namespace or CloudCompare's prefix."""
    return "".join(filter(str.isalnum, name.rpartition(":")[2].lower().removeprefix("scalar_")))


def finite_rows(coord: np.ndarray) -> np.ndarray:
    """Return the indices of the finite ones among (N, 3) points."""
    finite = np.isfinite(coord)
    return np.flatnonzero(finite[:, 0] & finite[:, 1] & finite[:, 2])
