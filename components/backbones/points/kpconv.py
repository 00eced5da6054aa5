"""Rigid KPConv: each slot is a fixed point, which takes a share of the neighbours that lie close to it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from components.backbones.points import kernels
from components.backbones.points.core import SLOTS, PointConv, arrays
from components.backbones.points.neighbours import Cloud, Neighbours
from components.backbones.points.thinning import barycentres
from components.backbones.points.unet import Block, ConvNorm, ResidualUNet, Style
from components.backbones.settings import KPConvSettings
from components.sparse.cpu import is_cpu_float32

KERNEL_POINTS = 15
RADIUS = 2.5
"""Of a neighbourhood, in cells."""
EXTENT = 1.2
"""Of a kernel point's influence, in cells."""
SPREAD = 0.66
"""The mean distance of the outer kernel points from the centre, as a share of the radius."""
SLOPE = 0.1


@cache
def kernel_layout(count: int) -> np.ndarray:
    """Return (count, 3) points: one at the centre, and the rest, which repel each other, at a mean distance of 1."""
    points = np.random.default_rng(0).normal(size=(count, 3))
    points[0] = 0
    for step in np.geomspace(0.2, 1e-4, 400):
        apart = points[1:, None] - points
        push = (apart / np.linalg.norm(apart, axis=2, keepdims=True).clip(min=1e-6) ** 3).sum(axis=1)
        force = push - count * points[1:]
        points[1:] += step * force / np.linalg.norm(force, axis=1, keepdims=True).clip(min=1e-12)
    return points / np.linalg.norm(points[1:], axis=1).mean()


class KPConvLayer(PointConv):
    """`cell` is that of the level that it reads, in metres."""

    kernel_points: Tensor

    def __init__(self, in_channels: int, out_channels: int, cell: float) -> None:
        super().__init__(in_channels, out_channels, KERNEL_POINTS)
        self.extent = EXTENT * cell
        layout = kernel_layout(KERNEL_POINTS) * SPREAD * RADIUS * cell
        turned = Rotation.from_quat(torch.randn(4).tolist()).apply(layout)
        self.register_buffer("kernel_points", torch.tensor(turned, dtype=torch.float32))

    def weigh(self, near: Neighbours) -> Tensor:
        offsets = near.offsets.to(self.weight.dtype)
        points = functional.pad(self.kernel_points.T, (0, SLOTS - KERNEL_POINTS))
        if is_cpu_float32(offsets):
            out = np.empty((near.rows.numel(), SLOTS), np.float32)
            kernels.influence(out, self.extent, *arrays(offsets.flatten(0, 1), near.real.flatten(), points))
            return torch.from_numpy(out).unflatten(0, near.rows.shape)
        distance = (offsets[..., None] - points).square_().sum(dim=2).sqrt_()
        return (1 - distance / self.extent).relu_() * near.real[..., None]


class KPConv(ResidualUNet):
    def __init__(self, settings: KPConvSettings, in_channels: int) -> None:
        widths = settings.widths
        finest = Style(partial(KPConvLayer, cell=settings.cell), settings.norm_momentum, SLOPE)

        def block(before: int, width: int, level: int) -> Block:
            style = replace(finest, conv=partial(KPConvLayer, cell=settings.cell * 2**level))
            return Block(before, max(width // 4, 1), width, style, style.linear)

        stem = max(widths[0] // 2, 1)
        stages = [[block(stem, widths[0], 0)]]
        for level in range(1, len(widths)):
            before, width = widths[level - 1], widths[level]
            stages.append([block(before, before, level - 1), block(before, width, level)])
            if level < len(widths) - 1:
                stages[-1].append(block(width, width, level))
        super().__init__(ConvNorm(in_channels, stem, finest), stages, widths, finest)
        self.settings = settings

    def levels(self, cloud: Cloud) -> Iterator[tuple[Cloud, Neighbours | None, Neighbours]]:
        down, most, radius = None, self.settings.neighbours, RADIUS * self.settings.cell
        while True:
            yield cloud, down, cloud.near(cloud, most, radius)
            coarser = barycentres(cloud)
            cloud, down, radius = coarser, cloud.near(coarser, most, radius), 2 * radius
