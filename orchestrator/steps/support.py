"""Draws the shots, or reads them from a list. No other step that leads to a weight reads the truth."""

from pathlib import Path

import numpy as np

from components.data.settings import Classes, SupportSettings
from components.data.support import choose_scenes
from components.data.support_lists import listed_shots
from components.errors import BadInput
from orchestrator.graph.context import Artifact, Context, Shard, Shards


def run(
    context: Context,
    support: SupportSettings,
    classes: Classes,
    truth: Artifact,
    place: str = "",
    examples: Artifact | None = None,
) -> Shards:
    """A class that has `examples` takes those as its shots."""
    assert support.seed is not None
    given = {shot["label"].item() for shot in examples or ()}
    labels = {name: label for name, label in _labels(classes).items() if label not in given}
    counts: dict[str, dict[str, int]] = {name: {} for name in labels}
    for scene, shard in zip(truth.names, truth, strict=True):
        for name, label in labels.items():
            counts[name][scene] = int(np.count_nonzero(shard["label"] == label))
    context.summary["shots"] = chosen = choose_scenes(counts, support, support.seed, place)
    for name, scenes in chosen.items():
        for scene in scenes:
            yield _shot(truth, scene, name, labels[name])
    if examples:
        yield from (Shard("shots", shot, name) for name, shot in zip(examples.names, examples, strict=True))


def from_list(
    context: Context, support: SupportSettings, classes: Classes, truth: Artifact, path: Path, stored: tuple[str, ...]
) -> Shards:
    listed = listed_shots(path, stored, classes.few_shot, support.shots, truth.names)
    context.summary["shots"] = {name: [entry.scene for entry in entries] for name, entries in listed.items()}
    for name, label in _labels(classes).items():
        for entry in listed[name]:
            shot = _shot(truth, entry.scene, name, label)
            if not len(shot.arrays["rows"]):
                raise BadInput(f"{entry.where}: {entry.scene} has no point of {name!r}. Is the list for other data?")
            yield shot


def _labels(classes: Classes) -> dict[str, int]:
    return {name: label for label, name in enumerate(classes.few_shot, start=len(classes.base))}


def _shot(truth: Artifact, scene: str, name: str, label: int) -> Shard:
    index = truth.names.index(scene)
    rows = np.flatnonzero(truth[index]["label"] == label)
    return Shard("shots", {"scene": np.array(index), "label": np.array(label), "rows": rows}, f"{name} in {scene}")
