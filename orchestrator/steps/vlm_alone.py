"""Scores the VLM's own predictions."""

import numpy as np
import torch

from components.data.settings import Classes
from components.fewshot.pseudo_labels import best_class, lifted
from components.training.settings import Scoring
from components.vlm.settings import VLM
from orchestrator.graph.context import Artifact, Context, Shards
from orchestrator.steps.scoring import score_scenes
from orchestrator.steps.vlms import resident_vlm


@torch.no_grad()
def run(
    context: Context,
    vlm: VLM,
    classes: Classes,
    scoring: Scoring,
    weights: Artifact,
    features: Artifact,
    text: Artifact,
    truth: Artifact,
) -> Shards:
    model, vectors = resident_vlm(context, vlm, weights), torch.tensor(text[0]["vectors"], device=context.device)

    def predict(index: int) -> np.ndarray:
        shard = features[index]
        seen = lifted(model, torch.tensor(shard["feat"], device=context.device), shard["voxel"])
        return best_class(seen, vectors)[seen.voxel].cpu().numpy()

    yield from score_scenes(context, predict, truth, classes, scoring)
