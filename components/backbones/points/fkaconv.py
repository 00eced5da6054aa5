"""FKAConv: a small network, which sees the whole neighbourhood, shares each neighbour among the slots."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from components.backbones.points.core import SLOTS, PointConv
from components.backbones.points.mlp import NeighbourMLP
from components.backbones.points.neighbours import Cloud, Neighbours
from components.backbones.points.thinning import draw_seed, least_used
from components.backbones.points.unet import Block, ConvNorm, ResidualUNet, Style, running_rate
from components.backbones.settings import FKAConvSettings
from components.sparse.dense import Linear

EPS = 1e-5
LEAST_RADIUS = 1e-6


class FKAConvLayer(PointConv):
    """Training normalises over each crop. Evaluation uses the running means of those crops' statistics."""

    radius: Tensor
    moments: Tensor
    batches: Tensor

    def __init__(self, in_channels: int, out_channels: int, momentum: float) -> None:
        super().__init__(in_channels, out_channels)
        self.momentum = momentum
        self.reach, self.falloff = nn.Parameter(torch.ones(())), nn.Parameter(torch.ones(()))
        self.first, self.second, self.third = (nn.Linear(size, SLOTS, bias=False) for size in (3, 2 * SLOTS, 2 * SLOTS))
        self.scales, self.shifts = nn.Parameter(torch.ones(2, SLOTS)), nn.Parameter(torch.zeros(2, SLOTS))
        self.register_buffer("radius", torch.ones(()))
        # The mean and the variance, at each of the two norms.
        self.register_buffer("moments", torch.stack([torch.zeros(SLOTS), torch.ones(SLOTS)]).repeat(2, 1, 1))
        self.register_buffer("batches", torch.zeros((), dtype=torch.int64))

    def weigh(self, near: Neighbours) -> Tensor:
        offsets = near.offsets.to(self.weight.dtype)
        distance = offsets.norm(dim=2)
        # The sigmoids' shares of their sum, in a form that survives when all of them underflow.
        closeness = functional.logsigmoid(self.reach - self.falloff * distance).softmax(dim=1) * distance.shape[1]
        if self.training:
            rate = running_rate(self.momentum, self.batches)
            self.batches += 1
            self.radius.lerp_(distance.amax(dim=1).mean(), rate)
        mlp = NeighbourMLP(offsets / self.radius.clamp(min=LEAST_RADIUS), closeness, near.sizes, pooled=True)
        layers = [
            functional.pad(linear.weight.T, (0, 0, 1, 0)).expand(len(near.sizes), -1, -1)
            for linear in (self.first, self.second, self.third)
        ]
        # Each norm is folded into the layer before it, crop by crop.
        for index, running in enumerate(self.moments.split(1)):
            moments = mlp.moments(layers[: index + 1]) if self.training else running
            if self.training:
                running.lerp_(moments.detach().mean(dim=0), rate)
            mean, variance = moments.split(1, dim=1)
            scale = self.scales[index] * (variance + EPS).rsqrt()
            bias = (self.shifts[index] - mean * scale).expand(len(near.sizes), -1, -1)
            layers[index] = torch.cat([bias, layers[index][:, 1:] * scale], dim=1)
        return mlp.shares(layers)


class FKAConv(ResidualUNet):
    def __init__(self, settings: FKAConvSettings, in_channels: int) -> None:
        widths, momentum = settings.widths, settings.norm_momentum
        style = Style(partial(FKAConvLayer, momentum=momentum), momentum)

        def block(before: int, width: int) -> Block:
            return Block(before, max(before // 2, 1), width, style, Linear)

        stages = [[block(widths[0], widths[0])]]
        stages += [[block(before, width), block(width, width)] for before, width in pairwise(widths)]
        super().__init__(ConvNorm(in_channels, widths[0], style), stages, widths, style)
        self.settings = settings

    def levels(self, cloud: Cloud) -> Iterator[tuple[Cloud, Neighbours | None, Neighbours]]:
        down = None
        while True:
            found = cloud.search(cloud, self.settings.neighbours)
            yield cloud, down, cloud.around(cloud, found)
            picks = least_used(cloud, found, self.settings.stride, draw_seed(self.training))
            coarser = cloud.take(picks)
            cloud, down = coarser, cloud.around(coarser, found[picks])
