"""Fine-tuning a base segmentor on few-shot classes."""

import torch
from torch import Tensor

from components.backbones.inputs import Voxels
from components.data.sample import Sample
from components.data.scene import UNLABELLED
from components.fewshot.settings import Finetune
from components.fewshot.teacher import CachedTeacher, Teacher
from components.inference.segmentor import Segmentor
from components.parts import build
from components.training.crops import Crops
from components.training.loading import Ahead
from components.training.loop import Losses, Task
from components.training.optimisers import Updater
from components.transfer import staged


def finetune_task(segmentor: Segmentor, crops: Crops, teacher: Teacher | None, settings: Finetune) -> Task:
    """Train the backbone and both heads. With no teacher, the given labels alone teach."""
    device = segmentor.device
    # One is asked on the host, ahead of time. The other needs the device, and so the training's own thread.
    cached, live = (teacher, None) if isinstance(teacher, CachedTeacher) else (None, teacher)

    @Ahead
    def inputs(group: int) -> tuple[list[Sample], Voxels, Tensor, Tensor]:
        """Return, on the host, the crops, their voxels, their given labels, and the targets that are known so far."""
        batch = crops.batch(group)
        samples = [crop for crop, _ in batch]
        known = given = staged([crop.label for crop in samples], device, torch.int64)
        if cached:
            known = staged([cached.targets(crop) for crop in samples], device, torch.int64)
        return samples, segmentor.stage(batch), given, known

    def losses(group: int) -> Losses:
        samples, voxels, given, target = inputs(group)
        if live:
            target = torch.cat([live.targets(crop) for crop in samples])
        if (target == UNLABELLED).all():
            return {}
        given, target = (label.to(device, non_blocking=True) for label in (given, target))
        logits = segmentor(voxels.to(device)).float()
        return {"loss": build(settings.loss, logits, target, target != given)}

    heads = [parameter for name, parameter in segmentor.named_parameters() if not name.startswith("backbone.")]
    backbone = Updater(segmentor.backbone.parameters(), settings.optimiser, settings.backbone_share)
    return crops.task(segmentor, [Updater(heads, settings.optimiser), backbone], losses, inputs)
