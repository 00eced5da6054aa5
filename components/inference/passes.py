"""Labels a whole scene with any network, in one pass or in several."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from components.backbones.encoder import Encoder
from components.backbones.inputs import Voxels
from components.data.scene import Scene
from components.sparse.voxels import voxelise
from components.training.settings import Scoring


class Labelled(NamedTuple):
    label: np.ndarray
    """(N,) class indices."""
    confidence: np.ndarray
    """(N,) float32 in [0, 1]: the score of that class."""

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.label[rows], self.confidence[rows])


@torch.no_grad()
def label_scene(
    probabilities: Callable[[Voxels], Tensor],
    model: Encoder,
    scene: Scene,
    scoring: Scoring,
    origin: np.ndarray | None = None,
) -> Labelled:
    """Label each point. `probabilities` gives (M, C) for one scene's voxels."""
    if scoring.passes == "one":
        voxels, voxel = model.whole(scene, origin)
        return _best(probabilities(voxels)).take(voxel)
    if scoring.thin:
        thinned = voxelise(scene.coord, scoring.thin, origin)
        return _in_passes(probabilities, model, scene.take(thinned.picks), origin).take(thinned.voxel)
    return _in_passes(probabilities, model, scene, origin)


def _in_passes(
    probabilities: Callable[[Voxels], Tensor],
    model: Encoder,
    scene: Scene,
    origin: np.ndarray | None,
) -> Labelled:
    """Pass i takes member i of each voxel, starting over in those that have fewer. A point's passes are summed."""
    grid = voxelise(scene.coord, model.voxel_size, origin)
    members, sizes = np.argsort(grid.voxel, kind="stable"), np.bincount(grid.voxel)
    starts = sizes.cumsum() - sizes
    total, visits = None, np.zeros(len(scene), dtype=np.float32)
    for number in range(sizes.max()):
        rows = members[starts + number % sizes]
        found = probabilities(model.collate([(scene.take(rows), grid.cells)]))
        total = found.new_zeros(len(scene), found.shape[1]) if total is None else total
        total[torch.from_numpy(rows).to(found.device)] += found
        visits[rows] += 1
    assert total is not None
    return _best(total, visits)


def _best(scores: Tensor, visits: np.ndarray | int = 1) -> Labelled:
    highest, label = scores.max(dim=1)
    return Labelled(label.cpu().numpy(), (highest.float().cpu().numpy() / visits).clip(0, 1))
