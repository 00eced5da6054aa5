"""Scores a finished model on whole scenes, through `predict`."""

from functools import partial

from components.backbones.settings import Network
from components.data.settings import Classes
from components.inference.labelling import label_test_scene
from components.inference.model import Model
from components.training.settings import Scoring
from components.zeroshot.branches import Branches
from components.zeroshot.novelty import Familiar
from components.zeroshot.settings import Calibration, Heads
from orchestrator.graph.context import Artifact, Context, Shards
from orchestrator.steps.scoring import score_scenes
from orchestrator.steps.segmentors import resident_segmentor
from orchestrator.steps.views import as_scenes


def run(
    context: Context,
    segmentor: Network,
    classes: Classes,
    scoring: Scoring,
    weights: Artifact,
    points: Artifact,
    truth: Artifact,
    heads: Heads | None = None,
    calibration: Calibration | None = None,
    branches: Artifact | None = None,
    novelty: Artifact | None = None,
) -> Shards:
    zero_shot = None
    if heads and calibration and branches:
        zero_shot = Branches.load(heads, branches[0]).to(context.device), calibration
    familiar = Familiar.load(novelty[0]).to(context.device) if novelty else None
    model = Model(resident_segmentor(context, segmentor, weights), zero_shot, scoring, familiar=familiar)
    scenes, label = as_scenes(points), partial(label_test_scene, model.label, model.segmentor, scoring)
    yield from score_scenes(context, lambda index: label(scenes[index]), truth, classes, scoring)
