"""GFS-VL's pipeline as its paper gives it: plain transforms, the VLM on every crop, and infilling by broadcasting."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.labels import broadcast
from benchmarks.peers.transforms import plain_crop
from components.data.sample import Sample
from components.data.scene import Scene
from components.training.crops import Crops


class PlainCrops(Crops):
    def augmented(self, sample: Sample, rng: np.random.Generator) -> tuple[Sample, np.ndarray]:
        return plain_crop(sample, self.settings.augment, self.voxel_size, self.settings.crop, rng)


@dataclass(frozen=True)
class PlainTeacher:
    vlm: Any
    text: Tensor
    prototypes: Tensor

    @torch.no_grad()
    def targets(self, crop: Sample) -> Tensor:
        device = self.text.device
        given, pasted = (torch.from_numpy(part).to(device) for part in (crop.label, crop.pasted))
        with torch.autocast(device.type, enabled=False):
            compact, voxel = self.vlm.encode(Scene(crop.coord, crop.color, crop.normal))
            feat = self.vlm.lift(compact[torch.from_numpy(voxel).to(device)])
            return broadcast(feat, (feat @ self.text.T).argmax(dim=1), given.long(), self.prototypes, pasted)
