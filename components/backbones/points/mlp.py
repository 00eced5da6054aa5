"""The small network with which FKAConv and ConvPoint weigh each neighbour, from its offset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from components.backbones.points import kernels
from components.backbones.points.core import SLOTS, arrays
from components.sparse.cpu import is_cpu_float32
from components.sparse.threads import share_out

BLOCK = 128
"""Targets whose sums are made together, by one thread."""


@dataclass(frozen=True)
class NeighbourMLP:
    """Runs layers with a ReLU between them. Each layer is (scenes, 1 + in, out): a row of biases, then its matrix.

    Layers have 16 or 32 outputs, and at most 32 inputs. The last has `SLOTS` outputs.
    """

    offsets: Tensor
    """(Q, k, 3). They get no gradient."""
    closeness: Tensor
    """(Q, k), not negative: the weight of each neighbour."""
    sizes: list[int]
    """Targets in each scene."""
    pooled: bool
    """Whether layers after the first also read the neighbourhood's peak, the maximum of closeness × their input."""

    def shares(self, layers: Sequence[Tensor]) -> Tensor:
        """Return (Q, k, SLOTS): closeness × ReLU of the output."""
        if is_cpu_float32(self.offsets):
            return self._compiled(layers, summed=False)
        return torch.cat(list(self._outputs(layers))).relu() * self.closeness[..., None]

    def moments(self, layers: Sequence[Tensor]) -> Tensor:
        """Return (scenes, 2, SLOTS): the output's mean and variance, over all targets and neighbours of each scene."""
        if not is_cpu_float32(self.offsets):
            found = (torch.var_mean(out, dim=(0, 1), correction=0) for out in self._outputs(layers))
            return torch.stack([torch.stack([mean, variance]) for variance, mean in found])
        counts = torch.tensor(self.sizes)[:, None, None] * self.offsets.shape[1]
        mean, square = (self._compiled(layers, summed=True) / counts).unbind(dim=1)
        return torch.stack([mean, (square - mean**2).clamp(min=0)], dim=1).float()

    def _outputs(self, layers: Sequence[Tensor]) -> Iterator[Tensor]:
        scenes = zip(self.offsets.split(self.sizes), self.closeness.split(self.sizes), *layers, strict=True)
        for offsets, closeness, first, *others in scenes:
            out = offsets @ first[1:] + first[0]
            for layer in others:
                hidden, bias, rows = out.relu(), layer[0], 1 + out.shape[2]
                if self.pooled:
                    bias = bias + (hidden * closeness[..., None]).max(dim=1, keepdim=True).values @ layer[rows:]
                out = hidden @ layer[1:rows] + bias
            yield out

    def _compiled(self, layers: Sequence[Tensor], summed: bool) -> Tensor:
        wide = kernels.WIDE
        padded = [functional.pad(layer, (0, wide - layer.shape[2], 0, 1 + wide - layer.shape[1])) for layer in layers]
        widths = np.array([3, *(layer.shape[2] for layer in layers)])
        blocks = [
            (scene, top, min(top + BLOCK, last))
            for scene, (first, last) in enumerate(pairwise(accumulate(self.sizes, initial=0)))
            for top in range(first, last, BLOCK)
        ]
        options = widths, self.pooled, summed
        return _Compiled.apply(self.offsets, self.closeness, torch.stack(padded, dim=1), np.array(blocks), options)


class _Compiled(torch.autograd.Function):
    """Runs the layers again in the backward pass, which is quicker than to store their values."""

    @staticmethod
    def forward(context: Any, offsets: Tensor, closeness: Tensor, layers: Tensor, blocks: Any, options: Any) -> Tensor:
        context.save_for_backward(offsets, closeness, layers)
        context.blocks, context.options, summed = blocks, options, options[-1]
        out = np.empty((len(blocks), 2, SLOTS) if summed else (*closeness.shape, SLOTS), np.float32)
        share_out(kernels.mlp_forward, len(blocks), blocks, *arrays(offsets, closeness, layers), *options, out)
        return _by_scene(out.astype(np.float64), blocks, len(layers)) if summed else torch.from_numpy(out)

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        offsets, closeness, layers = context.saved_tensors
        blocks = context.blocks
        given = *arrays(offsets, closeness, layers), *context.options, *arrays(layers[:, :, 1:].mT, grad.float())
        to_layers = np.zeros((len(blocks), *layers.shape[1:]), np.float32)
        to_closeness = np.empty(closeness.shape, np.float32)
        share_out(kernels.mlp_backward, len(blocks), blocks, *given, to_layers, to_closeness)
        return None, torch.from_numpy(to_closeness), _by_scene(to_layers, blocks, len(layers)), None, None


def _by_scene(sums: np.ndarray, blocks: np.ndarray, scenes: int) -> Tensor:
    parts = torch.from_numpy(sums).split(np.bincount(blocks[:, 0], minlength=scenes).tolist())
    return torch.stack([part.sum(dim=0) for part in parts])
