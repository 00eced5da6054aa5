"""Training on given labels: the base segmentor, and the built-in VLM."""

from collections.abc import Callable

import torch
from torch import Tensor

from components.backbones.encoder import Encoder
from components.backbones.inputs import Voxels
from components.data.classes import class_counts
from components.data.scene import UNLABELLED
from components.training.crops import Crops
from components.training.loading import Ahead
from components.training.loop import Losses, Task
from components.training.losses import cross_entropy, lovasz_softmax
from components.training.optimisers import Updater
from components.training.settings import Supervised
from components.transfer import staged


def supervised_task(
    model: Encoder, logits_of: Callable[[Voxels], Tensor], num_classes: int, crops: Crops, settings: Supervised
) -> Task:
    class_weight = _class_weights(crops, num_classes, settings.balance).to(model.device) if settings.balance else None

    @Ahead
    def inputs(group: int) -> tuple[Voxels, Tensor]:
        batch = crops.batch(group)
        return model.stage(batch), staged([crop.label for crop, _ in batch], model.device, torch.int64)

    def losses(group: int) -> Losses:
        voxels, label = inputs(group)
        if (label == UNLABELLED).all():
            return {}
        target = label.to(model.device, non_blocking=True)
        logits = logits_of(voxels.to(model.device)).float()
        entropy = cross_entropy(logits, target, class_weight)
        if not settings.lovasz:
            return {"loss": entropy}
        lovasz = lovasz_softmax(logits, target)
        return {"loss": entropy + settings.lovasz * lovasz, "cross_entropy": entropy, "lovasz": lovasz}

    blocks = list(model.backbone.block_parameters()) if hasattr(model.backbone, "block_parameters") else []
    in_blocks = set(blocks)
    updaters = [Updater([found for found in model.parameters() if found not in in_blocks], settings.optimiser)]
    if blocks:
        updaters.append(Updater(blocks, settings.optimiser, settings.block_share))
    return crops.task(model, updaters, losses, inputs)


def _class_weights(crops: Crops, num_classes: int, balance: float) -> Tensor:
    counts = class_counts(crops.labels, num_classes).sum(axis=0)
    return torch.from_numpy((counts.max() / counts.clip(min=1)) ** balance).float()
