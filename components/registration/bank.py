"""The bank in a model folder: what some voxels of the training scenes look like, and not where they lie."""

import numpy as np
import torch

from components.backbones.encoder import Encoder
from components.data.normals import estimate_normals
from components.data.scene import Scene
from components.inference.traits import traits
from components.sparse.level import Level
from components.training.weights import Arrays
from components.zeroshot.bank import draw_rows

ROWS = 20_000
CLASS_FLOOR = 100
LARGEST = float(np.finfo(np.float16).max)


@torch.no_grad()
def bank_rows(model: Encoder, scene: Scene, label: np.ndarray, count: int, rng: np.random.Generator) -> Arrays:
    """Return about `count` rows of one scene. Its unlabelled points are among them, since they hold the new classes."""
    voxels, voxel = model.whole(scene)
    rows = draw_rows(label + 1, count, CLASS_FLOOR, rng)
    found = traits(model.eval().backbone, voxels, Level(voxels.sites)).cpu().numpy()[voxel[rows]]
    normal = estimate_normals(voxels.coord.cpu().numpy(), scene.coord[rows])
    looks: Arrays = {name: scene.arrays[name][rows] for name in ("color", "intensity") if name in scene.arrays}
    looks["upright"] = np.abs(normal[:, 2]) < 0.5
    if "height" in model.inputs:
        looks["height"] = scene.coord[rows, 2]
    return {"traits": found.clip(-LARGEST, LARGEST).astype(np.float16), "label": label[rows]} | looks
