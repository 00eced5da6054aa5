"""What a network is shown of each tile of a scan."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch

from components.backbones.encoder import Encoder
from components.data import ground
from components.data.formats.frame import Frame
from components.data.formats.scan import Scan
from components.data.formats.settings import TILE_VOXELS
from components.data.normals import are_estimated
from components.data.scene import Scene
from components.inference.normals import normals_at
from components.inference.shelf import INSET, Shelf
from components.inference.tiling import CELL, Runs, Tile, tiles
from components.sparse.voxels import voxelise

OVERLAP_METRES, MOST_OVERLAP = 2.0, 3
FINE, FINEST = 5, 125
"""A point stands for all others in a cell this many times finer than a voxel: for one pass, and for several."""
PIECE = 3_000_000


@dataclass(frozen=True)
class View:
    scene: Scene
    origin: np.ndarray
    """The grid's corner."""
    own: Runs
    """The stored points that this view is to label."""
    stand_in: np.ndarray
    """For each of those, the scene's point that stands for it."""


def fields_for(encoder: Encoder, stored_normals: bool) -> list[str]:
    """Return the fields that a shelf must keep. Colour is always among them, for pictures."""
    wanted = {"color": True, "normal": stored_normals and "normal" in encoder.inputs}
    return [name for name, kept in (wanted | {"intensity": "intensity" in encoder.inputs}).items() if kept]


@contextmanager
def shelved(encoder: Encoder, scene: Scene) -> Iterator[Shelf]:
    """Take a dataset's scene as its file would be taken. Normals that were estimated are estimated again."""
    with closing(Shelf(fields_for(encoder, not are_estimated(scene.normal)), encoder.voxel_size)) as shelf:
        scan = Scan("a scene", scene.coord.astype(np.float64), scene.color, scene.normal, scene.intensity)
        shelf.add(scan, Frame(1, 1, "z"))
        yield shelf


def views(encoder: Encoder, shelf: Shelf, every_point: bool = False, voxels: int = TILE_VOXELS) -> Iterator[View]:
    """Yield a view of each tile, with one point in each voxel unless several passes are to see `every_point`."""
    size = CELL * shelf.voxel_size
    overlap = min(ceil(OVERLAP_METRES / size), MOST_OVERLAP)
    if "above_ground" in encoder.inputs:
        overlap = max(overlap, ceil(ground.REACH * ground.ground_cell(shelf.voxel_size) / size))
    for tile in tiles(shelf.arrange(), voxels, overlap):
        corner = tile.runs.cell.min(axis=0) * size
        points, stand_in = _thinned(shelf, tile, corner, shelf.voxel_size / (FINEST if every_point else FINE))
        scene, origin = _scene(encoder, shelf, points, corner)
        around = scene.coord
        if not every_point:
            grid = voxelise(scene.coord, shelf.voxel_size, origin)
            scene, stand_in = scene.take(grid.picks), grid.voxel[stand_in]
        # Last, since only the points that the network sees need a normal.
        if "normal" in encoder.inputs and (missing := ~scene.normal.any(axis=1)).any():
            scene.normal[missing] = normals_at(around, scene.coord[missing])
        yield View(scene, origin, tile.runs.take(slice(tile.own)), stand_in)


@torch.no_grad()
def encode_test_scene(encoder: Encoder, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Return the (M, width) features that `predict` finds in a dataset's scene, and the (N,) row of each point."""
    feats: list[np.ndarray] = []
    with shelved(encoder, scene) as shelf:
        for view in views(encoder, shelf):
            voxels, voxel = encoder.whole(view.scene, view.origin)
            used, row = np.unique(voxel[view.stand_in], return_inverse=True)
            shelf.put(view.own, row + sum(map(len, feats)), 0)
            feats.append(encoder.eval().backbone(voxels).cpu().numpy()[used])
        return np.concatenate(feats), shelf.all_labels().label


def _thinned(shelf: Shelf, tile: Tile, corner: np.ndarray, fine: float) -> tuple[np.ndarray, np.ndarray]:
    """Return one point of each fine cell, and for each of the tile's own points the one that stands for it.

    That bounds the memory however dense the scan is, drops repeats, and gives an order that is not the file's.
    """
    kept, stand_in = np.empty(0, shelf.points.dtype), np.empty(0, dtype=np.int32)
    own, piece = tile.runs.count[: tile.own].sum(), tile.runs.count.cumsum() // PIECE
    for runs in (tile.runs.take(piece == number) for number in np.unique(piece)):
        points = shelf.points.gather(runs.start, runs.count)
        points = np.concatenate([kept, points]) if len(kept) else points
        coord = shelf.metres(points) - corner
        # Of several points at one place, their other fields choose one.
        for axis, name in enumerate(shelf.fields):
            values = points[name].reshape(len(points), -1)
            coord[:, axis] += values @ (1e-9 * INSET[: values.shape[1]])
        grid = voxelise(coord.clip(min=0, out=coord), fine, np.zeros(3))
        stand_in = np.concatenate([grid.voxel[stand_in], grid.voxel[len(kept) :]])[:own]
        kept = points.take(grid.picks)
    return kept, stand_in


def _scene(encoder: Encoder, shelf: Shelf, points: np.ndarray, corner: np.ndarray) -> tuple[Scene, np.ndarray]:
    """Return the points from the tile's corner, with zero for a normal that is not known, and the grid's corner."""
    origin, heights = np.zeros(3, dtype=np.float32), None
    if "height" in encoder.inputs:
        origin[2] = corner[2] + (shelf.corner[2] - INSET[2]) / 1000
    coord = ((shelf.metres(points) - corner).clip(min=0) + origin).astype(np.float32)
    if "above_ground" in encoder.inputs:
        cell = ground.ground_cell(shelf.voxel_size)
        heights = ground.above_ground(coord, cell, -(corner % cell))
    normal = points["normal"] if "normal" in shelf.fields else np.zeros_like(coord)
    intensity = points["intensity"] if "intensity" in shelf.fields else None
    return Scene(coord, points["color"], normal, intensity, heights), origin
