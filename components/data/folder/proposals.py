"""Settings that follow from the scans themselves, for those that an experiment leaves unset."""

from collections.abc import Collection, Mapping
from statistics import median, median_low

import numpy as np

from components.data.folder.survey import Survey
from components.data.formats.precision import too_coarse
from components.data.settings import Augment
from components.data.spacing import too_sparse
from components.settings import BadSetting

VOXEL_SIZES = (0.05, 0.1, 0.2, 0.3, 0.5, 1.0, 2.0, 5.0)
GAPS, NOISE = 1.2, 0.03
"""A voxel spans this many gaps between points, and a scanner's noise in metres, so that surfaces stay connected."""
TILE, REGION, PATCH = 128, 64, 30
"""Sides, in voxels."""
FAR = 1000
"""Scans that all lie this many metres from the origin are taken to share a map's frame."""
BRIGHTER = 16
"""Intensities that differ by more than this factor are on different scales."""


def propose(
    surveys: Collection[Survey], voxel_size: float | None = None, split_by: str | None = None
) -> dict[str, str | float | list[str]]:
    """Return values by dotted setting. The rest follow `voxel_size` and `split_by` where those are given."""
    spacing = median(found["spacing"] for found in surveys)
    voxel_size = voxel_size or next((size for size in VOXEL_SIZES if size >= GAPS * spacing + NOISE), VOXEL_SIZES[-1])
    low, high = (np.array([found[corner][:2] for found in surveys]) for corner in ("low", "high"))
    is_mapped = (np.abs(low + high).max(axis=1) / 2 > FAR).all()
    split_by = split_by or ("area" if is_mapped or len(surveys) < 3 else "file")
    tile = TILE * voxel_size
    if split_by == "area":
        # Even a small site needs enough tiles for three splits.
        tile = max(min(tile, float((high.max(axis=0) - low.min(axis=0)).max()) / 4), 0.1)
    brights = [found["bright"] for found in surveys if found["bright"]]
    has_colour = all(found["has_colour"] for found in surveys)
    measured = ["colour"] if has_colour else ["intensity"] if len(brights) == len(surveys) else []
    proposed: dict[str, str | float | list[str]] = {
        "segmentor.voxel_size": voxel_size,
        "segmentor.inputs": [*measured, "normal", "above_ground"],
        "data.split_by": split_by,
        "data.tile": _rounded(tile),
        "finetune.mix.size": _rounded(PATCH * voxel_size),
    }
    if brights:
        proposed["segmentor.bright"] = _rounded(median(brights))
    if (high - low).max() > TILE * voxel_size:
        proposed |= {f"{stage}.region.size": _rounded(REGION * voxel_size) for stage in ("pretrain", "finetune")}
    if voxel_size > Augment.elastic_passes[0][0]:
        # Its field would be finer than the voxels, and over a tile it would take gigabytes.
        proposed |= {f"{stage}.augment.elastic": 0 for stage in ("pretrain", "finetune")}
    return proposed


def check_inputs(surveys: Mapping[str, Survey], inputs: Collection[str], bright: float) -> None:
    """Refuse inputs that some scan cannot give. The fields are a `Network`'s."""
    for scan, found in surveys.items():
        if "colour" in inputs and not found["has_colour"]:
            raise BadSetting("inputs", f"{scan} has no colour. Use others, such as [normal, above_ground]")
        if "intensity" in inputs and not found["bright"]:
            raise BadSetting("inputs", f"{scan} has no intensity. Use others, such as [normal, above_ground]")
        if "intensity" in inputs and found["bright"] and not 1 / BRIGHTER <= found["bright"] / bright <= BRIGHTER:
            cause = f"is {bright:g}, but the intensities of {scan} reach {found['bright']:g}. All must be on one scale"
            raise BadSetting("bright", cause)


def check_scales(surveys: Mapping[str, Survey], voxel_size: float) -> None:
    """Refuse a scan that `predict` would: one in another unit than the rest, or one that has lost its precision."""
    usual = median_low([found["spacing"] for found in surveys.values() if found["spacing"]] or [0])
    for scan, found in surveys.items():
        if cause := too_coarse(found["step"], voxel_size):
            raise BadSetting("voxel_size", f"does not suit {scan}: {cause}")
        if too_sparse(found["spacing"], usual, voxel_size):
            cause = f"its points lie {found['spacing']:.3g} m apart, and those of the other scans {usual:.3g} m"
            raise BadSetting("voxel_size", f"does not suit {scan}: {cause}. Save it in their unit, or leave it out")


def _rounded(size: float) -> float:
    return float(f"{size:.3g}")
