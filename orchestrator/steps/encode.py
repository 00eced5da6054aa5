"""Runs the frozen backbone over the training scenes, for the bank, and over the tune scenes, for scoring."""

from components.backbones.settings import Network
from components.inference.views import encode_test_scene
from components.randomness import stream
from components.zeroshot.bank import draw_rows
from components.zeroshot.settings import Bank
from orchestrator.graph.context import Artifact, Context, Making, Shard, Shards
from orchestrator.steps.segmentors import resident_segmentor
from orchestrator.steps.views import as_scenes, as_taught


def run(
    context: Context,
    segmentor: Network,
    encode: Bank,
    seed: int,
    weights: Artifact,
    points: Artifact,
    given: Artifact,
    tune_points: Artifact | None = None,
    support: Artifact | None = None,
    pseudo: Artifact | None = None,
) -> Shards:
    model = resident_segmentor(context, segmentor, weights)
    labels = as_taught(given, support, pseudo)

    def encode_scene(index: int) -> Making[None]:
        if index < len(points):
            (feat, voxel), label = model.encode(as_scenes(points)[index]), labels[index]
            rows = draw_rows(label, encode.rows // len(points), encode.class_floor, stream(seed, "encode", index))
            yield Shard("bank", {"feat": feat.cpu().numpy()[voxel[rows]], "label": label[rows]}, points.names[index])
        elif tune_points:
            tuned, voxel = encode_test_scene(model, as_scenes(tune_points)[index - len(points)])
            name = tune_points.names[index - len(points)]
            yield Shard("tune_features", {"feat": tuned}, name)
            yield Shard("tune_voxels", {"voxel": voxel}, name)

    yield from context.each(len(points) + len(tune_points or ()), encode_scene)
