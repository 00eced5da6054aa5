"""Puts the example files after the training scenes, so that a shot in one is like any other."""

from pathlib import Path

import numpy as np

from components.backbones.settings import Network
from components.data.folder.example_scenes import example_record
from components.data.scene import UNLABELLED
from components.data.settings import FolderSettings
from orchestrator.graph.context import Artifact, Context, Shard, Shards
from orchestrator.steps.scenes import Normals, points_of


def run(
    context: Context,
    data: FolderSettings,
    segmentor: Network,
    files: tuple[tuple[str, int, Path], ...],
    normals: Normals,
    intensity: bool,
    ground: float | None,
    **train: Artifact,
) -> Shards:
    """`files` has each example's name, class and path. The training scenes are stored by content, so only once."""
    # Read first, so that a bad file shows at once.
    records = [example_record(path, label, data, segmentor, ground) for _, label, path in files]
    for output, shards in train.items():
        yield from (Shard(output, shard, name) for name, shard in zip(shards.names, shards, strict=True))
    for index, ((name, label, _), record) in enumerate(zip(files, records, strict=True), start=len(train["points"])):
        yield Shard("points", points_of(record if intensity else record._replace(intensity=None), normals), name)
        yield Shard("labels", {"label": np.full_like(record.label, UNLABELLED)}, name)
        yield Shard("truth", {"label": record.label}, name)
        rows = np.flatnonzero(record.label == label)
        yield Shard("shots", {"scene": np.array(index), "label": np.array(label), "rows": rows}, name)
