"""The classes that `register` has added to a model."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from components.inference.traits import WIDE, smoothed
from components.sparse.level import Level
from components.training.weights import with_weights

SUREST = 6
"""Logits are capped at this before they are smoothed, so that no one voxel outvotes its surroundings."""
CHUNK = 16_384


class Detectors(nn.Module):
    """K small networks. Each gives the logit that a voxel with certain traits is of its class."""

    def __init__(self, count: int, width: int, hidden: int) -> None:
        super().__init__()
        self.hidden_weight = nn.Parameter(torch.randn(count, width, hidden) / (3 * width) ** 0.5)
        self.hidden_bias = nn.Parameter(torch.zeros(count, 1, hidden))
        self.weight = nn.Parameter(torch.randn(count, hidden, 1) / (3 * hidden) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(count, 1, 1))

    @classmethod
    def load(cls, weights: Mapping[str, np.ndarray]) -> "Detectors":
        return with_weights(cls(*weights["hidden_weight"].shape), weights)

    def __len__(self) -> int:
        return len(self.bias)

    def forward(self, traits: Tensor) -> Tensor:
        """(M, T) traits to (M, K) logits."""
        hidden = ((rows @ self.hidden_weight + self.hidden_bias).relu() for rows in traits.split(CHUNK))
        return torch.cat([(rows @ self.weight + self.bias)[:, :, 0].T for rows in hidden])

    def chances(self, traits: Tensor, level: Level) -> Tensor:
        """Return (M, K) probabilities for a scene's voxels, each of which agrees with its surroundings."""
        return smoothed(self(traits).clamp(-SUREST, SUREST), level, WIDE).sigmoid()

    def extend(self, scores: Tensor, traits: Tensor, level: Level) -> Tensor:
        """Add K columns to (M, C) scores. A voxel changes its class only to one that is more likely than not.

        A later class has learned to leave the earlier ones alone, and not the other way round, so it has the last word.
        """
        for chance in self.chances(traits, level).split(1, dim=1):
            scores = torch.cat([scores * (1 - chance), chance * (chance > 0.5)], dim=1)
        return scores
