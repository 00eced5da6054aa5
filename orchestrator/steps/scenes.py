"""Reads one split. The labels that training may see are an output of their own, apart from the truth."""

from typing import Literal

import numpy as np

from components.data.classes import relabel
from components.data.normals import estimate_normals
from components.data.reader import Record
from components.data.scene import UNLABELLED, Scene
from components.data.settings import Dataset, Split
from components.errors import BadInput
from components.parts import build
from orchestrator.graph.context import Context, Making, Shard, Shards


def run(
    context: Context,
    data: Dataset,
    split: Split,
    classes: tuple[str, ...],
    visible: tuple[str, ...],
    removed: tuple[str, ...],
    normals: Literal["none", "stored", "estimated"],
) -> Shards:
    """The points of the `removed` classes go first, so that nothing is computed from them."""
    reader = build(data)
    names = reader.names(split)

    def read(index: int) -> Making[np.ndarray]:
        name, record = names[index], reader.read(names[index])
        if removed:
            kept = relabel(record.label, data.classes, removed) == UNLABELLED
            stored = None if record.normal is None else record.normal[kept]
            record = Record(record.coord[kept], record.color[kept], record.label[kept], stored)
            if not kept.any():
                return np.zeros(len(classes), dtype=np.int64)
        normal = np.zeros_like(record.coord) if normals == "none" else record.normal
        if normal is None or normals == "estimated":
            normal = estimate_normals(record.coord)
        truth = relabel(record.label, data.classes, classes)
        yield Shard("points", Scene(record.coord, record.color, normal).arrays, name)
        yield Shard("labels", {"label": relabel(record.label, data.classes, visible)}, name)
        yield Shard("truth", {"label": truth}, name)
        return np.bincount(truth[truth != UNLABELLED], minlength=len(classes))

    counts = sum((yield from context.each(len(names), read)), start=np.zeros(len(classes), dtype=np.int64))
    if not counts.any() and split == "train":
        raise BadInput("classes: the training scenes have no point of any of them")
    context.summary["points"] = dict(zip(classes, counts.tolist(), strict=True))
