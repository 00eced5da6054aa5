"""A finished model, which labels scenes."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from components.backbones.inputs import Voxels
from components.data.scene import Scene
from components.inference.passes import Labelled, label_scene
from components.inference.registered import Detectors
from components.inference.segmentor import Segmentor
from components.inference.traits import traits
from components.parts import build
from components.sparse.level import Level
from components.training.settings import Scoring
from components.zeroshot.branches import Branches
from components.zeroshot.novelty import Familiar
from components.zeroshot.settings import Calibration


@dataclass(frozen=True)
class Model:
    """By default no statistic is taken over the scene, so only a point's neighbours sway it, if the backbone allows."""

    segmentor: Segmentor
    zero_shot: tuple[Branches, Calibration] | None = None
    """Replaces the segmentor's own heads when there are zero-shot classes."""
    scoring: Scoring = field(default_factory=Scoring)
    registered: Detectors | None = None
    familiar: Familiar | None = None
    """With it, a voxel that looks like no seen class gets one of the zero-shot classes."""

    @property
    def num_classes(self) -> int:
        own = len(self.zero_shot[0].text) if self.zero_shot else self.segmentor.num_classes
        return own + len(self.registered or ())

    def to(self, device: str) -> "Model":
        for module in (self.segmentor, self.zero_shot and self.zero_shot[0], self.registered, self.familiar):
            if module:
                module.to(device)
        return self

    def label(self, scene: Scene, origin: np.ndarray | None = None) -> Labelled:
        """Return each point's class and confidence. Give pieces of one scan its lowest corner as their `origin`."""
        if not len(scene):
            return Labelled(np.empty(0, dtype=np.int64), np.empty(0, dtype=np.float32))
        return label_scene(self._probabilities, self.segmentor.eval(), scene, self.scoring, origin)

    def predict(self, scene: Scene, origin: np.ndarray | None = None) -> np.ndarray:
        """Return the (N,) classes alone."""
        return self.label(scene, origin).label

    def _probabilities(self, voxels: Voxels) -> Tensor:
        if self.registered is None and self.familiar is None:
            return self._head_scores(self.segmentor.backbone(voxels))
        level = Level(voxels.sites)
        found = traits(self.segmentor.backbone, voxels, level)
        scores = self.own_scores(found, level)
        return self.registered.extend(scores, found, level) if self.registered else scores

    def own_scores(self, found: Tensor, level: Level | None = None) -> Tensor:
        """Return (M, C) scores of the classes that the run taught, for (M, T) traits."""
        scores = self._head_scores(feat := found[:, : self.segmentor.width].contiguous())
        if self.familiar is None:
            return scores
        return self.familiar.shift(scores.float(), self.segmentor.classify(feat), found, level)

    def _head_scores(self, feat: Tensor) -> Tensor:
        if self.zero_shot is None:
            return self.segmentor.classify(feat).softmax(dim=1)
        branches, calibration = self.zero_shot
        return torch.from_numpy(build(calibration, branches.opinions(feat))).to(feat.device)
