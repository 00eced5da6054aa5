"""Learns what the seen classes look like, and how strange the training scenes get."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from components.backbones.settings import Network
from components.data.scene import UNLABELLED
from components.inference.traits import traits
from components.randomness import stream
from components.sparse.level import Level
from components.training.weights import to_arrays
from components.zeroshot.bank import draw_rows
from components.zeroshot.novelty import Familiar
from components.zeroshot.settings import Novelty
from orchestrator.graph.context import Artifact, Context, Shard, Shards
from orchestrator.steps.segmentors import resident_segmentor
from orchestrator.steps.shown import covering_scenes
from orchestrator.steps.views import as_labels, as_scenes, as_shots

ROWS, CLASS_FLOOR = 60_000, 64


@torch.no_grad()
def run(
    context: Context,
    segmentor: Network,
    novelty: Novelty,
    seed: int,
    weights: Artifact,
    points: Artifact,
    given: Artifact,
    support: Artifact | None = None,
    pseudo: Artifact | None = None,
) -> Shards:
    model = resident_segmentor(context, segmentor, weights).eval()
    labels = as_labels(pseudo or given, as_shots(support), field="target" if pseudo else "label")
    chosen = sorted(covering_scenes(labels, model.num_classes))

    def scenes() -> Iterator[tuple[Tensor, Level, np.ndarray, np.ndarray]]:
        for index in chosen:
            voxels, voxel = model.whole(as_scenes(points)[index])
            yield traits(model.backbone, voxels, level := Level(voxels.sites)), level, voxel, labels[index]

    rows, classes = [], []
    for number, (found, _, voxel, label) in enumerate(scenes()):
        drawn = draw_rows(label, ROWS // len(chosen), CLASS_FLOOR, stream(seed, "novelty", number))
        rows.append(found[voxel[drawn]])
        classes.append(torch.from_numpy(label[drawn]))
    familiar = Familiar.fit(torch.cat(rows), torch.cat(classes), model.num_classes, novelty.smoothing)
    known = []
    for found, level, voxel, label in scenes():
        strangeness = familiar.strangeness(found, model.classify(found[:, : model.width]), level)
        known.append(strangeness.cpu().numpy()[np.unique(voxel[label != UNLABELLED])])
    familiar.bar.fill_(float(np.quantile(np.concatenate(known), 1 - novelty.share)))
    yield Shard("weights", to_arrays(familiar.state_dict()))
