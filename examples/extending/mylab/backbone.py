"""A backbone in plain torch: each voxel's features, mixed with their means over ever larger cells."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from components.backbones.inputs import Voxels
from components.backbones.settings import Backbone
from components.settings import Count


@dataclass(frozen=True, kw_only=True)
class Pooled(Backbone):
    code = "mylab.backbone:PooledNet"

    width: Count = 32
    cells: tuple[Count, ...] = (2, 4, 8)
    """The side of each block's cells, in voxels. Those that divide 32 line up in every tile of a large scan."""


class PooledNet(nn.Module):
    def __init__(self, settings: Pooled, in_channels: int) -> None:
        super().__init__()
        self.cells, self.out_channels = settings.cells, settings.width
        self.stem = _layer(in_channels, settings.width)
        self.blocks = nn.ModuleList(_layer(2 * settings.width, settings.width) for _ in settings.cells)

    def forward(self, voxels: Voxels) -> Tensor:
        """Return (M, out_channels), in the order of the voxels."""
        feat = self.stem(voxels.feat)
        for side, block in zip(self.cells, self.blocks, strict=True):
            feat = feat + block(torch.cat([feat, _cell_means(feat, voxels.sites, side)], dim=1))
        return feat


def _layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU())


def _cell_means(feat: Tensor, sites: Tensor, side: int) -> Tensor:
    """Return for each of (M, C) rows the mean of its cell. Column 0 of the (M, 4) sites keeps the scenes apart."""
    coarse = (sites // sites.new_tensor([1, side, side, side])).long()
    number = coarse[:, 0]
    for axis in coarse[:, 1:].T:
        number = number * (axis.max() + 1) + axis
    _, cell, count = number.unique(return_inverse=True, return_counts=True)
    sums = feat.new_zeros(len(count), feat.shape[1]).index_add(0, cell, feat)
    return (sums / count[:, None])[cell]
