"""One scan of a folder, with the label values that it or the file beside it holds."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from components.data.codes import codes_of
from components.data.folder.listing import files_of
from components.data.formats.frame import Frame, localise
from components.data.formats.precision import rounding_step
from components.data.formats.read import read_scan
from components.data.formats.scan import Scan
from components.data.label_files import read_values
from components.data.scene import UNLABELLED
from components.data.settings import FolderSettings
from components.errors import BadInput
from components.files import local_file


@dataclass(frozen=True)
class Labelled:
    """The finite points, in the frame that `predict` puts them in."""

    coord: np.ndarray
    """(N, 3) float32."""
    corner: np.ndarray
    """(3,) float64: the metres that were taken off."""
    color: np.ndarray | None
    intensity: np.ndarray | None
    values: np.ndarray
    """(N,) int64."""
    has_value: np.ndarray
    """(N,) bool. A viewer leaves NaN at the points that nobody labelled."""
    step: float
    """The metres that 32-bit floats have rounded its coordinates to, or 0."""


def read_labelled(data: FolderSettings, name: str) -> Labelled:
    path, *beside = files_of(data, name)
    try:
        with local_file(path) as file:
            scan = _read(file, data)
            local = localise(scan, data.units, data.up)
            if not beside and scan.find(data.label_field) is None:
                raise BadInput(
                    f"{file}: has no field {data.label_field!r}. Name the labels with data.label_field or "
                    f"data.label_file. Its fields: {', '.join(scan.fields) or 'none'}"
                )
    except BadInput as error:
        raise BadInput(as_settings(str(error))) from error
    values = read_values(beside[0]) if beside else scan.field(data.label_field)
    source = beside[0] if beside else f"{path}, field {data.label_field!r}"
    if values.shape not in ((len(scan),), (len(scan), 1)):
        raise BadInput(f"{source}: has {values.size:,} labels, but {name} has {len(scan):,} points")
    if not len(local.rows):
        raise BadInput(f"{path}: has no finite point")
    if values.dtype.kind not in "biuf":
        raise BadInput(f"{source}: labels must be whole numbers, and these are not numbers")
    values = values.reshape(-1)[local.rows]
    has_value = ~np.isnan(values)
    if len(odd := values[has_value & (np.isinf(values) | (values != np.trunc(values)))]):
        raise BadInput(f"{source}: labels must be whole numbers, and one is {odd[0]}")
    whole = np.where(has_value, values, 0).astype(np.int64)
    step = rounding_step(scan, Frame.of(scan, data.units, data.up))
    return Labelled(local.coord, local.shift, local.color, local.intensity, whole, has_value, step)


def _read(file: Path, data: FolderSettings) -> Scan:
    try:
        return read_scan(file, data.columns or None)
    except BadInput as error:
        raise BadInput(f"{error}. To leave it out, name the other scans in data.train") from error


def class_of_points(data: FolderSettings, scan: Labelled) -> np.ndarray:
    """Return (N,) int16 indices into the dataset's classes, or -1. The survey has refused values that the map lacks."""
    label = np.full(len(scan.values), UNLABELLED, dtype=np.int16)
    for index, values in enumerate(codes_of(data).values()):
        label[np.isin(scan.values, values) & scan.has_value] = index
    return label


def as_settings(message: str) -> str:
    """Return a reader's message with the options of `inspect` spelled as an experiment's settings."""
    for option in ("units", "up", "columns"):
        message = message.replace(f" --{option}", f" data.{option}")
    return message
