"""Features of the labelled points of whole scenes, one scene at a time."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from components.backbones.encoder import Encoder
from components.backbones.inputs import Voxels
from components.data.classes import class_counts
from components.data.scene import Scene
from components.data.support import Shot, by_class


def marked_scene(model: Encoder, scenes: Sequence[Scene], shot: Shot) -> tuple[Voxels, Tensor]:
    """Return a shot's scene, and the (M,) mask of the voxels that hold a marked point."""
    voxels, voxel = model.whole(scenes[shot.scene])
    marked = np.zeros(len(voxels.sites), dtype=bool)
    marked[voxel[shot.rows]] = True
    return voxels, torch.from_numpy(marked).to(model.device)


@torch.no_grad()
def shot_features(
    model: Encoder, features: Callable[[Voxels], Tensor], scenes: Sequence[Scene], shots: Sequence[Shot]
) -> Iterator[list[Tensor]]:
    """For each few-shot class in turn, yield the (marked, d) features of each of its shots."""
    for own in by_class(shots):
        marked_scenes = (marked_scene(model, scenes, shot) for shot in own)
        yield [features(voxels)[marked] for voxels, marked in marked_scenes]


@torch.no_grad()
def draw_features(
    model: Encoder,
    features: Callable[[Voxels], Tensor],
    scenes: Sequence[Scene],
    labels: Sequence[np.ndarray],
    num_classes: int,
    most: int,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> list[Tensor]:
    """Return, on the CPU, the (at most `most`, d) features of points drawn evenly from all that each class has."""
    counts = class_counts(labels, num_classes)
    ends = counts.cumsum(axis=0)
    # Places in the run of a class's points through all the scenes. Drawing them first keeps only what was drawn.
    places = [np.sort(rng.choice(total, min(total, most), replace=False)) for total in ends[-1]]
    found: list[list[Tensor]] = [[] for _ in places]
    for index, (scene, label) in enumerate(zip(scenes, labels, strict=True)):
        voxels, voxel = model.whole(scene)
        feat = features(voxels).cpu()
        for value, (own, count, end) in enumerate(zip(places, counts[index], ends[index], strict=True)):
            here = own[slice(*own.searchsorted([end - count, end]))] - (end - count)
            found[value].append(feat[torch.from_numpy(voxel[label == value][here])])
        progress((index + 1) / len(scenes))
    return [torch.cat(found.pop(0)) for _ in places]
