"""From the VLM's features of one scene or crop to its training targets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from components.data.scene import UNLABELLED
from components.data.support import Shot, by_class
from components.fewshot.evidence import Evidence, Features
from components.fewshot.settings import Labels
from components.parts import build
from components.transfer import sent


@dataclass(frozen=True)
class PseudoLabels:
    """The (N,) labels after each stage."""

    selected: Tensor
    """The VLM's class where selection accepts it, whatever the given label. Otherwise -1."""
    target: Tensor
    """The given label, else `selected`, else what infilling gives."""


def lifted(vlm: Any, compact: Tensor, voxel: np.ndarray) -> Features:
    """Return a VLM's compact output in the text embeddings' space."""
    return Features(vlm.lift(compact.float()), sent(voxel, compact.device, torch.int64))


def support_prototypes(shots: Sequence[Shot], features_of: Callable[[int], Features]) -> Tensor:
    """Return the (K, D) mean feature of each class's marked points, with its shots pooled."""

    def mean(own: Iterable[Shot]) -> Tensor:
        total, points = torch.tensor(0.0), 0
        for shot in own:
            features = features_of(shot.scene)
            total = total + features.count(sent(shot.rows, features.feat.device, torch.int64)) @ features.feat
            points += len(shot.rows)
        return total / points

    return torch.stack([mean(own) for own in by_class(shots)])


def best_class(features: Features, text: Tensor) -> Tensor:
    """Return the VLM's own (M,) prediction among (C, D) class embeddings."""
    return (features.feat @ text.T).argmax(dim=1)


def evidence_of(
    features: Features, raw: Tensor, unlabelled: Tensor, prototypes: Tensor, num_base: int, settings: Labels
) -> Evidence:
    """`raw` is the (M,) `best_class`, and `unlabelled` an (N,) mask."""
    predicted = (raw - num_base).clamp(min=UNLABELLED)
    counts = features.count(), features.count(counted=unlabelled)
    return Evidence(features.feat, predicted, *counts, prototypes, settings)


def pseudo_label(
    features: Features,
    raw: Tensor,
    given: Tensor,
    prototypes: Tensor,
    num_base: int,
    settings: Labels,
    pasted: Tensor | None = None,
) -> PseudoLabels:
    """`raw` is the (M,) `best_class`, `given` and `pasted` are (N,), and `prototypes` is (K, D)."""
    unlabelled = given == UNLABELLED
    evidence = evidence_of(features, raw, unlabelled, prototypes, num_base, settings)

    def on_points(label: Tensor) -> Tensor:
        return torch.where(label == UNLABELLED, UNLABELLED, label + num_base)[features.voxel]

    chosen = build(settings.selector, evidence)
    selected = on_points(chosen)
    target = torch.where(unlabelled, selected, given)
    if settings.infiller:
        empty = target == UNLABELLED if pasted is None else (target == UNLABELLED) & ~pasted
        target = torch.where(empty, on_points(build(settings.infiller, evidence, chosen)), target)
    return PseudoLabels(selected, target)
