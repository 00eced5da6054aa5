"""Samples of scenes and points. Sizes alone decide what a report shows, so the samples of different steps line up."""

import math
from collections.abc import Sequence

import numpy as np

from orchestrator.graph.context import Arrays

SCENES, SPREAD_SCENES = 3, 24
POINTS = 60_000
GOLDEN_RATIO = (1 + 5**0.5) / 2


def shown_scenes(count: int, most: int = SCENES) -> list[int]:
    """Return indices that are spread evenly over a split."""
    kept = min(count, most)
    return [(2 * part + 1) * count // (2 * kept) for part in range(kept)]


def shown_rows(count: int) -> np.ndarray:
    """Return distinct rows of a scene. Any first few of them are spread over all of it, so a page can drop the rest."""
    stride = round(count / GOLDEN_RATIO)
    while math.gcd(stride, count) > 1:
        stride += 1
    return np.arange(min(count, POINTS), dtype=np.int64) * stride % max(count, 1)


def sample_of(points: Arrays, **labels: np.ndarray) -> Arrays:
    """Return the shown rows of a scene's `coord` and `color`, and of each of its (N,) labellings."""
    rows = shown_rows(len(points["coord"]))
    color = points["color"][rows] if "color" in points else np.zeros((len(rows), 3))
    sample = {"coord": points["coord"][rows], "color": color.astype(np.uint8)}
    return sample | {name: label[rows].astype(np.int16) for name, label in labels.items()}


def covering_scenes(labels: Sequence[np.ndarray], num_classes: int) -> list[int]:
    """Return scenes from all over the split, and for each class that those lack, the first that has it."""
    spread, chosen, wanted = shown_scenes(len(labels), SPREAD_SCENES), [], set(range(num_classes))
    for index in dict.fromkeys([*spread, *range(len(labels))]):
        if index not in spread and not wanted:
            break
        present = wanted.intersection(np.unique(labels[index]).tolist())
        if index in spread or present:
            chosen.append(index)
            wanted -= present
    return chosen
