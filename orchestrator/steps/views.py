"""Artifacts as the types that components take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from components.data.scene import Scene
from components.data.support import Shot, with_shots
from orchestrator.graph.context import Arrays, Artifact


@dataclass(frozen=True)
class Lazy[T](Sequence[T]):
    """Makes each item when it is asked for, so that memory does not grow with the number of scenes."""

    length: int
    item: Callable[[int], T]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        return self.item(range(self.length)[index])


def as_scene(points: Arrays) -> Scene:
    blanks = {"color": np.uint8, "normal": np.float32}
    absent = {name: np.zeros(points["coord"].shape, kind) for name, kind in blanks.items() if name not in points}
    return Scene(**points, **absent)


def as_scenes(points: Artifact) -> Sequence[Scene]:
    return Lazy(len(points), lambda index: as_scene(points[index]))


def as_shots(support: Artifact | None) -> list[Shot]:
    return [Shot(shot["scene"].item(), shot["label"].item(), shot["rows"]) for shot in support or ()]


def as_labels(labels: Artifact, shots: Sequence[Shot] = (), field: str = "label") -> Sequence[np.ndarray]:
    return Lazy(len(labels), lambda index: with_shots(labels[index][field], index, shots))


def as_taught(given: Artifact, support: Artifact | None, pseudo: Artifact | None) -> Sequence[np.ndarray]:
    """Return all that is known of each training scene. A teacher's targets already hold the given labels."""
    return as_labels(pseudo or given, as_shots(support), field="target" if pseudo else "label")
