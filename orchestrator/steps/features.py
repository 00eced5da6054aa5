"""Shows each scene to the VLM, once."""

import torch

from components.errors import BadInput
from components.vlm.settings import VLM
from orchestrator.graph.context import Artifact, Context, Making, Shard, Shards
from orchestrator.steps.views import as_scenes
from orchestrator.steps.vlms import resident_vlm


@torch.no_grad()
def run(context: Context, vlm: VLM, weights: Artifact, points: Artifact) -> Shards:
    model, scenes = resident_vlm(context, vlm, weights), as_scenes(points)

    def encode(index: int) -> Making[None]:
        scene = scenes[index]
        feat, voxel = model.encode(scene)
        feat, name = feat.half(), points.names[index]
        if voxel.shape != (len(scene),):
            raise BadInput(f"vlm: `encode` must give a voxel for each of the {len(scene):,} points of {name}")
        if not feat.isfinite().all():
            raise BadInput(f"vlm: its features of {name} are not finite in 16 bits. Check its weights, and the units")
        yield Shard("features", {"feat": feat.cpu().numpy(), "voxel": voxel}, name)

    yield from context.each(len(scenes), encode)
