"""Checks pseudo-labels against the shots.

A shot in a training scene marks all of its class there, so whatever else the teacher claims for it is a known mistake.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from components.nearest import distances_by_chunk

NEAREST, CHUNK = 9, 8192


@dataclass(frozen=True)
class Witnesses:
    """Voxels of one class's shots, and voxels that were wrongly claimed for it."""

    traits: Tensor
    """(W, T), standardised."""
    genuine: Tensor
    """(W,) floats: 1 for the former, and 0 for the latter."""

    def against(self, base: Tensor) -> "Witnesses":
        """Where no mistake is known, a claim must at least be more like these than like the (B, T) base rows."""
        return Witnesses(torch.cat([self.traits, base]), torch.cat([self.genuine, base.new_zeros(len(base))]))

    def belief(self, traits: Tensor) -> Tensor:
        """Return the (M,) share of genuine ones among the witnesses nearest to each of (M, T) traits."""
        count = min(NEAREST, len(self.traits))
        chunks = distances_by_chunk(traits, self.traits, self.traits.square().sum(dim=1), CHUNK)
        nearest = [distances.topk(count, largest=False).indices for _, distances in chunks]
        return self.genuine[torch.cat(nearest)].mean(dim=1)
