"""Labels a scan of any size. Files, arrays and a run's test scenes all go this one way."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from components.backbones.encoder import Encoder
from components.data.formats.columns import scan_of_arrays
from components.data.formats.frame import Frame
from components.data.formats.scan import Scan
from components.data.formats.settings import TILE_VOXELS, Options
from components.data.scene import Scene
from components.inference.card import Card
from components.inference.fitness import check_fit
from components.inference.model import Model
from components.inference.passes import Labelled
from components.inference.shelf import Shelf
from components.inference.views import fields_for, shelved, views
from components.training.settings import Scoring

Labeller = Callable[[Scene, np.ndarray], Labelled]
"""Labels a tile, given its grid's corner."""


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
        return shelf.all_labels()


def label_test_scene(label: Labeller, encoder: Encoder, scoring: Scoring, scene: Scene) -> np.ndarray:
    """Return the (N,) classes that `predict` gives to a dataset's scene. Baselines are scored the same way."""
    with shelved(encoder, scene) as shelf:
        _label_shelf(label, encoder, scoring, shelf, TILE_VOXELS, lambda _: None)
        return shelf.all_labels().label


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
    fields = fields_for(model.segmentor, card.preprocessing.normals == "stored")
    with closing(Shelf(fields, card.segmentor.voxel_size, scratch)) as shelf:
        frame = None
        for scan in stretches:
            if frame is None:
                frame = Frame.of(scan, options.units, options.up)
                if not options.anyway:
                    check_fit(card, scan, frame, whole=True)
            shelf.add(scan, frame)
        _label_shelf(model.label, model.segmentor, model.scoring, shelf, options.tile, progress)
        yield shelf


def _label_shelf(
    label: Labeller, encoder: Encoder, scoring: Scoring, shelf: Shelf, voxels: int, progress: Callable[[float], None]
) -> None:
    done = 0
    for view in views(encoder, shelf, scoring.passes == "several", voxels):
        shelf.put(view.own, *label(view.scene, view.origin).take(view.stand_in))
        done += len(view.stand_in)
        progress(done / shelf.points.length)
