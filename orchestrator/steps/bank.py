"""What an exported model keeps of its training scenes: the bank for `register`, and what the scenes were like."""

import numpy as np

from components.backbones.settings import Network
from components.data.normals import are_estimated
from components.data.spacing import point_spacing
from components.randomness import stream
from components.registration.bank import ROWS, bank_rows
from orchestrator.graph.context import Artifact, Context, Shard, Shards
from orchestrator.steps.segmentors import resident_segmentor
from orchestrator.steps.shown import covering_scenes, shown_scenes
from orchestrator.steps.views import as_labels, as_scenes


def run(
    context: Context,
    segmentor: Network,
    num_base: int,
    codes: dict[str, tuple[int, ...]],
    label_field: str | None,
    seed: int,
    weights: Artifact,
    points: Artifact,
    given: Artifact,
) -> Shards:
    model, scenes, labels = resident_segmentor(context, segmentor, weights), as_scenes(points), as_labels(given)
    chosen, parts = covering_scenes(labels, num_base), []
    for index in chosen:
        parts.append(bank_rows(model, scenes[index], labels[index], ROWS // len(chosen), stream(seed, "bank", index)))
        context.progress(len(parts) / len(chosen))
    yield Shard("bank", {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    few = [scenes[index] for index in shown_scenes(len(scenes))]
    spacing = float(np.median([point_spacing(scene.coord) for scene in few]))
    normals = "estimated" if all(are_estimated(scene.normal) for scene in few) else "stored"
    normals = normals if "normal" in segmentor.inputs else "none"
    context.summary["model"] = {"codes": codes, "label_field": label_field, "normals": normals, "spacing": spacing}
