"""The built-in back end in plain torch, for any device. Each function does what its namesake in `cpu` does."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

from components.sparse.pairs import Pairs


def matches(keys: Tensor, steps: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The host waits for the device twice, however many offsets there are."""
    table = torch.empty((*steps.shape, len(keys)), dtype=torch.int32, device=keys.device)
    along = torch.arange(steps.shape[1], device=keys.device)[:, None]
    # A run at a time, which bounds the memory that 64-bit keys take.
    for run, first in enumerate(steps[:, 0].tolist()):
        wanted = keys + (along + first)
        nearest = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
        table[run] = torch.where(keys[nearest] == wanted, nearest, -1)
    table = table.flatten(0, 1)
    found = table >= 0
    offset, target = found.nonzero(as_tuple=True)
    counts = found.sum(dim=1).tolist()
    return list(zip(table[offset, target].split(counts), target.int().split(counts), strict=True))


def convolve(feat: Tensor, weight: Tensor, pairs: Pairs, *, back: bool = False) -> Tensor:
    matrices = (weight.permute(1, 0, 2) if back else weight.permute(1, 2, 0)).to(feat.dtype)
    # Half precision would be rounded again at every offset.
    out = feat.new_zeros(pairs.num_targets, matrices.shape[2], dtype=torch.promote_types(feat.dtype, torch.float32))
    for matrix, (source, target) in zip(matrices, _offsets(pairs), strict=True):
        # An offset's targets are distinct, so the order of a GPU's atomic additions cannot matter.
        out.index_add_(0, target, (feat.index_select(0, source) @ matrix).to(out.dtype))
    return out.to(feat.dtype)


def weight_gradient(feat: Tensor, grad: Tensor, pairs: Pairs) -> Tensor:
    products = [grad.index_select(0, target).T @ feat.index_select(0, source) for source, target in _offsets(pairs)]
    return torch.stack(products, dim=1)


def _offsets(pairs: Pairs) -> Iterator[tuple[Tensor, Tensor]]:
    for start, end in pairwise(pairs.starts.tolist()):
        yield pairs.source[start:end], pairs.target[start:end]
