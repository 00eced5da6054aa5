"""The steps of PIFS."""

import torch

from components.backbones.settings import Network
from components.baselines.cosine import unit
from components.baselines.pifs import CosineSegmentor, base_task, tuning_task
from components.baselines.scenes import shot_features
from components.baselines.settings import BaseTraining, Distillation
from components.baselines.training import crops_of
from components.data.settings import Classes
from components.training.settings import Scoring
from components.training.weights import with_weights
from orchestrator.graph.context import Artifact, Context, Shard, Shards
from orchestrator.steps.baselines.shared import score, start_from
from orchestrator.steps.training import run_task, seed_for, weights_of
from orchestrator.steps.views import Lazy, as_labels, as_scenes, as_shots


def _load(context: Context, segmentor: Network, weights: Artifact) -> CosineSegmentor:
    arrays = weights[0]
    return with_weights(CosineSegmentor(segmentor, len(arrays["prototypes"])), arrays).to(context.device).eval()


def train(
    context: Context,
    segmentor: Network,
    training: BaseTraining,
    num_base: int,
    seed: int,
    base: Artifact,
    points: Artifact,
    given: Artifact,
) -> Shards:
    seed = seed_for(seed, "pifs_train")
    model = CosineSegmentor(segmentor, num_base)
    start_from(model, base)
    model.prototypes.data = unit(torch.tensor(base[0]["seg_head.weight"]))
    scenes, labels = as_scenes(points), as_labels(given)
    crops = crops_of(scenes, labels, training, training.epochs, model.voxel_size, seed, names=points.names)
    yield Shard("weights", weights_of(run_task(context, base_task(model.to(context.device), crops, training))))


def tune(
    context: Context,
    segmentor: Network,
    tuning: Distillation,
    seed: int,
    weights: Artifact,
    points: Artifact,
    support: Artifact,
) -> Shards:
    model, scenes, shots = _load(context, segmentor, weights), as_scenes(points), as_shots(support)
    model.imprint(shot_features(model, model.features, scenes, shots))
    shot_scenes = Lazy(len(shots), lambda index: scenes[shots[index].scene])
    marks = Lazy(len(shots), lambda index: shots[index].labels(len(shot_scenes[index])))
    task = tuning_task(model, shot_scenes, marks, tuning, seed_for(seed, "pifs_tune"), support.names)
    yield Shard("weights", weights_of(run_task(context, task)))


def evaluate(
    context: Context,
    segmentor: Network,
    classes: Classes,
    scoring: Scoring,
    weights: Artifact,
    points: Artifact,
    truth: Artifact,
) -> Shards:
    model = _load(context, segmentor, weights)
    yield from score(context, model, model.probabilities, points, truth, classes, scoring)
