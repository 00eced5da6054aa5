"""Reads one split. The labels that training may see are an output of their own, apart from the truth."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from components.data.classes import relabel
from components.data.normals import estimate_normals
from components.data.reader import Record, checked
from components.data.scene import UNLABELLED, Scene
from components.data.settings import Dataset, Split
from components.errors import BadInput
from components.parts import build
from components.randomness import stream
from components.sparse.voxels import voxelise
from orchestrator.graph.context import Arrays, Context, Making, Shard, Shards

Normals = Literal["none", "stored", "estimated"]
ERASED_CUBE = 1.0


def run(context: Context, data: Dataset, split: Split, **rest: Any) -> Shards:
    reader = build(data)

    def read(name: str) -> Record:
        record = reader.read(name)
        return record if data.code.startswith("components.") else checked(record, name, len(data.classes))

    return read_scenes(context, reader.names(split), read, data, split, **rest)


def points_of(record: Record, normals: Normals) -> Arrays:
    """Colour and normals that are zero throughout are left out, and `as_scenes` puts them back."""
    normal = np.zeros_like(record.coord) if normals == "none" else record.normal
    if normal is None or normals == "estimated":
        normal = estimate_normals(record.coord)
    arrays = Scene(record.coord, record.color, normal, record.intensity, record.above_ground).arrays
    return {name: array for name, array in arrays.items() if name not in ("color", "normal") or array.any()}


def read_scenes(
    context: Context,
    names: Sequence[str],
    record_of: Callable[[str], Record],
    data: Dataset,
    split: Split,
    classes: tuple[str, ...],
    visible: tuple[str, ...],
    removed: tuple[str, ...],
    normals: Normals,
    erase: float = 0.0,
) -> Shards:
    """The points of the `removed` classes go first, so that nothing is computed from them."""

    def read(index: int) -> Making[np.ndarray]:
        name, record = names[index], record_of(names[index])
        if removed:
            kept = relabel(record.label, data.classes, removed) == UNLABELLED
            record = record.take(kept)
            if not kept.any():
                return np.zeros(len(classes), dtype=np.int64)
        truth = relabel(record.label, data.classes, classes)
        yield Shard("points", points_of(record, normals), name)
        given = relabel(record.label, data.classes, visible)
        if erase:
            cubes = voxelise(record.coord, ERASED_CUBE).voxel
            given[(stream(0, "erase", name).random(cubes.max() + 1) < erase)[cubes]] = UNLABELLED
        yield Shard("labels", {"label": given}, name)
        yield Shard("truth", {"label": truth}, name)
        return np.bincount(truth[truth != UNLABELLED], minlength=len(classes))

    counts = sum((yield from context.each(len(names), read)), start=np.zeros(len(classes), dtype=np.int64))
    if not counts.any() and split == "train":
        raise BadInput("classes: the training scenes have no point of any of them")
    context.summary["points"] = dict(zip(classes, counts.tolist(), strict=True))
