"""Keeps a sample of one training scene with the shots mixed in."""

from components.data.sample import Sample
from components.fewshot.settings import Mix
from components.parts import build
from components.randomness import stream
from orchestrator.graph.context import Artifact, Context, Shard, Shards
from orchestrator.steps.shown import sample_of, shown_scenes
from orchestrator.steps.views import as_scenes, as_shots


def run(
    context: Context, mix: Mix, seed: int, points: Artifact, given: Artifact, support: Artifact, num_examples: int = 0
) -> Shards:
    scenes, (index,) = as_scenes(points), shown_scenes(len(points) - num_examples, 1)
    scene = Sample.of(scenes[index], given[index]["label"], index)
    mixed = build(mix, as_shots(support), scenes)(scene, stream(seed, "show_mix"))
    yield Shard("samples", sample_of(mixed.arrays, given=mixed.label), points.names[index])
