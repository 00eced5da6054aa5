"""Refuses a scan that a model could only label with nonsense."""

import numpy as np

from components.data.formats.frame import Frame
from components.data.formats.precision import rounding_step, too_coarse
from components.data.formats.scan import Scan, finite_rows
from components.data.formats.units import unit_name
from components.data.spacing import point_spacing, too_sparse
from components.errors import BadInput
from components.inference.card import Card

INTENSITY_RATIO = 16
FLOORS = (-100, 5)
"""Metres between which the lowest points lie in any dataset whose z a network has read."""
MEASURED = 30_000
# Fewer distinct points than this may well be a speck.
MANY = 100
ANYWAY = "--anyway labels it all the same"


def check_fit(card: Card, scan: Scan, frame: Frame, whole: bool = False) -> None:
    """A scan's first stretch is enough to judge by. Unless it is a `whole` scene, it may be as thin as a pole."""
    rows = finite_rows(scan.coord)
    if not len(rows):
        return
    metres = frame.millimetres(scan, rows) / 1000
    if cause := too_coarse(rounding_step(scan, frame), card.segmentor.voxel_size):
        raise BadInput(f"{scan.name}: {cause}. {ANYWAY}")
    _check_scale(card, scan, frame, metres, whole)
    inputs, name = card.segmentor.inputs, scan.name
    for needed, values in (("colour", scan.color), ("intensity", scan.intensity)):
        if needed in inputs and values is None:
            raise BadInput(
                f"{name}: has no {needed}, or a blank one, and this model needs {needed}. Use a model trained "
                f"without it in segmentor.inputs, or name a text file's {needed} with --columns. {ANYWAY}"
            )
    if "intensity" in inputs and scan.intensity is not None and (bright := card.segmentor.bright):
        own = float(np.percentile(scan.intensity[rows], 99))
        if not bright / INTENSITY_RATIO <= own <= bright * INTENSITY_RATIO:
            raise BadInput(
                f"{name}: its intensity reaches {own:g}, and that of the model's training scans {bright:g}. "
                f"Bring it to their scale. {ANYWAY}"
            )
    if "height" in inputs and not FLOORS[0] <= (floor := np.percentile(metres[:, 2], 2)) <= FLOORS[1]:
        raise BadInput(
            f"{name}: its floor is at z = {floor:,.0f} m, and this model reads z as its dataset had it, near 0. "
            f"Shift the scan, or train with above_ground in the place of height. {ANYWAY}"
        )


def _check_scale(card: Card, scan: Scan, frame: Frame, metres: np.ndarray, whole: bool) -> None:
    voxel, trained = card.segmentor.voxel_size, card.preprocessing.spacing
    source = "as the file declares" if scan.declared.metres else "unless --units names others"
    read_as = f"Its units are taken as {unit_name(frame.metres)}, {source}"
    # On the ground alone, since z is in metres where x and y are degrees.
    extent = max(np.ptp(axis) for axis in metres.T[: 2 if whole else 3])
    if extent < voxel and len(np.unique(scan.coord[finite_rows(scan.coord)[:MEASURED]], axis=0)) > MANY:
        raise BadInput(
            f"{scan.name}: its scale cannot be right. It is {extent:.3g} m across, less than one of the model's "
            f"voxels of {voxel:g} m. {read_as}. {ANYWAY}"
        )
    if len(metres) > MEASURED:
        # The points around the middle, since a sample from all over would be sparser than the scan.
        away = np.maximum.reduce([np.abs(axis - np.median(axis)) for axis in metres.T])
        metres = metres[np.argpartition(away, MEASURED)[:MEASURED]]
    spacing = point_spacing(metres)
    if too_sparse(spacing, trained, voxel):
        raise BadInput(
            f"{scan.name}: its scale does not suit the model. Its point spacing is {spacing:.3g} m, "
            f"{spacing / trained:,.0f} times the model's {trained:.3g} m. {read_as}. If they are right, it needs a "
            f"model trained on scans as sparse. {ANYWAY}"
        )
