"""The steps of GW."""

from functools import partial

import numpy as np
import torch

from components.backbones.encoder import Encoder
from components.backbones.settings import Network
from components.baselines.early import early_and_late
from components.baselines.gw import Gw, count_base_words, register
from components.baselines.scenes import draw_features
from components.baselines.settings import Rehearsal, Words, WordSets
from components.baselines.words import k_means, leading_part, word_sets
from components.data.settings import Classes
from components.errors import BadInput
from components.randomness import stream
from components.training.settings import Scoring
from components.training.weights import to_arrays, with_weights
from orchestrator.graph.context import Artifact, Context, Shard, Shards
from orchestrator.steps.baselines.capl import rehearse
from orchestrator.steps.baselines.shared import score, start_from
from orchestrator.steps.training import seed_for
from orchestrator.steps.views import as_labels, as_scenes, as_shots


def _load(context: Context, segmentor: Network, weights: Artifact) -> Gw:
    arrays = weights[0]
    num_base, width = arrays["base"].shape
    return with_weights(Gw(segmentor, num_base, width, torch.tensor(arrays["words"])), arrays).to(context.device).eval()


def words(
    context: Context,
    segmentor: Network,
    words: Words,
    num_base: int,
    seed: int,
    base: Artifact,
    points: Artifact,
    given: Artifact,
) -> Shards:
    model, rng = Encoder(segmentor).to(context.device).eval(), stream(seed, "gw_words")
    start_from(model, base)
    source = model, lambda voxels: early_and_late(model.backbone, voxels)[0], as_scenes(points), as_labels(given)
    rows = torch.cat(draw_features(*source, num_base, words.points, rng, context.progress)).to(context.device)
    if len(rows) < words.count:
        raise BadInput(f"recipe.words.count: {words.count} words cannot be made from {len(rows)} base points")
    centres = k_means(rows, words.count, words.iterations, rng)
    yield Shard("words", to_arrays({"words": leading_part(centres, words.energy)}))


def train(
    context: Context,
    segmentor: Network,
    training: Rehearsal,
    num_base: int,
    seed: int,
    base: Artifact,
    words: Artifact,
    points: Artifact,
    given: Artifact,
) -> Shards:
    seed = seed_for(seed, "gw_train")
    model = Gw(segmentor, num_base, training.width, torch.tensor(words[0]["words"]))
    yield rehearse(context, model, training, seed, base, points, given)


def counts(context: Context, segmentor: Network, weights: Artifact, points: Artifact, given: Artifact) -> Shards:
    model = _load(context, segmentor, weights)
    yield Shard("counts", {"counts": count_base_words(model, as_scenes(points), as_labels(given), context.progress)})


def shots(context: Context, segmentor: Network, weights: Artifact, points: Artifact, support: Artifact) -> Shards:
    prototypes, counts = register(_load(context, segmentor, weights), as_scenes(points), as_shots(support))
    yield Shard("novel", to_arrays({"prototypes": prototypes, "counts": counts}))


def evaluate(
    context: Context,
    segmentor: Network,
    sets: WordSets,
    classes: Classes,
    scoring: Scoring,
    weights: Artifact,
    counts: Artifact,
    novel: Artifact,
    points: Artifact,
    truth: Artifact,
) -> Shards:
    model = _load(context, segmentor, weights)
    model.novel = torch.tensor(novel[0]["prototypes"], device=model.device)
    every = torch.tensor(np.concatenate([counts[0]["counts"], novel[0]["counts"]]), device=model.device)
    probabilities = partial(model.boosted, sets=word_sets(every, sets.share), boost=sets.boost)
    yield from score(context, model, probabilities, points, truth, classes, scoring)
