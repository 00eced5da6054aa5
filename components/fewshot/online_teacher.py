"""The teacher of GFS-VL's own code, which runs the VLM on every mixed, augmented crop."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from components.data.sample import Sample
from components.data.scene import Scene
from components.data.support import Shot
from components.fewshot.pseudo_labels import best_class, lifted, pseudo_label, support_prototypes
from components.fewshot.settings import Labels


class OnlineTeacher:
    @torch.no_grad()
    def __init__(
        self, vlm: Any, text: Tensor, shots: Sequence[Shot], scenes: Sequence[Scene], settings: Labels
    ) -> None:
        self.vlm, self.text, self.settings = vlm, text, settings
        self.prototypes = support_prototypes(shots, lambda index: lifted(vlm, *vlm.encode(scenes[index])))

    @torch.no_grad()
    def targets(self, crop: Sample) -> np.ndarray:
        device, num_base = self.text.device, len(self.text) - len(self.prototypes)
        given, pasted = torch.tensor(crop.label, device=device).long(), torch.tensor(crop.pasted, device=device)
        # The VLM stays in float32 when the segmentor trains in mixed precision.
        with torch.autocast(device.type, enabled=False):
            scene = Scene(crop.coord, crop.color, crop.normal, crop.intensity, crop.above_ground)
            features = lifted(self.vlm, *self.vlm.encode(scene))
            raw = best_class(features, self.text)
            made = pseudo_label(features, raw, given, self.prototypes, num_base, self.settings, pasted)
        return made.target.short().cpu().numpy()
