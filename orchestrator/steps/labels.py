"""Turns the VLM's stored features into pseudo-labels, or finds the thresholds at which those would change."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from components.data.scene import UNLABELLED
from components.fewshot.evidence import Features
from components.fewshot.pseudo_labels import best_class, evidence_of, lifted, pseudo_label, support_prototypes
from components.fewshot.settings import Labels
from components.fewshot.thresholds import useful_ranges
from components.transfer import sent
from components.vlm.settings import VLM
from orchestrator.graph.context import Artifact, Context, Making, Shard, Shards
from orchestrator.steps.views import Lazy, as_labels, as_shots
from orchestrator.steps.vlms import resident_vlm


@torch.no_grad()
def run(context: Context, labels: Labels, given: Artifact, **inputs: Any) -> Shards:
    scenes = _scenes(context, given, **inputs)

    def label_scene(index: int) -> Making[None]:
        stages = vars(pseudo_label(*scenes[index], labels))
        yield Shard("labels", {name: label.short().cpu().numpy() for name, label in stages.items()}, given.names[index])

    yield from context.each(len(scenes), label_scene)


@torch.no_grad()
def ranges(context: Context, **inputs: Any) -> Shards:
    found = useful_ranges(
        evidence_of(seen, raw, known == UNLABELLED, prototypes, num_base, Labels())
        for seen, raw, known, prototypes, num_base in _scenes(context, **inputs)
    )
    context.summary["ranges"] = {f"labels.{name}": ends for name, ends in found.items()}
    yield from ()


def _scenes(
    context: Context,
    given: Artifact,
    vlm: VLM,
    weights: Artifact,
    features: Artifact,
    text: Artifact,
    support: Artifact,
) -> Sequence[tuple[Features, Tensor, Tensor, Tensor, int]]:
    """Return for each scene what `pseudo_label` takes before its settings."""
    model = resident_vlm(context, vlm, weights)

    def features_of(index: int) -> Features:
        shard = features[index]
        return lifted(model, torch.tensor(shard["feat"], device=context.device), shard["voxel"])

    # Kept, because they read every support scene, and each part of each `labels` step needs the same.
    identity = vlm, weights.digest, features.digest, support.digest
    prototypes = context.resident("prototypes", identity, lambda: support_prototypes(as_shots(support), features_of))
    vectors, labels = torch.tensor(text[0]["vectors"], device=context.device), as_labels(given)

    def scene(index: int) -> tuple[Features, Tensor, Tensor, Tensor, int]:
        seen, known = features_of(index), sent(labels[index], vectors.device, torch.int64)
        return seen, best_class(seen, vectors), known, prototypes, len(vectors) - len(prototypes)

    return Lazy(len(given), scene)
