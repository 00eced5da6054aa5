"""The teacher of GFS-VL's own code, which runs the VLM on every mixed, augmented crop."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from components.data.sample import Sample
from components.data.scene import Scene
from components.data.support import Shot
from components.fewshot.pseudo_labels import best_class, lifted, pseudo_label, support_prototypes
from components.fewshot.settings import Labels
from components.transfer import sent


class OnlineTeacher:
    @torch.no_grad()
    def __init__(
        self, vlm: Any, text: Tensor, shots: Sequence[Shot], scenes: Sequence[Scene], settings: Labels
    ) -> None:
        self.vlm, self.text, self.settings = vlm, text, settings
        self.prototypes = support_prototypes(shots, lambda index: lifted(vlm, *vlm.encode(scenes[index])))

    @torch.no_grad()
    def targets(self, crop: Sample) -> Tensor:
        device, num_base = self.text.device, len(self.text) - len(self.prototypes)
        given, pasted = sent(crop.label, device, torch.int64), sent(crop.pasted, device, torch.bool)
        # The VLM stays in float32 when the segmentor trains in mixed precision.
        with torch.autocast(device.type, enabled=False):
            scene = Scene(crop.coord, crop.color, crop.normal, crop.intensity, crop.above_ground)
            features = lifted(self.vlm, *self.vlm.encode(scene))
            raw = best_class(features, self.text)
            made = pseudo_label(features, raw, given, self.prototypes, num_base, self.settings, pasted)
        return made.target
