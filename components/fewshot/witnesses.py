"""Checks pseudo-labels against the shots.

A shot marks all of a class in its scene, so whatever else the teacher claims for the class there is a known mistake.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

NEAREST, CHUNK = 9, 8192


@dataclass(frozen=True)
class Witnesses:
    """Voxels of one class's shots, and voxels that were wrongly claimed for it."""

    traits: Tensor
    """(W, T), standardised."""
    genuine: Tensor
    """(W,) floats: 1 for the former, and 0 for the latter."""

    def belief(self, traits: Tensor) -> Tensor:
        """Return the (M,) share of genuine ones among the witnesses nearest to each of (M, T) traits."""
        count = min(NEAREST, len(self.traits))
        nearest = [torch.cdist(rows, self.traits).topk(count, largest=False).indices for rows in traits.split(CHUNK)]
        return self.genuine[torch.cat(nearest)].mean(dim=1)
