"""What the networks are made of, and the residual U-Net that FKAConv and KPConv share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from components.backbones.inputs import Voxels
from components.backbones.points.core import PointConv, max_pool
from components.backbones.points.neighbours import Cloud, Neighbours
from components.sparse.dense import Linear, linear
from components.sparse.layers import Norm


def running_rate(momentum: float, batches: Tensor) -> float:
    """Return the weight of a new batch. The first ones are averaged, so that a short run keeps no starting value."""
    return max(momentum, 1 / (int(batches) + 1))


class RunningNorm(Norm):
    def __init__(self, width: int, momentum: float) -> None:
        super().__init__(width)
        self.final_momentum = momentum

    def forward(self, feat: Tensor) -> Tensor:
        if self.training:
            assert self.num_batches_tracked is not None
            self.momentum = running_rate(self.final_momentum, self.num_batches_tracked)
        return super().forward(feat)


@dataclass(frozen=True)
class Style:
    """How a network makes its layers."""

    conv: Callable[[int, int], PointConv]
    norm_momentum: float
    slope: float = 0.0
    """Of the activation, below zero."""

    def norm(self, width: int) -> Norm:
        return RunningNorm(width, self.norm_momentum)

    def activation(self) -> nn.Module:
        return nn.LeakyReLU(self.slope, inplace=True) if self.slope else nn.ReLU(inplace=True)

    def linear(self, in_channels: int, width: int) -> nn.Sequential:
        return nn.Sequential(Linear(in_channels, width, bias=False), self.norm(width))


class ConvNorm(nn.Module):
    """A point convolution, its norm and the activation."""

    def __init__(self, in_channels: int, width: int, style: Style) -> None:
        super().__init__()
        self.conv, self.norm, self.activation = style.conv(in_channels, width), style.norm(width), style.activation()

    def forward(self, feat: Tensor, near: Neighbours) -> Tensor:
        # Whoever freezes the batch norms alone means to freeze FKAConv's running statistics too.
        self.conv.training = self.norm.training
        return self.activation(self.norm(self.conv(feat, near)))


class Block(nn.Module):
    """A point convolution at the width `middle` between two linear layers, and a shortcut."""

    def __init__(
        self, in_channels: int, middle: int, width: int, style: Style, project: Callable[[int, int], nn.Module]
    ) -> None:
        super().__init__()
        self.narrow, self.conv = style.linear(in_channels, middle), ConvNorm(middle, middle, style)
        self.widen, self.activation = style.linear(middle, width), style.activation()
        self.shortcut = nn.Identity() if in_channels == width else project(in_channels, width)

    def forward(self, feat: Tensor, near: Neighbours, strided: bool = False) -> Tensor:
        out = self.widen(self.conv(self.activation(self.narrow(feat)), near))
        shortcut = max_pool(feat, near) if strided else feat
        return self.activation(out.add_(self.shortcut(shortcut)))


class Up(nn.Module):
    """Joins each point's features to those of the nearest coarser point, and mixes them."""

    def __init__(self, coarse: int, width: int, style: Style) -> None:
        super().__init__()
        self.linear = Linear(coarse + width, width, bias=False)
        self.norm, self.activation = style.norm(width), style.activation()

    def forward(self, feat: Tensor, skip: Tensor, nearest: Tensor) -> Tensor:
        # The coarse half is multiplied before it is copied, while it has fewer rows.
        for_coarse, for_skip = self.linear.weight.split([feat.shape[1], skip.shape[1]], dim=1)
        mixed = linear(feat, for_coarse).index_select(0, nearest).add_(linear(skip, for_skip))
        return self.activation(self.norm(mixed))


class PointNetwork(nn.Module):
    """Maps M voxels to features (M, out_channels), in their own order."""

    early_channels: int
    out_channels: int

    def forward(self, voxels: Voxels) -> Tensor:
        return self.with_early(voxels)[1]

    def with_early(self, voxels: Voxels) -> tuple[Tensor, Tensor]:
        if not len(voxels.feat):
            return voxels.feat.new_zeros(0, self.early_channels), voxels.feat.new_zeros(0, self.out_channels)
        return self.run(voxels.feat, Cloud.of(voxels))

    def run(self, feat: Tensor, cloud: Cloud) -> tuple[Tensor, Tensor]:
        """Return the finest level's output in the encoder, and in the decoder."""
        raise NotImplementedError


class ResidualUNet(PointNetwork):
    """`stages` has each level's blocks. Past the finest level, the first of them reads the level before."""

    def __init__(self, stem: ConvNorm, stages: Sequence[Sequence[Block]], widths: Sequence[int], style: Style) -> None:
        super().__init__()
        self.early_channels = self.out_channels = widths[0]
        self.stem, self.stages = stem, nn.ModuleList(nn.ModuleList(blocks) for blocks in stages)
        self.ups = nn.ModuleList(Up(coarse, fine, style) for fine, coarse in pairwise(widths))

    def levels(self, cloud: Cloud) -> Iterator[tuple[Cloud, Neighbours | None, Neighbours]]:
        """Yield ever coarser points, with their neighbours in the level before and in their own."""
        raise NotImplementedError

    def run(self, feat: Tensor, cloud: Cloud) -> tuple[Tensor, Tensor]:
        skips = []
        for stage, (level, down, within) in zip(self.stages, self.levels(cloud), strict=False):
            blocks = stage.children()
            feat = self.stem(feat, within) if down is None else next(blocks)(feat, down, strided=True)
            for block in blocks:
                feat = block(feat, within)
            skips.append((feat, level))
        early, (_, coarse) = skips[0][0], skips.pop()
        for up in reversed(self.ups):
            skip, fine = skips.pop()
            nearest = torch.from_numpy(coarse.search(fine, 1)[:, 0]).to(feat.device)
            feat, coarse = up(feat, skip, nearest), fine
        return early, feat
