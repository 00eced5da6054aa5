"""Reads the features and the class vectors of a VLM that ran elsewhere."""

from pathlib import Path

import numpy as np

from components.vlm.feature_files import feature_file, read_features
from components.vlm.table import look_up
from orchestrator.graph.context import Artifact, Context, Making, Shard, Shards


def text(context: Context, table: Path, names: tuple[str, ...]) -> Shards:
    # A point takes the class of the highest dot product, which a longer vector would win too often.
    vectors = look_up(table, names)
    yield Shard("text", {"vectors": vectors / np.linalg.norm(vectors, axis=1, keepdims=True)})


def run(context: Context, folder: Path, weights: Artifact, points: Artifact) -> Shards:
    width = weights[1]["text_width"].item()

    def read(index: int) -> Making[None]:
        name = points.names[index]
        feat = read_features(feature_file(folder, name), len(points[index]["coord"]), width)
        yield Shard("features", {"feat": feat, "voxel": np.arange(len(feat), dtype=np.int32)}, name)

    yield from context.each(len(points), read)
