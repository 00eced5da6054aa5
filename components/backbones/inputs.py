"""What every backbone takes."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Voxels:
    """A batch of scenes with one point in each occupied voxel, scene after scene."""

    sites: Tensor
    """(M, 4) int32, all distinct and non-negative: the scene's place in the batch, then the cell's x, y and z."""
    coord: Tensor
    """(M, 3) float32: the point, in metres."""
    feat: Tensor
    """(M, channels) float32."""

    def to(self, device: torch.device) -> "Voxels":
        """Copy them from the host, which does not wait for that."""
        return Voxels(*(part.to(device, non_blocking=True) for part in (self.sites, self.coord, self.feat)))
