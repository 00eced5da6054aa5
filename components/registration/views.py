"""Many views of one example, each as the network would see it in a scan."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from components.backbones.encoder import Encoder
from components.data.examples import Example
from components.data.formats.frame import Frame, localise
from components.data.formats.settings import Options
from components.data.scene import Scene
from components.inference.card import Card
from components.inference.fitness import check_fit
from components.inference.normals import normals_at
from components.inference.traits import traits
from components.inference.views import FINE
from components.registration.stage import staged
from components.sparse.level import Level
from components.sparse.voxels import voxelise
from components.training.weights import Arrays

REACH, MOST_POINTS = 128, 60_000
"""A view holds the nearest points within so many voxels of a marked one, so a survey costs no more than a room."""
LIGHT = 0.05
"""The largest relative change of brightness."""
QUARTER_TURN = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]], dtype=np.float32)


@dataclass(frozen=True)
class Marked:
    scene: Scene
    mask: np.ndarray
    """(N,) bool."""
    own_normals: bool

    @classmethod
    def of(cls, example: Example, card: Card, options: Options) -> "Marked":
        """Where the normals are not the file's own they are left at zero, for each view to estimate."""
        network, scan = card.segmentor, example.scan
        if not options.anyway:
            # A cut-out may lie at any height, since it is put on a floor.
            inputs = tuple(name for name in network.inputs if name != "height" or not example.mask.all()) or ("one",)
            fit = replace(card, segmentor=replace(network, inputs=inputs))
            check_fit(fit, scan, Frame.of(scan, options.units, options.up))
        local = localise(scan, options.units, options.up)
        coord, mask = local.coord + np.array([0, 0, local.shift[2]], dtype=np.float32), example.mask[local.rows]
        own = card.preprocessing.normals == "stored" and local.normal is not None
        scene = Scene(
            coord if "height" in network.inputs else local.coord,
            np.zeros(coord.shape, dtype=np.uint8) if local.color is None else local.color,
            local.normal if own and local.normal is not None else np.zeros_like(coord),
            np.zeros(len(coord), dtype=np.float32) if local.intensity is None else local.intensity,
        )
        # The marked points apart, so that thinning never loses them all.
        parts = (rows for rows in map(np.flatnonzero, (mask, ~mask)) if len(rows))
        kept = np.concatenate([rows[voxelise(scene.coord[rows], network.voxel_size / FINE).picks] for rows in parts])
        return cls(scene.take(kept), mask[kept], own)


@dataclass(frozen=True)
class View:
    traits: Tensor
    """(M, T)."""
    level: Level
    inside: Tensor
    """(M,) bool: the voxels of the class."""
    outside: Tensor
    """(M,) bool: real voxels that are not of the class."""


@torch.no_grad()
def draw_view(model: Encoder, example: Marked, bank: Arrays, rng: np.random.Generator) -> View:
    """Return a part of the example, turned, mirrored, lit and gridded anew. A cut-out is given some surroundings."""
    scene, mask = _near_a_mark(example, REACH * model.voxel_size, rng)
    is_cut_out = example.mask.all()
    if is_cut_out:
        scene = staged(scene, model.voxel_size, bank, rng)
        mask = np.arange(len(scene)) < len(mask)
    scene = _varied(scene, rng)
    origin = scene.coord.min(axis=0) - rng.uniform(0.01, 8, 3) * model.voxel_size
    if "normal" in model.inputs and not example.own_normals:
        seen = voxelise(scene.coord, model.voxel_size, origin).picks
        scene.normal[seen] = normals_at(scene.coord, scene.coord[seen])
    voxels, voxel = model.whole(scene, origin)
    level, share = Level(voxels.sites), np.bincount(voxel, mask) / np.bincount(voxel)
    # A thing that is thinner than a voxel fills none, and then has those of which it fills the most.
    inside = torch.from_numpy(share > min(0.5, share.max() / 2)).to(model.device)
    outside = torch.zeros_like(inside) if is_cut_out else ~inside
    return View(traits(model.backbone, voxels, level), level, inside, outside)


def _near_a_mark(example: Marked, reach: float, rng: np.random.Generator) -> tuple[Scene, np.ndarray]:
    coord = example.scene.coord
    away = np.abs(coord - coord[rng.choice(np.flatnonzero(example.mask))]).max(axis=1)
    rows = np.flatnonzero(away <= reach)
    if len(rows) > MOST_POINTS:
        rows = rows[np.argpartition(away[rows], MOST_POINTS)[:MOST_POINTS]]
    return example.scene.take(rows), example.mask[rows]


def _varied(scene: Scene, rng: np.random.Generator) -> Scene:
    """Quarter turns alone, since a network that was trained on aligned rooms knows no others."""
    turn = np.linalg.matrix_power(QUARTER_TURN, rng.integers(4)) * np.array([rng.choice((-1, 1)), 1, 1], np.float32)
    color = (scene.color * rng.uniform(1 - LIGHT, 1 + LIGHT) + rng.normal(0, 3, 3)).clip(0, 255).astype(np.uint8)
    return replace(scene, coord=scene.coord @ turn, color=color, normal=scene.normal @ turn)
