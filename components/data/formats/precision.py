"""Finds the precision that a scan lost when its place on the map was saved in 32-bit floats."""

import numpy as np

from components.data.formats.frame import Frame
from components.data.formats.scan import Scan, finite_rows

FEWEST, MEASURED = 100, 30_000
STEPS_A_VOXEL = 4
"""Coordinates must have at least this many values within a voxel."""


def rounding_step(scan: Scan, frame: Frame) -> float:
    """Return the widest step, in metres, of the axes whose values lie just as far apart as 32-bit floats do, or 0."""
    points = scan.coord[finite_rows(scan.coord)[:MEASURED]]
    if len(points) < FEWEST:
        return 0.0
    steps = [float(np.spacing(np.float32(np.median(np.abs(axis))))) for axis in points.T]
    gaps = [np.diff(np.unique(axis)).min(initial=np.inf) for axis in points.T]
    return frame.metres * max((step for step, gap in zip(steps, gaps, strict=True) if step == gap), default=0.0)


def too_coarse(step: float, voxel_size: float) -> str | None:
    """Return the cause and the remedy, if coordinates in such steps do not suit such voxels."""
    if step <= voxel_size / STEPS_A_VOXEL:
        return None
    return (
        f"its coordinates are rounded to steps of {step:.3g} m, as 32-bit floats are so far from the origin, and "
        f"voxels are {voxel_size:g} m. Save the original again as LAS, with 64-bit floats, or shifted to the origin"
    )
