"""The `labels` step of the probe teacher."""

import torch

from components.backbones.settings import Network
from components.fewshot.probe_teacher import ProbeTeacher
from components.fewshot.pseudo_labels import lifted
from components.fewshot.settings import Probing
from components.fewshot.sight import Sight, look
from components.randomness import derive
from components.transfer import sent
from components.vlm.settings import VLM
from orchestrator.graph.context import Artifact, Context, Shard, Shards
from orchestrator.steps.segmentors import resident_segmentor
from orchestrator.steps.shown import covering_scenes
from orchestrator.steps.sights import keeping
from orchestrator.steps.views import as_labels, as_scenes, as_shots
from orchestrator.steps.vlms import resident_vlm


@torch.no_grad()
def run(
    context: Context,
    segmentor: Network,
    probe: Probing,
    num_classes: int,
    seed: int,
    base: Artifact,
    points: Artifact,
    given: Artifact,
    support: Artifact | None = None,
    vlm: VLM | None = None,
    **seen: Artifact,
) -> Shards:
    """With a `vlm`, `seen` has its `weights`, `features` and `text`."""
    model, shots = resident_segmentor(context, segmentor, base, role="base"), as_shots(support)
    done = 0  # scenes labelled, which stays 0 while the teacher learns

    @keeping
    def sight_of(index: int) -> Sight:
        theirs = None
        context.progress(done / len(given))
        if vlm:
            shard, text = seen["features"][index], torch.tensor(seen["text"][0]["vectors"], device=context.device)
            compact = torch.tensor(shard["feat"], device=context.device)
            theirs = compact, lifted(resident_vlm(context, vlm, seen["weights"]), compact, shard["voxel"]), text
        labels = sent(as_labels(given)[index], model.device, torch.int64)
        return look(model, as_scenes(points)[index], labels, theirs)

    scenes = sorted({*covering_scenes(as_labels(given), model.num_classes), *(shot.scene for shot in shots)})
    teacher = ProbeTeacher(sight_of, scenes, shots, model.num_classes, num_classes, probe, derive(seed, "labels"))
    for done, name in enumerate(given.names):
        yield Shard("labels", {"target": teacher.targets(done).short().cpu().numpy()}, name)
