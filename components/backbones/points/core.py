"""The point convolution: y[i] = Σ over slots m and neighbours j of a[i, j, m] · x[j] W[m]."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from components.backbones.points import kernels
from components.backbones.points.neighbours import Neighbours
from components.lanes import LANES
from components.sparse.cpu import is_cpu_float32
from components.sparse.dense import matmul

SLOTS = LANES
"""Columns of a. A convolution with fewer weight matrices ignores the last ones."""
PIECE = 16_384
"""Targets that evaluation weighs at once."""
CPU_TILE = 512
"""Targets whose slots the CPU fills at once, so that they stay in its cache. Other devices take a piece."""


def arrays(*tensors: Tensor) -> list[np.ndarray]:
    """Return them as the kernels read them. A contiguous tensor shares its memory."""
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def max_pool(feat: Tensor, near: Neighbours) -> Tensor:
    """Return the (Q, C) maxima of (N, C) features over each neighbourhood, in at least float32."""
    feat = feat.to(torch.promote_types(feat.dtype, torch.float32))
    if not is_cpu_float32(feat):
        return functional.embedding_bag(near.rows, feat, mode="max")
    return feat.gather(0, torch.from_numpy(kernels.winners(*arrays(feat, near.rows))))


class PointConv(nn.Module):
    """From (N, in) features of the source points to (Q, out) of the targets. `weight` is (slots, in, out)."""

    def __init__(self, in_channels: int, out_channels: int, slots: int = SLOTS) -> None:
        super().__init__()
        bound = 1 / math.sqrt(slots * in_channels)
        self.weight = nn.Parameter(torch.empty(slots, in_channels, out_channels).uniform_(-bound, bound))

    def weigh(self, near: Neighbours) -> Tensor:
        """Return a, (Q, k, SLOTS). In evaluation, a target's rows must not depend on the other targets."""
        raise NotImplementedError

    def forward(self, feat: Tensor, near: Neighbours) -> Tensor:
        weight: Tensor = self.weight
        shape = len(near.source), weight.shape[1]
        # The kernels check no bounds.
        if feat.shape != shape:
            raise ValueError(f"features must have the shape {shape}, got {tuple(feat.shape)}")
        feat = feat.to(weight.dtype).contiguous()
        if is_cpu_float32(feat) and (spare := -shape[1] % LANES):
            feat, weight = functional.pad(feat, (0, spare)), functional.pad(weight, (0, 0, 0, spare))
        # Half precision is too coarse for offsets, and for sums that grow tile by tile.
        with torch.autocast(feat.device.type, enabled=False):
            pieces = [near] if self.training else near.pieces(PIECE)
            outs = [_Convolve.apply(feat, self.weigh(piece), weight, piece.rows) for piece in pieces]
        return outs[0] if len(outs) == 1 else torch.cat(outs)


class _Convolve(torch.autograd.Function):
    """Fills the slots again in the backward pass, so that nothing of the shape (Q, k, in) or (Q, slots, in) is held."""

    @staticmethod
    def forward(context: Any, feat: Tensor, shares: Tensor, weight: Tensor, rows: Tensor) -> Tensor:
        context.save_for_backward(feat, shares, weight, rows)
        out = feat.new_empty(len(rows), weight.shape[2])
        for tile, slots in _filled_slots(feat, shares, rows, len(weight)):
            out[tile] = matmul(slots.flatten(1), weight.flatten(0, 1))
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        feat, shares, weight, rows = context.saved_tensors
        wants_feat, wants_shares = context.needs_input_grad[:2]
        grad, flat = grad.contiguous(), weight.flatten(0, 1)
        to_feat = feat.new_zeros(feat.shape) if wants_feat else None
        to_shares = shares.new_empty(shares.shape) if wants_shares else None
        to_weight = torch.zeros_like(flat)
        with torch.autocast(feat.device.type, enabled=False):
            for tile, slots in _filled_slots(feat, shares, rows, len(weight)):
                to_weight += matmul(slots.flatten(1).T, grad[tile])
                if wants_feat or wants_shares:
                    to_slots = matmul(grad[tile], flat.T).view_as(slots)
                if to_feat is not None:
                    _add_feature_gradient(to_feat, to_slots, shares[tile], rows[tile])
                if to_shares is not None:
                    _share_gradient(to_shares[tile], to_slots, feat, rows[tile])
        return to_feat, to_shares, to_weight.view_as(weight), None


def _filled_slots(feat: Tensor, shares: Tensor, rows: Tensor, count: int) -> Iterator[tuple[slice, Tensor]]:
    """Yield runs of targets, and (targets, count, in) weighted sums of their neighbours. Each overwrites the last."""
    size = CPU_TILE if feat.device.type == "cpu" else PIECE
    memory = feat.new_empty(min(size, len(rows)), count, feat.shape[1])
    for first in range(0, len(rows), size):
        tile, slots = slice(first, first + size), memory[: len(rows) - first]
        if is_cpu_float32(feat):
            kernels.fill_slots(*arrays(slots, feat, shares[tile], rows[tile]))
        else:
            torch.bmm(shares[tile, :, :count].mT, feat[rows[tile]], out=slots)
        yield tile, slots


def _add_feature_gradient(out: Tensor, grad: Tensor, shares: Tensor, rows: Tensor) -> None:
    if is_cpu_float32(out):
        kernels.add_feature_gradient(*arrays(out, grad, shares, rows))
    else:
        out.index_add_(0, rows.flatten(), torch.bmm(shares[..., : grad.shape[1]], grad).flatten(0, 1))


def _share_gradient(out: Tensor, grad: Tensor, feat: Tensor, rows: Tensor) -> None:
    if is_cpu_float32(out):
        kernels.share_gradient(*arrays(out, grad, feat, rows))
    else:
        torch.bmm(feat[rows], functional.pad(grad.mT, (0, SLOTS - grad.shape[1])), out=out)
