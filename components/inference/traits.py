"""What registered classes are told apart by. A backbone's last features keep little but what its classes need."""

from typing import Any

import torch
from torch import Tensor

from components.backbones.inputs import Voxels
from components.sparse.builtin import convolve
from components.sparse.level import Level

WIDE = 3
"""Voxels on each side, over which a point's surroundings are averaged."""


def traits(backbone: Any, voxels: Voxels, level: Level) -> Tensor:
    """Return (M, T): the backbone's last features first, then its early ones, the inputs, and how those vary nearby."""
    # A user's own backbone need not offer early features.
    deep = backbone.with_early(voxels)[::-1] if hasattr(backbone, "with_early") else (backbone(voxels),)
    given = voxels.feat
    mean, square = smoothed(torch.cat([given, given**2], dim=1), level, 1).chunk(2, dim=1)
    spread = (square - mean**2).clamp(min=0).sqrt()
    return torch.cat([*deep, given, mean, spread, given - smoothed(mean, level, WIDE)], dim=1)


def smoothed(values: Tensor, level: Level, times: int) -> Tensor:
    """Replace (M, C) values by their mean over the occupied ones of the 27 nearest cells, so many times."""
    rows = level.sort(torch.cat([values, torch.ones_like(values[:, :1])], dim=1))
    count = rows.shape[1]
    weight = torch.eye(count, device=rows.device)[:, None, None, None].repeat(1, 3, 3, 3, 1)
    for _ in range(times):
        rows = convolve(rows, weight, level.neighbours(3))
        rows = rows / rows[:, -1:]
    return level.unsort(rows[:, :-1])
