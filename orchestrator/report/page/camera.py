"""The first view of a sheet, in the page and in its picture: orthographic, from above, with the ceiling cut away."""

import math
from dataclasses import dataclass

import numpy as np

from orchestrator.report.page.sheets import Cloud, Sheet

YAW, PITCH = math.radians(25), math.radians(58)
SLAB = 0.1
"""Metres."""
LOWEST_CEILING = 1.9
UNDER_CEILING = 0.15


@dataclass(frozen=True)
class Frame:
    centre: list[float]
    radius: float
    """Half the height that the scene can take up on the screen, in metres."""
    floor: float
    top: float
    cut: float
    """Points above this height are hidden."""

    @classmethod
    def of(cls, sheet: Sheet) -> Frame:
        clouds = [cloud.coord.astype(np.float64) for cloud in sheet.clouds.values()]
        low, high = _bounds(np.concatenate(clouds))
        top = max(float(coord[:, 2].max()) for coord in clouds)
        cut = min(ceiling_cut(coord[:, 2]) for coord in clouds)
        high[2] = min(cut, high[2])
        upright = math.dist(low[:2], high[:2]) * math.sin(PITCH) + (high[2] - low[2]) * math.cos(PITCH)
        return cls(((low + high) / 2).tolist(), max(float(upright), SLAB) / 2, float(low[2]), top, cut)


def ceiling_cut(heights: np.ndarray) -> float:
    """Return a height just under the lowest ceiling: a high, thin slab that is far fuller than most. Else the top."""
    floor, top = np.percentile(heights, [1, 99.5])
    slabs = np.bincount(((heights.clip(floor, top) - floor) / SLAB).astype(int))
    bottoms = floor + SLAB * np.arange(len(slabs))
    high = bottoms - floor >= max(LOWEST_CEILING, (top - floor) / 2)
    ceilings = bottoms[high & (slabs > max(2 * np.median(slabs), 0.03 * len(heights)))]
    return float(ceilings[0] - UNDER_CEILING if len(ceilings) else heights.max())


def spacing(cloud: Cloud) -> float:
    """Return about how far apart neighbouring points lie, in metres, taking them to lie on surfaces."""
    low, high = _bounds(cloud.coord)
    cell = max(float((high - low).max()) / 32, 1e-6)
    cells = np.floor((cloud.coord - low) / cell).astype(np.int64).clip(-1, 33) + 1
    return cell * math.sqrt(np.count_nonzero(np.bincount(cells @ [35 * 35, 35, 1])) / len(cells))


def _bounds(coord: np.ndarray) -> np.ndarray:
    """A few stray points do not count."""
    return np.percentile(coord, [0.5, 99.5], axis=0)
