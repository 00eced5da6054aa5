"""The fine-tuning loss."""

import torch
from torch import Tensor
from torch.nn import functional

from components.data.scene import UNLABELLED
from components.fewshot.settings import CrossEntropySettings
from components.training.losses import lovasz_softmax

LEAST_SHARE = 0.01


def fine_tuning_loss(settings: CrossEntropySettings, logits: Tensor, target: Tensor, pseudo: Tensor) -> Tensor:
    each = functional.cross_entropy(logits, target, ignore_index=UNLABELLED, reduction="none")
    weight = torch.where(pseudo, settings.pseudo_weight, 1.0) * (target != UNLABELLED)
    if settings.balance:
        # Unlike `bincount`, this needs no size from the device.
        sizes = weight.new_zeros(logits.shape[1]).index_add_(0, target.clamp(min=0), weight)
        weight = weight * (sizes / sizes.sum().clamp(min=1e-12) + LEAST_SHARE)[target] ** -settings.balance
    entropy = (each * weight).sum() / weight.sum().clamp(min=1e-12)
    return entropy + settings.lovasz * lovasz_softmax(logits, target) if settings.lovasz else entropy
