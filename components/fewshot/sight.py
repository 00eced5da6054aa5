"""One scene as the probe teacher and novelty see it."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from components.data.scene import UNLABELLED, Scene
from components.fewshot.evidence import Features
from components.inference.segmentor import Segmentor
from components.inference.traits import traits
from components.sparse.level import Level
from components.transfer import sent


@dataclass(frozen=True)
class Sight:
    """On the M voxels of a segmentor. Classes are numbered as in the model, with the base classes first."""

    traits: Tensor
    """(M, T): the segmentor's, and then any VLM's compact features."""
    cosines: Tensor | None
    """(M, C) between the VLM's features and the class names, where there is a VLM."""
    level: Level
    voxel: Tensor
    """(N,) int64: each point's voxel."""
    given: Tensor
    """(N,) int64: each point's given label, or -1."""

    def count(self, points: Tensor | slice = slice(None)) -> Tensor:
        """Return as (M,) floats how many of the points, given as a mask or as indices, each voxel has."""
        return Features(self.traits, self.voxel).count(points)

    @cached_property
    def unlabelled(self) -> Tensor:
        return self.count(self.given == UNLABELLED)

    @property
    def is_example(self) -> bool:
        """An example file has no base label, and its mask may leave other objects of its class unmarked."""
        return bool((self.given == UNLABELLED).all())

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.traits, self.cosines, self.voxel, self.given) if part is not None)


@torch.no_grad()
def look(model: Segmentor, scene: Scene, given: Tensor, vlm: tuple[Tensor, Features, Tensor] | None = None) -> Sight:
    """`vlm` has its compact features, the same when lifted, and the (C, D) class embeddings."""
    voxels, rows = model.whole(scene)
    level, voxel = Level(voxels.sites), sent(rows, model.device, torch.int64)
    found = traits(model.eval().backbone, voxels, level)
    if vlm is None:
        return Sight(found, None, level, voxel, given)
    compact, lifted, text = vlm
    # The VLM has a grid of its own. Each of these voxels takes one of the VLM's that it shares a point with.
    theirs = voxel.new_zeros(len(found)).scatter_reduce_(0, voxel, lifted.voxel, "amax")
    cosines = functional.normalize(lifted.feat[theirs]) @ functional.normalize(text).T
    return Sight(torch.cat([found, compact[theirs].float()], dim=1), cosines, level, voxel, given)
