"""What selectors and infillers work from.

The VLM gives one feature for each voxel, so the work is done on M voxels, weighted by their points, not on N points.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from components.data.scene import UNLABELLED
from components.fewshot.settings import Labels


@dataclass(frozen=True)
class Features:
    """The VLM's view of one scene or crop."""

    feat: Tensor
    """(M, D), not normalised."""
    voxel: Tensor
    """(N,) int64: each point's row in `feat`."""

    def count(self, rows: Tensor | slice = slice(None), counted: Tensor | None = None) -> Tensor:
        """Return as (M,) floats how many of the points `rows` each voxel has. A mask `counted` leaves some out."""
        voxel = self.voxel[rows]
        # Unlike `bincount` and indexing by a mask, this needs no size from the device.
        each = self.feat.new_ones(len(voxel)) if counted is None else counted.to(self.feat.dtype)
        return self.feat.new_zeros(len(self.feat)).index_add_(0, voxel, each)


@dataclass(frozen=True)
class Evidence:
    """Selectors and infillers number the K few-shot classes from 0, and use -1 for none."""

    feat: Tensor
    """(M, D) the VLM's features."""
    predicted: Tensor
    """(M,) the VLM's best class where that is a few-shot one."""
    points: Tensor
    """(M,) the points in each voxel."""
    unlabelled: Tensor
    """(M,) those of them that have no given label."""
    prototypes: Tensor
    """(K, D) the mean feature of each class's shots."""
    settings: Labels

    def sums(self, label: Tensor, weight: Tensor) -> Tensor:
        """Return the (K, D) weighted sum of the features of each class in (M,) `label`, in one pass."""
        (rows,) = torch.where((label != UNLABELLED) & (weight > 0))
        ordered, order = label[rows].sort(stable=True)
        starts = torch.searchsorted(ordered, torch.arange(len(self.prototypes), device=label.device))
        return functional.embedding_bag(
            rows[order], self.feat, starts, mode="sum", per_sample_weights=weight[rows[order]]
        )
