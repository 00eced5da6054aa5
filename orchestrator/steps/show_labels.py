"""Holds the pseudo-labels of each stage against the truth. Nothing trains on what it finds."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from components.data.scene import UNLABELLED
from components.fewshot.online_teacher import OnlineTeacher
from components.fewshot.pseudo_labels import best_class, lifted, pseudo_label
from components.fewshot.settings import Labels
from components.vlm.settings import VLM
from orchestrator.graph.context import Artifact, Context, Shard, Shards
from orchestrator.steps.shown import sample_of, shown_scenes
from orchestrator.steps.views import as_scenes, as_shots
from orchestrator.steps.vlms import resident_vlm

STAGES = ("vlm", "selection", "infilling")
# The online teacher stores no features, so each of these scenes costs a pass of the VLM.
ONLINE_SCENES = 100


@torch.no_grad()
def cached(
    context: Context,
    vlm: VLM,
    num_base: int,
    weights: Artifact,
    features: Artifact,
    text: Artifact,
    pseudo: Artifact,
    **train: Artifact,
) -> Shards:
    model, vectors = resident_vlm(context, vlm, weights), torch.tensor(text[0]["vectors"], device=context.device)

    def stages(index: int) -> list[np.ndarray]:
        shard, made = features[index], pseudo[index]
        seen = lifted(model, torch.tensor(shard["feat"], device=context.device), shard["voxel"])
        return [best_class(seen, vectors)[seen.voxel].cpu().numpy(), made["selected"], made["target"]]

    yield from _audit(context, stages, STAGES, range(len(features)), range(num_base, len(vectors)), **train)


def probe(context: Context, num_base: int, num_classes: int, pseudo: Artifact, **train: Artifact) -> Shards:
    def stages(index: int) -> list[np.ndarray]:
        return [pseudo[index]["target"]]

    yield from _audit(context, stages, ("probe",), range(len(pseudo)), range(num_base, num_classes), **train)


@torch.no_grad()
def online(
    context: Context,
    vlm: VLM,
    num_base: int,
    labels: Labels,
    weights: Artifact,
    text: Artifact,
    support: Artifact,
    **train: Artifact,
) -> Shards:
    """Shows the teacher clean, whole scenes, where training shows it mixed crops."""
    model, vectors = resident_vlm(context, vlm, weights), torch.tensor(text[0]["vectors"], device=context.device)
    scenes = as_scenes(train["points"])
    prototypes = OnlineTeacher(model, vectors, as_shots(support), scenes, labels).prototypes

    def stages(index: int) -> list[np.ndarray]:
        seen = lifted(model, *model.encode(scenes[index]))
        raw, given = best_class(seen, vectors), torch.tensor(train["given"][index]["label"], device=context.device)
        made = pseudo_label(seen, raw, given.long(), prototypes, num_base, labels)
        return [stage.cpu().numpy() for stage in (raw[seen.voxel], made.selected, made.target)]

    indices = sorted({*shown_scenes(len(scenes), ONLINE_SCENES), *shown_scenes(len(scenes))})
    yield from _audit(context, stages, STAGES, indices, range(num_base, len(vectors)), **train)


def _audit(
    context: Context,
    stages: Callable[[int], list[np.ndarray]],
    names: Sequence[str],
    indices: Sequence[int],
    few_shot: range,
    points: Artifact,
    given: Artifact,
    truth: Artifact,
) -> Shards:
    """Count the points that have no given label. Scoring ignores those with no true label, so they stand apart."""

    def count(label: np.ndarray) -> np.ndarray:
        return np.bincount(label[label != UNLABELLED], minlength=few_shot.stop)[few_shot]

    true_points, ignored = np.zeros((2, len(few_shot)), dtype=np.int64)
    claimed, correct = np.zeros((2, len(names), len(few_shot)), dtype=np.int64)
    for done, index in enumerate(indices, start=1):
        known, true = given[index]["label"], truth[index]["label"]
        taught = [
            np.where((known == UNLABELLED) & (label >= few_shot.start), label, UNLABELLED) for label in stages(index)
        ]
        true_points += count(true)
        claimed += [count(label[true != UNLABELLED]) for label in taught]
        correct += [count(label[label == true]) for label in taught]
        ignored += count(taught[-1][true == UNLABELLED])
        if index in shown_scenes(len(points)):
            sample = sample_of(points[index], truth=true, **dict(zip(names, taught, strict=True)))
            yield Shard("samples", sample, points.names[index])
        context.progress(done / len(indices))
    context.summary["pseudo_labels"] = {
        "scenes": len(indices),
        "of": len(points),
        "true": true_points.tolist(),
        "ignored": ignored.tolist(),
        "claimed": dict(zip(names, claimed.tolist(), strict=True)),
        "correct": dict(zip(names, correct.tolist(), strict=True)),
    }
