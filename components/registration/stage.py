"""Surroundings for an object that was cut out. A network that sees it afloat makes something else of it."""

import numpy as np
from scipy.spatial import cKDTree

from components.data.scene import Scene
from components.training.weights import Arrays

MARGIN = 20
"""Voxels that the floor and the walls reach beyond the object."""
PITCH = 0.7
"""Voxels between their points."""
RAISED, HIGHEST = 0.5, 1.2
"""The chance that the object does not stand on the floor, and the most metres that it is above it then."""
WALL, CEILING = 0.7, 0.7
"""The chance of a wall along x, of one along y, and of a ceiling."""
WIDEST_GAP = 0.05
"""Metres between the object and a wall."""
ROOM_HEIGHTS = (2.4, 3.2)


def staged(thing: Scene, voxel_size: float, bank: Arrays, rng: np.random.Generator) -> Scene:
    """Return the object's points, followed by those of a floor and maybe walls and a ceiling, coloured from the bank.

    Nothing says how it stood, so every call guesses anew.
    """
    floor = np.quantile(bank["height"], 0.02) if "height" in bank else 0.0
    lift = floor + (rng.uniform(0, HIGHEST) if rng.random() < RAISED else 0)
    coord = thing.coord - thing.coord.min(axis=0) + (0, 0, lift)
    low, high = coord.min(axis=0) - MARGIN * voxel_size, coord.max(axis=0) + MARGIN * voxel_size
    low[2], high[2] = floor, max(coord[:, 2].max(), floor + rng.uniform(*ROOM_HEIGHTS)) + 1e-3
    sides = [(2, low), *([(2, high)] if rng.random() < CEILING else [])]
    for axis in (0, 1):
        if rng.random() < WALL:
            side, share, outwards = (low, 0.02, -1) if rng.random() < 0.5 else (high, 0.98, 1)
            side[axis] = np.quantile(coord[:, axis], share) + outwards * rng.uniform(0, WIDEST_GAP)
            sides.append((axis, side))
    parts, near = [thing.arrays | {"coord": coord}], cKDTree(coord)
    for axis, side in sides:
        ticks = [np.arange(low[own], high[own], PITCH * voxel_size) for own in range(3)]
        ticks[axis] = side[axis, None]
        plane = np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, 3)
        plane += rng.normal(0, 0.05 * voxel_size, plane.shape)
        # What lies against a wall hides it.
        plane = plane[np.isinf(near.query(plane, distance_upper_bound=PITCH * voxel_size)[0])]
        inwards = np.eye(3)[axis] * (1 if side is low else -1)
        parts.append({"coord": plane} | _surface(len(plane), inwards, bank, rng))
    return Scene(
        **{name: np.concatenate([part[name] for part in parts]).astype(own.dtype) for name, own in thing.arrays.items()}
    )


def _surface(count: int, normal: np.ndarray, bank: Arrays, rng: np.random.Generator) -> Arrays:
    """Return the look of one of the bank's points that lay on such a surface, for `count` points."""
    alike = np.flatnonzero(bank["upright"] == (not normal[2]))
    row = rng.choice(alike if len(alike) else len(bank["upright"]))
    return {
        "color": (bank["color"][row] + rng.normal(0, 3, (count, 3))).clip(0, 255),
        "normal": normal + rng.normal(0, 0.03, (count, 3)),
        "intensity": np.full(count, bank["intensity"][row] if "intensity" in bank else 0),
    }
