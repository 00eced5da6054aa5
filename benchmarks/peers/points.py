"""The point convolutions in plain torch under autograd, with SciPy's k-d tree. They keep our compiled thinning."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from unittest import mock

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor
from torch.nn import functional

from components.backbones.points import core, fkaconv, kpconv, mlp, neighbours, unet
from components.backbones.points.neighbours import Neighbours
from components.sparse import dense


class _Tree:
    def __init__(self, coord: np.ndarray, starts: np.ndarray) -> None:
        self.trees = [(first, cKDTree(coord[first:last], balanced_tree=False)) for first, last in pairwise(starts)]

    def nearest(self, coord: np.ndarray, starts: np.ndarray, count: int, radius: float = math.inf) -> np.ndarray:
        found = []
        for (first, tree), queries in zip(self.trees, np.split(coord, starts[1:-1]), strict=True):
            rows = tree.query(queries, count, distance_upper_bound=radius)[1].reshape(len(queries), count)
            found.append(np.where(rows < tree.n, rows + first, -1))
        return np.concatenate(found)


def _gathered(feat: Tensor, near: Neighbours) -> Tensor:
    return feat.index_select(0, near.rows.flatten()).unflatten(0, near.rows.shape)


def _convolve(layer: core.PointConv, feat: Tensor, near: Neighbours) -> Tensor:
    shares = layer.weigh(near)[..., : len(layer.weight)]
    return torch.bmm(shares.mT, _gathered(feat, near)).flatten(1) @ layer.weight.flatten(0, 1)


def _max_pool(feat: Tensor, near: Neighbours) -> Tensor:
    return functional.embedding_bag(near.rows, feat, mode="max")


def _kpconv_shares(layer: kpconv.KPConvLayer, near: Neighbours) -> Tensor:
    distance = torch.cdist(near.offsets.flatten(0, 1), layer.kernel_points).unflatten(0, near.rows.shape)
    return distance.mul_(-1 / layer.extent).add_(1).relu_().mul_(near.real[..., None])


def _fkaconv_shares(layer: fkaconv.FKAConvLayer, near: Neighbours) -> Tensor:
    """For a first training step, at which the running radius is the batch's own."""
    distance = near.offsets.norm(dim=2, keepdim=True)
    closeness = torch.sigmoid(layer.reach - layer.falloff * distance)
    closeness = closeness / closeness.mean(dim=1, keepdim=True)
    out = layer.first(near.offsets / distance.amax(dim=1).mean())
    for scale, shift, linear in zip(layer.scales, layer.shifts, (layer.second, layer.third), strict=True):
        crops = (crop.flatten(0, 1) for crop in out.split(near.sizes))
        normed = [functional.batch_norm(crop, None, None, scale, shift, training=True) for crop in crops]
        hidden = torch.cat(normed).relu_().view_as(out)
        own, pooled = linear.weight.T.chunk(2)
        out = hidden @ own + (hidden * closeness).max(dim=1, keepdim=True).values @ pooled
    return out.relu() * closeness


@contextmanager
def plain_torch() -> Iterator[None]:
    """Within this, the three networks run in their plain forms."""
    with ExitStack() as stack:
        for owner, name, plain in (
            (neighbours, "Tree", _Tree),
            (core.PointConv, "forward", _convolve),
            (unet, "max_pool", _max_pool),
            (dense, "_on_kernels", lambda feat: False),
            (kpconv.KPConvLayer, "weigh", _kpconv_shares),
            (fkaconv.FKAConvLayer, "weigh", _fkaconv_shares),
            (mlp, "is_cpu_float32", lambda tensor: False),
        ):
            stack.enter_context(mock.patch.object(owner, name, plain))
        yield
