"""The segmentor: a backbone with a head for the base classes and, once fine-tuned, one for the few-shot classes."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from components.backbones.encoder import Encoder
from components.backbones.inputs import Voxels
from components.backbones.settings import Network
from components.training.weights import with_weights


class Segmentor(Encoder):
    """The heads have the names that they have in GFS-VL's checkpoints."""

    def __init__(self, network: Network, num_base: int) -> None:
        super().__init__(network)
        self.seg_head = nn.Linear(self.width, num_base)
        self.novel_seg_head: nn.Linear | None = None

    @classmethod
    def load(cls, network: Network, weights: Mapping[str, np.ndarray]) -> "Segmentor":
        segmentor = cls(network, len(weights["seg_head.weight"]))
        if "novel_seg_head.weight" in weights:
            segmentor.add_classes(len(weights["novel_seg_head.weight"]))
        return with_weights(segmentor, weights)

    def add_classes(self, count: int) -> None:
        """Add a freshly initialised head for `count` few-shot classes."""
        self.novel_seg_head = nn.Linear(self.width, count, bias=False).to(self.device)

    @property
    def num_classes(self) -> int:
        return sum(head.out_features for head in (self.seg_head, self.novel_seg_head) if head is not None)

    def classify(self, feat: Tensor) -> Tensor:
        """(M, width) features to (M, classes) logits."""
        return torch.cat([head(feat) for head in (self.seg_head, self.novel_seg_head) if head is not None], dim=1)

    def forward(self, voxels: Voxels) -> Tensor:
        return self.classify(self.backbone(voxels))
