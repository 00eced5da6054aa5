"""Learns what the seen classes look like, and how strange the training scenes get."""

import numpy as np
import torch

from components.backbones.settings import Network
from components.data.scene import UNLABELLED
from components.fewshot.sight import Sight, look
from components.randomness import stream
from components.training.weights import to_arrays
from components.transfer import sent
from components.zeroshot.bank import draw_rows
from components.zeroshot.novelty import Familiar
from components.zeroshot.settings import Novelty
from orchestrator.graph.context import Artifact, Context, Shard, Shards
from orchestrator.steps.segmentors import resident_segmentor
from orchestrator.steps.shown import covering_scenes
from orchestrator.steps.sights import keeping
from orchestrator.steps.views import as_scenes, as_taught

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
    labels = as_taught(given, support, pseudo)
    chosen = sorted(covering_scenes(labels, model.num_classes))

    @keeping
    def sight_of(index: int) -> Sight:
        return look(model, as_scenes(points)[index], sent(labels[index], model.device, torch.int64))

    rows, classes = [], []
    for number, sight in enumerate(map(sight_of, chosen)):
        drawn = draw_rows(sight.given.cpu().numpy(), ROWS // len(chosen), CLASS_FLOOR, stream(seed, "novelty", number))
        rows.append(sight.traits[sight.voxel[drawn]])
        classes.append(sight.given[drawn])
    familiar = Familiar.fit(torch.cat(rows), torch.cat(classes), model.num_classes, novelty.smoothing)
    known = []
    for sight in map(sight_of, chosen):
        strangeness = familiar.strangeness(sight.traits, model.classify(sight.traits[:, : model.width]), sight.level)
        known.append(strangeness[sight.count(sight.given != UNLABELLED) > 0].cpu().numpy())
    familiar.bar.fill_(float(np.quantile(np.concatenate(known), 1 - novelty.share)))
    yield Shard("weights", to_arrays(familiar.state_dict()))
