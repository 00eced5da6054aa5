"""Labels a scan of any size. Files, arrays and a run's test scenes all go this one way."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np

from components.data import ground
from components.data.formats.columns import scan_of_arrays
from components.data.formats.frame import Frame
from components.data.formats.scan import Scan
from components.data.formats.settings import TILE_VOXELS, Units, Up
from components.data.normals import estimate_normals
from components.data.scene import Scene
from components.inference.card import Card
from components.inference.fitness import check_fit
from components.inference.model import Model
from components.inference.passes import Labelled
from components.inference.shelf import INSET, RESULT, Shelf
from components.inference.tiling import CELL, Runs, Tile, tiles
from components.sparse.voxels import voxelise

OVERLAP_METRES, MOST_OVERLAP = 2.0, 3
FINE = {"one": 5, "several": 125}
"""By the kind of passes: a point stands for all others in a cell this many times finer than a voxel."""
PIECE = 3_000_000


@dataclass(frozen=True, kw_only=True)
class Options:
    units: Units | None = None
    up: Up | None = None
    anyway: bool = False
    """Label a scan even if its scale or its fields do not suit the model."""
    tile: int = TILE_VOXELS


def label_arrays(
    model: Model,
    card: Card,
    coord: np.ndarray,
    color: np.ndarray | None = None,
    normal: np.ndarray | None = None,
    intensity: np.ndarray | None = None,
    options: Options | None = None,
) -> Labelled:
    """Label (N, 3) points as `predict` would in a file. One that is not finite gets -1, with the confidence 0."""
    with label_stretches(model, card, [scan_of_arrays(coord, color, normal, intensity)], options or Options()) as shelf:
        return joined(shelf.labels())


def label_test_scene(model: Model, scene: Scene) -> np.ndarray:
    """Return the (N,) classes that `predict` gives to a dataset's scene."""
    # Estimated normals all face one way. They are estimated again, as they are for a file.
    stored = bool((scene.normal.sum(axis=1) < 0).any())
    scan = Scan("a scene", scene.coord.astype(np.float64), scene.color, scene.normal, scene.intensity)
    with closing(Shelf(_fields(model, stored), model.segmentor.voxel_size)) as shelf:
        shelf.add(scan, Frame(1, 1, "z"))
        _label_shelf(model, shelf, TILE_VOXELS, lambda _: None)
        return joined(shelf.labels()).label


@contextmanager
def label_stretches(
    model: Model,
    card: Card,
    stretches: Iterable[Scan],
    options: Options,
    scratch: Path | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> Iterator[Shelf]:
    """Label a scan that comes in at least one stretch. The labels can be read from the shelf inside the block."""
    fields = _fields(model, card.preprocessing.normals == "stored")
    with closing(Shelf(fields, card.segmentor.voxel_size, scratch)) as shelf:
        frame = None
        for scan in stretches:
            if frame is None:
                frame = Frame.of(scan, options.units, options.up)
                if not options.anyway:
                    check_fit(card, scan, frame)
            shelf.add(scan, frame)
        _label_shelf(model, shelf, options.tile, progress)
        yield shelf


def joined(blocks: Iterable[Labelled]) -> Labelled:
    return Labelled(*map(np.concatenate, zip(*blocks, strict=True)))


def _fields(model: Model, stored_normals: bool) -> list[str]:
    """Colour is always kept, for the picture."""
    inputs = model.segmentor.inputs
    return ["color", *["normal"] * (stored_normals and "normal" in inputs), *["intensity"] * ("intensity" in inputs)]


def _label_shelf(model: Model, shelf: Shelf, voxels: int, progress: Callable[[float], None]) -> None:
    size, done = CELL * shelf.voxel_size, 0
    overlap = min(ceil(OVERLAP_METRES / size), MOST_OVERLAP)
    if "above_ground" in model.segmentor.inputs:
        overlap = max(overlap, ceil(ground.REACH * ground.ground_cell(shelf.voxel_size) / size))
    for tile in tiles(shelf.arrange(), voxels, overlap):
        corner = tile.runs.cell.min(axis=0) * size
        points, stand_in = _thinned(shelf, tile, corner, shelf.voxel_size / FINE[model.scoring.passes])
        results = np.empty(len(points), RESULT)
        results["label"], results["confidence"] = _label_points(model, shelf, points, corner)
        shelf.results.scatter(tile.runs.start[: tile.own], tile.runs.count[: tile.own], results.take(stand_in))
        done += len(stand_in)
        progress(done / shelf.points.length)


def _thinned(shelf: Shelf, tile: Tile, corner: np.ndarray, fine: float) -> tuple[np.ndarray, np.ndarray]:
    """Return one point of each fine cell, and for each of the tile's own points the one that stands for it.

    That bounds the memory however dense the scan is, drops repeats, and gives an order that is not the file's.
    """
    kept, stand_in = np.empty(0, shelf.points.dtype), np.empty(0, dtype=np.int32)
    own = tile.runs.count[: tile.own].sum()
    for piece in _pieces(tile.runs):
        points = np.concatenate([kept, shelf.points.gather(piece.start, piece.count)])
        coord = shelf.metres(points) - corner
        # Of several points at one place, their other fields choose one.
        for axis, name in enumerate(shelf.fields):
            values = points[name].reshape(len(points), -1)
            coord[:, axis] += values @ (1e-9 * INSET[: values.shape[1]])
        grid = voxelise(coord.clip(min=0, out=coord), fine, np.zeros(3))
        stand_in = np.concatenate([grid.voxel[stand_in], grid.voxel[len(kept) :]])[:own]
        kept = points.take(grid.picks)
    return kept, stand_in


def _pieces(runs: Runs) -> Iterator[Runs]:
    number = runs.count.cumsum() // PIECE
    return (runs.take(number == one) for one in np.unique(number))


def _label_points(model: Model, shelf: Shelf, points: np.ndarray, corner: np.ndarray) -> Labelled:
    inputs, origin = model.segmentor.inputs, np.zeros(3, dtype=np.float32)
    if "height" in inputs:
        origin[2] = corner[2] + (shelf.corner[2] - INSET[2]) / 1000
    coord = ((shelf.metres(points) - corner).clip(min=0) + origin).astype(np.float32)
    heights = None
    if "above_ground" in inputs:
        cell = ground.ground_cell(shelf.voxel_size)
        heights = ground.above_ground(coord, cell, -(corner % cell))
    normal = np.nan_to_num(points["normal"], posinf=0, neginf=0) if "normal" in shelf.fields else np.zeros_like(coord)
    scene = Scene(coord, points["color"], normal, points["intensity"] if "intensity" in shelf.fields else None, heights)
    seen = np.arange(len(scene))
    if model.scoring.passes == "one":
        # The network sees one point in each voxel, and only those need a normal.
        grid = voxelise(coord, shelf.voxel_size, origin)
        scene, seen = scene.take(grid.picks), grid.voxel
    if "normal" in inputs and (missing := ~scene.normal.any(axis=1)).any():
        scene.normal[missing] = estimate_normals(coord, at=scene.coord[missing])
    return model.label(scene, origin).take(seen)
