"""Finds zero-shot classes where a scene looks like none of the seen classes. Names only say which one it is."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from components.inference.traits import smoothed
from components.sparse.level import Level
from components.training.weights import with_weights

RIDGE = 0.01
"""Added to each variance, as a share of that trait's variance over all classes."""
FEW = 10
"""Rows that the covariance of all classes counts for, in that of each."""
STEEPNESS = 20


class Familiar(nn.Module):
    """A Gaussian over the traits of each of S seen classes."""

    means: Tensor
    """(S, T)."""
    whitening: Tensor
    """(S, T, T): turns a row's offset from a mean into one whose length is the Mahalanobis distance."""
    bar: Tensor
    """The strangeness from which a voxel is taken for a zero-shot class."""
    smoothing: Tensor

    def __init__(self, classes: int, width: int, smoothing: int = 0) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(classes, width))
        self.register_buffer("whitening", torch.zeros(classes, width, width))
        self.register_buffer("bar", torch.tensor(1.0))
        self.register_buffer("smoothing", torch.tensor(smoothing))

    @classmethod
    def load(cls, weights: Mapping[str, np.ndarray]) -> "Familiar":
        return with_weights(cls(*weights["means"].shape), weights)

    @classmethod
    def fit(cls, traits: Tensor, label: Tensor, classes: int, smoothing: int) -> "Familiar":
        """Fit (R, T) traits with (R,) labels. A class with few rows leans on the covariance of all rows."""
        familiar, rows = cls(classes, traits.shape[1], smoothing), traits.cpu().double()
        whole = rows.T.cov(correction=0)
        ridge = (RIDGE * whole.diag()).clamp(min=1e-8).diag()
        for number in range(classes):
            own = rows[label.cpu() == number]
            mean = own.mean(dim=0) if len(own) else rows.mean(dim=0)
            covariance = ((own - mean).T @ (own - mean) + FEW * whole) / (len(own) + FEW) + ridge
            familiar.means[number] = mean
            familiar.whitening[number] = torch.linalg.cholesky(covariance).inverse().T
        return familiar.to(traits.device)

    def strangeness(self, traits: Tensor, seen: Tensor, level: Level | None) -> Tensor:
        """Return the (M,) distance of the voxels from the class that their (M, S) scores give them, smoothed."""
        best, distance = seen.argmax(dim=1), traits.new_zeros(len(traits))
        for number in best.unique().tolist():
            rows = best == number
            distance[rows] = ((traits[rows] - self.means[number]) @ self.whitening[number]).norm(dim=1)
        return self._smoothed(distance[:, None], level)[:, 0]

    def shift(self, scores: Tensor, seen: Tensor, traits: Tensor, level: Level | None) -> Tensor:
        """Move (M, C) scores to the zero-shot classes where voxels are strange. Those keep their own proportions."""
        chance = (STEEPNESS * (self.strangeness(traits, seen, level) / self.bar - 1)).sigmoid()[:, None]
        named = functional.normalize(scores[:, len(self.means) :].clamp(min=1e-30), p=1, eps=0)
        named = functional.pad(self._smoothed(named, level), (len(self.means), 0))
        return torch.lerp(scores, named, chance)

    def _smoothed(self, values: Tensor, level: Level | None) -> Tensor:
        """Rows with no level, as those of a bank, have no neighbours."""
        return values if level is None else smoothed(values, level, int(self.smoothing))
