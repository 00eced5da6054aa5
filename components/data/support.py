"""K-shot support sets."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from components.data.places import place_of
from components.data.scene import UNLABELLED
from components.data.settings import SupportSettings
from components.errors import BadInput
from components.randomness import derive


@dataclass(frozen=True)
class Shot:
    """One labelled example: a training scene with every point of one class marked."""

    scene: int
    """The scene's place in the training split."""
    label: int
    rows: np.ndarray
    """(marked,) indices of the marked points."""

    def labels(self, points: int) -> np.ndarray:
        """Return the (points,) labels of its scene, in which only the marked points have one."""
        return with_shots(np.full(points, UNLABELLED, dtype=np.int16), self.scene, [self])


def choose_scenes(
    counts: Mapping[str, Mapping[str, int]], settings: SupportSettings, seed: int, place: str = ""
) -> dict[str, list[str]]:
    """Return K scene names for each class, given `counts[class][scene]`, the points of that class in that scene.

    While there is a choice, a class's shots show distinct places, and avoid the scenes and then the places that earlier
    classes took. `place` is the dataset's pattern. The order of the scenes plays no part.
    """
    chosen: dict[str, list[str]] = {}
    taken: set[str] = set()
    visited: set[str] = set()
    for name, by_scene in counts.items():
        candidates = [scene for scene, count in by_scene.items() if count > settings.min_points]
        if len(candidates) < settings.shots:
            raise BadInput(
                f"support.shots: {settings.shots} shots of {name!r} were asked for, but only {len(candidates)} "
                f"training scenes have more than {settings.min_points} points of it (support.min_points)"
            )
        places = {scene: place_of(scene, place) for scene in candidates}
        ranked = sorted(
            (scene in taken, places[scene] in visited, derive(seed, "support", name, scene), scene)
            for scene in candidates
        )
        # The best scan of every place comes before the second best of any.
        seen: Counter[str] = Counter()
        turn = {}
        for *_, scene in ranked:
            turn[scene] = seen[places[scene]]
            seen[places[scene]] += 1
        chosen[name] = sorted(turn, key=turn.__getitem__)[: settings.shots]
        taken.update(chosen[name])
        visited.update(places[scene] for scene in chosen[name])
    return chosen


def by_class(shots: Sequence[Shot]) -> list[list[Shot]]:
    return [[shot for shot in shots if shot.label == label] for label in sorted({shot.label for shot in shots})]


def with_shots(label: np.ndarray, scene: int, shots: Iterable[Shot]) -> np.ndarray:
    """Return the (N,) labels of training scene number `scene`, with its shots marked."""
    label = label.copy()
    for shot in shots:
        if shot.scene == scene:
            label[shot.rows] = shot.label
    return label
