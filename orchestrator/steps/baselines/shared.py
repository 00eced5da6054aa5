"""What the baselines' steps have in common."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from components.backbones.encoder import Encoder
from components.backbones.inputs import Voxels
from components.data.scene import Scene
from components.data.settings import Classes
from components.inference.labelling import label_test_scene
from components.inference.passes import Labelled, label_scene
from components.training.settings import Scoring
from components.training.weights import under, with_weights
from orchestrator.graph.context import Artifact, Context, Shards
from orchestrator.steps.scoring import score_scenes
from orchestrator.steps.views import as_scenes


def start_from(model: Encoder, base: Artifact) -> None:
    """Give a model the backbone of the base segmentor."""
    with_weights(model.backbone, under("backbone.", base[0]))


def score(
    context: Context,
    model: Encoder,
    probabilities: Callable[[Voxels], Tensor],
    points: Artifact,
    truth: Artifact,
    classes: Classes,
    scoring: Scoring,
) -> Shards:
    def label(tile: Scene, origin: np.ndarray) -> Labelled:
        return label_scene(probabilities, model, tile, scoring, origin)

    def predict(index: int) -> np.ndarray:
        return label_test_scene(label, model, scoring, as_scenes(points)[index])

    return score_scenes(context, predict, truth, classes, scoring)
