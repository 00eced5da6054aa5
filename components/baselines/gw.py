"""GW (Xu et al., 2023): CAPL with geometric words, which base and novel classes have in common."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from components.backbones.inputs import Voxels
from components.backbones.settings import Network
from components.baselines.capl import Capl, novel_prototypes
from components.baselines.cosine import cosine_logits
from components.baselines.early import early_and_late
from components.baselines.scenes import shot_features
from components.data.scene import UNLABELLED, Scene
from components.data.support import Shot


class Gw(Capl):
    words: Tensor
    """(H, early channels). Training leaves them as they are."""

    def __init__(self, network: Network, num_base: int, width: int, words: Tensor) -> None:
        super().__init__(network, num_base, width, len(words))
        self.register_buffer("words", words)

    def describe(self, voxels: Voxels) -> tuple[Tensor, Tensor]:
        """Return the (M, width) features, and each voxel's (M,) nearest word."""
        early, semantic = early_and_late(self.backbone, voxels)
        likeness = cosine_logits(early, self.words)
        return self.fuse(torch.cat([likeness.softmax(dim=1), semantic], dim=1)), likeness.argmax(dim=1)

    def features(self, voxels: Voxels) -> Tensor:
        return self.describe(voxels)[0]

    def boosted(self, voxels: Voxels, sets: Tensor, boost: float) -> Tensor:
        """Return (M, classes) probabilities, given the (classes, H) mask of the words that each class kept."""
        feat, word = self.describe(voxels)
        return (self.classify(feat) * torch.where(sets.T[word], boost, 1.0)).softmax(dim=1)


@torch.no_grad()
def count_base_words(
    model: Gw, scenes: Sequence[Scene], labels: Sequence[np.ndarray], progress: Callable[[float], None]
) -> np.ndarray:
    """Return the (base classes, H) numbers of training points."""
    counts = np.zeros((len(model.base), len(model.words)), dtype=np.int64)
    for done, (scene, label) in enumerate(zip(scenes, labels, strict=True), start=1):
        voxels, voxel = model.whole(scene)
        word, given = model.describe(voxels)[1].cpu().numpy(), label != UNLABELLED
        np.add.at(counts, (label[given], word[voxel[given]]), 1)
        progress(done / len(scenes))
    return counts


@torch.no_grad()
def register(model: Gw, scenes: Sequence[Scene], shots: Sequence[Shot]) -> tuple[Tensor, Tensor]:
    """Return the few-shot classes' (classes, width) prototypes, and their (classes, H) numbers of marked voxels."""
    prototypes, counts = [], []
    # The word travels as a last channel, so that one pass gives both.
    for own in shot_features(model, lambda voxels: torch.column_stack(model.describe(voxels)), scenes, shots):
        prototypes.append(novel_prototypes([[rows[:, :-1] for rows in own]]))
        counts.append(torch.bincount(torch.cat(own)[:, -1].long(), minlength=len(model.words)))
    return torch.cat(prototypes), torch.stack(counts)
