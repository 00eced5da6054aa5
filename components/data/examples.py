"""An example of a class: an object that was cut out, or a scan with a mask. Imports no torch.

`chair.ply` is all chair. In `room.las#label`, the points whose field `label` is not 0 are, and in `room.las#label=7,8`
those where it is 7 or 8. In the place of a field, a file beside the scan can be named: `room.ply#chairs.npy`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from components.data.formats.columns import scan_of_arrays
from components.data.formats.read import read_scan
from components.data.formats.scan import Scan, finite_rows
from components.data.label_files import read_values
from components.errors import BadInput, suggest
from components.files import local_file

ARRAYS = ("coord", "color", "normal", "intensity", "mask")


@dataclass(frozen=True)
class ExampleFile:
    scan: Path
    mask: str | None = None
    """The name of a field, or of a file beside the scan."""
    values: tuple[int, ...] = ()

    @classmethod
    def of(cls, given: Path) -> "ExampleFile":
        name, mark, mask = given.name.rpartition("#")
        if not mark or given.exists():
            return cls(given)
        mask, equals, values = mask.partition("=")
        try:
            return cls(given.parent / name, mask.strip(), tuple(map(int, values.split(","))) if equals else ())
        except ValueError as error:
            raise BadInput(f"{given}: after `{mask}=` come whole numbers, such as 7 or 7,8") from error

    @property
    def beside(self) -> Path | None:
        return path if self.mask and (path := self.scan.parent / self.mask).is_file() else None

    @property
    def files(self) -> list[Path]:
        """All that reading it opens."""
        own = sorted(self.scan.glob("*.npy")) if self.scan.is_dir() else [self.scan]
        return own + ([beside] if (beside := self.beside) else [])


@dataclass(frozen=True)
class Example:
    scan: Scan
    mask: np.ndarray
    """(N,) bool: the points of the class. In a cut-out, all of them."""

    def __post_init__(self) -> None:
        if not self.mask[finite_rows(self.scan.coord)].any():
            raise BadInput(f"{self.scan.name}: the example has no finite point of its class")


def read_example(given: Path, columns: Sequence[str] | None = None) -> Example:
    example = ExampleFile.of(given)
    with local_file(example.scan) as file:
        scan = read_scan(file, columns)
    if example.mask is None:
        return Example(scan, np.ones(len(scan), dtype=bool))
    if scan.find(example.mask):
        found = scan.field(example.mask)
    elif example.beside:
        found = read_values(example.beside)
    else:
        cause = f"{example.mask!r} is neither a field of the scan nor a file beside it"
        raise BadInput(f"{given}: {cause}. {suggest(example.mask, scan.fields)}")
    return Example(scan, _marked(found, example.values, len(scan), str(given)))


def example_of_arrays(arrays: Mapping[str, np.ndarray], name: str) -> Example:
    if "coord" not in arrays or not arrays.keys() <= set(ARRAYS):
        raise BadInput(f"{name}: needs `coord`, and can have {', '.join(ARRAYS[1:])}. It has {', '.join(arrays)}")
    given = dict(arrays)
    mask = given.pop("mask", None)
    scan = scan_of_arrays(**given, name=name)
    return Example(scan, np.ones(len(scan), bool) if mask is None else _marked(np.asarray(mask), (), len(scan), name))


def _marked(found: np.ndarray, values: Sequence[int], points: int, name: str) -> np.ndarray:
    """Return which points have one of the values. With none given, `found` must itself be a mask."""
    if found.shape not in ((points,), (points, 1)) or found.dtype.kind not in "biuf":
        raise BadInput(f"{name}: the mask needs one number for each of {points:,} points, and has {found.size:,} items")
    found = found.reshape(-1)
    # A viewer leaves NaN at the points that nobody marked.
    present = np.unique(found[~np.isnan(found)])
    listing = ", ".join(f"{value:g}" for value in present[:20].astype(float)) or "none"
    if not values and np.count_nonzero(present) > 1:
        raise BadInput(f"{name}: has the values {listing}. Say which mark the class, as in {name}={present[-1]:g}")
    mask = np.isin(found, values or present[present != 0])
    if not mask.any():
        raise BadInput(f"{name}: marks no point. Its values: {listing}")
    return mask
