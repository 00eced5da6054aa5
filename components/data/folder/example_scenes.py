"""An example file as a training scene."""

from pathlib import Path

import numpy as np

from components.backbones.settings import Network
from components.data.examples import read_example
from components.data.folder.labelled import as_settings
from components.data.folder.proposals import BRIGHTER
from components.data.formats.frame import Local, localise
from components.data.ground import above_ground
from components.data.reader import Record
from components.data.scene import UNLABELLED
from components.data.settings import FolderSettings
from components.data.spacing import point_spacing
from components.errors import BadInput

SPARSEST = 5
"""Points that lie more voxels apart than this have no neighbour for the network to see."""


def example_record(path: Path, label: int, data: FolderSettings, network: Network, ground: float | None) -> Record:
    """Return what lies within half a tile of the example. Its own points have `label`, and the others none."""
    try:
        example = read_example(path, data.columns or None)
        local = localise(example.scan, data.units, data.up)
    except BadInput as error:
        raise BadInput(as_settings(str(error))) from error
    marked = example.mask[local.rows]
    _check(path, local, marked, network)
    record = Record(
        local.coord,
        np.zeros(local.coord.shape, dtype=np.uint8) if local.color is None else local.color,
        np.where(marked, label, UNLABELLED).astype(np.int16),
        intensity=local.intensity,
        above_ground=above_ground(local.coord, ground) if ground else None,
    )
    flat = local.coord[:, :2]
    low, high = flat[marked].min(axis=0) - data.tile / 2, flat[marked].max(axis=0) + data.tile / 2
    return record.take(((flat >= low) & (flat <= high)).all(axis=1))


def _check(path: Path, local: Local, marked: np.ndarray, network: Network) -> None:
    for name, field in (("colour", local.color), ("intensity", local.intensity)):
        if name in network.inputs and field is None:
            raise BadInput(f"{path}: has no {name}, which segmentor.inputs asks for. Save the example with it")
    if "intensity" in network.inputs and local.intensity is not None:
        top = float(np.percentile(local.intensity, 99))
        # One object may well be far darker than a whole scan's brightest points.
        if not network.bright / (8 * BRIGHTER) <= top <= network.bright * BRIGHTER:
            raise BadInput(f"{path}: its intensities reach {top:g}, and the scans' {network.bright:g}. Use one scale")
    if (spacing := point_spacing(local.coord[marked])) > SPARSEST * network.voxel_size:
        cause = f"its points lie {spacing:.3g} m apart, and voxels are {network.voxel_size:g} m"
        raise BadInput(f"{path}: {cause}. Save it in the unit of the scans, which data.units names")
