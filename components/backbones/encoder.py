"""A backbone with its input convention: points in, a feature vector for each voxel out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from components.backbones.inputs import Voxels
from components.backbones.settings import Network
from components.data.ground import above_ground, ground_cell
from components.data.sample import Sample
from components.data.scene import Scene
from components.errors import BadInput
from components.parts import build
from components.sparse.voxels import voxelise
from components.transfer import staged

CHANNELS = {"colour": 3, "normal": 3, "one": 1, "height": 1, "intensity": 1, "above_ground": 1}
BRIGHTEST = 2
"""Reflectors return many times what anything else does, so intensity is capped at this many times `bright`."""


class Encoder(nn.Module):
    """What the segmentor and the built-in VLM share."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.voxel_size = network.voxel_size
        self.inputs, self.bright = network.inputs, network.bright
        self.backbone = build(network.backbone, sum(CHANNELS[name] for name in self.inputs))
        self.width: int = self.backbone.out_channels

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def collate(self, crops: Sequence[tuple[Sample | Scene, np.ndarray]]) -> Voxels:
        """Batch crops that have one point in each of their (M, 3) cells."""
        return self.stage(crops).to(self.device)

    def stage(self, crops: Sequence[tuple[Sample | Scene, np.ndarray]]) -> Voxels:
        """Do the part of `collate` that is on the host, as a loader thread may."""
        sites = [np.insert(cells, 0, place, axis=1) for place, (_, cells) in enumerate(crops)]
        coord = [points.coord for points, _ in crops]
        feat = [np.hstack([self._input(points, name) for name in self.inputs], dtype=np.float32) for points, _ in crops]
        device = self.device
        return Voxels(
            staged(sites, device, torch.int32), *(staged(own, device, torch.float32) for own in (coord, feat))
        )

    def _input(self, points: Sample | Scene, name: str) -> np.ndarray:
        if name == "colour":
            return points.color / np.float32(127.5) - 1
        if name == "one":
            return np.ones((len(points.coord), 1), dtype=np.float32)
        if name in ("normal", "height"):
            return points.normal if name == "normal" else points.coord[:, 2:]
        if name not in points.arrays:
            raise BadInput(f"the network reads {name}, and these points have none")
        column = points.arrays[name][:, None]
        if name == "intensity":
            return 2 * (column / np.float32(self.bright)).clip(0, BRIGHTEST) - 1
        # In cells, and flattening, so that a tree top does not drown a kerb.
        return np.arcsinh(column / np.float32(ground_cell(self.voxel_size)))

    def whole(self, scene: Scene, origin: np.ndarray | None = None) -> tuple[Voxels, np.ndarray]:
        """Return a whole scene as the backbone takes it, and the (N,) voxel of each point.

        Pieces of one scan agree where they overlap if they are given the same `origin`, the grid's corner.
        """
        grid = voxelise(scene.coord, self.voxel_size, origin)
        if "above_ground" in self.inputs and scene.above_ground is None:
            scene = replace(scene, above_ground=above_ground(scene.coord, ground_cell(self.voxel_size), origin))
        return self.collate([(scene.take(grid.picks), grid.cells)]), grid.voxel

    @torch.no_grad()
    def encode(self, scene: Scene) -> tuple[Tensor, np.ndarray]:
        """Return the (M, width) features of a whole scene's voxels, and the (N,) voxel of each point."""
        voxels, voxel = self.whole(scene)
        return self.eval().backbone(voxels), voxel
