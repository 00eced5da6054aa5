"""Layers that treat each row on its own. On the CPU they run on the sparse kernels, and in tiles that fit the cache.

torch's own products use MKL, which leaves half of an AMD processor's vector width idle.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from components.sparse import builtin, cpu, memory
from components.sparse.pairs import Pairs

TILE_NUMBERS = 1 << 17
FEWEST_ROWS = 2048
"""A wide layer's weights are laid out anew for each tile, which this many rows pay for."""


def _on_kernels(feat: Tensor) -> bool:
    return cpu.is_cpu_float32(feat) and not torch.is_autocast_enabled("cpu")


def _each_to_itself(count: int) -> Pairs:
    rows = torch.from_numpy(np.arange(count, dtype=np.int32))
    return Pairs(rows, rows, torch.from_numpy(np.array([0, count])), count, count)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right`, with no gradient. Either may be a transposed view, which is then not copied."""
    if not _on_kernels(left) or left.shape[1] != len(right):
        return left @ right
    if not left.is_contiguous():
        return cpu.weight_gradient(right, left.T, _each_to_itself(len(right)))[:, 0]
    back = right.is_contiguous()
    return cpu.convolve(left, (right if back else right.T)[:, None], _each_to_itself(len(left)), back=back)


def linear(feat: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Do what torch's function of this name does."""
    if not _on_kernels(feat) or feat.shape[1:] != weight.shape[1:]:
        return functional.linear(feat, weight, bias)
    pairs = _each_to_itself(len(feat))
    if not torch.is_grad_enabled():
        return cpu.convolve(feat, weight[:, None], pairs, shift=bias)
    out = builtin.convolve(feat, weight[:, None, None, None], pairs)
    return out if bias is None else out.add_(bias)


class Linear(nn.Linear):
    def forward(self, feat: Tensor) -> Tensor:
        return linear(feat, self.weight, self.bias)


def by_tiles(rowwise: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Return `rowwise(*inputs)` for (M, C) inputs. Inference on the CPU keeps what lies between in the cache.

    `rowwise` must take no statistics over the rows.
    """
    size = max(TILE_NUMBERS // inputs[0].shape[1], FEWEST_ROWS) * torch.get_num_threads()
    if torch.is_grad_enabled() or not _on_kernels(inputs[0]) or len(inputs[0]) <= size:
        return rowwise(*inputs)
    tiles = (rowwise(*parts) for parts in zip(*(whole.split(size) for whole in inputs), strict=True))
    first = next(tiles)
    out = torch.from_numpy(memory.empty((len(inputs[0]), first.shape[1]), first.numpy().dtype))
    out[:size] = first
    for place, tile in zip(out[size:].split(size), tiles, strict=True):
        place.copy_(tile)
    return out
