"""One link of fine-tuning the segmentor on the few-shot classes."""

from copy import deepcopy

from components.backbones.settings import Network
from components.fewshot.finetune import finetune_task
from components.fewshot.settings import Finetune
from components.fewshot.teacher import CachedTeacher, Teacher
from components.parts import build
from components.training.crops import Crops
from orchestrator.graph.context import Artifact, Context, Shard, Shards
from orchestrator.steps.segmentors import resident_segmentor
from orchestrator.steps.training import run_task, seed_for, weights_of
from orchestrator.steps.views import Lazy, as_labels, as_scenes, as_shots


def run(
    context: Context,
    segmentor: Network,
    finetune: Finetune,
    num_new: int,
    end: int,
    seed: int,
    base: Artifact,
    points: Artifact,
    given: Artifact,
    support: Artifact | None = None,
    pseudo: Artifact | None = None,
    state: Artifact | None = None,
    teacher: Teacher | None = None,
    num_examples: int = 0,
) -> Shards:
    model = deepcopy(resident_segmentor(context, segmentor, base, role="base"))
    # Seeded after loading, which draws numbers only when the actor does not have the model yet.
    seed = seed_for(seed, "finetune")
    model.add_classes(num_new)
    scenes, shots = as_scenes(points), as_shots(support)
    mix = build(finetune.mix, shots, scenes) if finetune.mix else None
    if pseudo:
        teacher = CachedTeacher(Lazy(len(pseudo), pseudo.__getitem__))
    # In GFS-VL a support scene trains with its base labels only. Its shots are marked when nothing else would teach.
    labels = as_labels(given, () if mix or teacher else shots)
    if num_examples and mix:
        # Example files come last. They have no base labels, so they are cropped only if nothing pastes them.
        scenes = Lazy(len(points) - num_examples, scenes.__getitem__)
    crops = Crops(scenes, labels, finetune, segmentor.voxel_size, seed, mix, points.names)
    reached = run_task(context, finetune_task(model, crops, teacher, finetune), state, crops.steps(end))
    yield Shard("weights", weights_of(reached))
    yield Shard("state", reached)
