"""An epoch of GFS-VL with our cached teacher and transforms, against the online VLM and plain forms of the rest.

Both sides have the same segmentor, VLM, mix, training loop and loader threads.
"""

import time
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from benchmarks.labels import BASE, CHANNELS, NOVEL, SETTINGS
from benchmarks.peers.finetune import PlainCrops, PlainTeacher
from benchmarks.scans import scan
from benchmarks.timing import Row, Work, added_mib, race, timed
from components.backbones.settings import Backbone, Network, PTv3Settings, SpUNetSettings
from components.data.sample import Sample
from components.data.scene import UNLABELLED, Scene
from components.data.support import Shot
from components.fewshot.finetune import finetune_task
from components.fewshot.novel_base import NovelBaseMix
from components.fewshot.pseudo_labels import best_class, lifted, pseudo_label, support_prototypes
from components.fewshot.settings import Finetune, NovelBaseSettings
from components.fewshot.teacher import CachedTeacher, Teacher
from components.inference.segmentor import Segmentor
from components.training.crops import Crops
from components.training.loop import train
from components.training.team import Team
from components.vlm.regionplc import RegionPLC
from components.vlm.settings import RegionPLCSettings

VLM = RegionPLCSettings()
EPOCH = Finetune(epochs=1, batch_size=1)
POINTS_PER_VOXEL = 1.5
"""A scene's points for each voxel of a crop."""
WARM_UP_VOXELS = 1000
CHECKED_POINTS = 3000
BASE_REGIONS = 105
"""Beside one for each novel class, which leaves about 30% of the points unlabelled."""


@dataclass(frozen=True)
class Lesson:
    """The scenes, which are all one scan, and a VLM that knows something of their classes."""

    scenes: list[Scene]
    given: list[np.ndarray]
    shots: list[Shot]
    vlm: RegionPLC
    text: Tensor
    prototypes: Tensor


@torch.no_grad()
def lesson(points: int, scenes: int, device: str) -> Lesson:
    """Classes are regions around random points. Each one's text embedding is its mean feature."""
    scene, rng = scan(points), np.random.default_rng(0)
    classes = np.concatenate([BASE + np.arange(NOVEL), np.arange(BASE_REGIONS) % BASE])
    true = classes[KDTree(rng.choice(scene.coord, len(classes), replace=False)).query(scene.coord)[1]]
    shots = [Shot(0, label, np.flatnonzero(true == label)) for label in range(BASE + NOVEL)]
    torch.manual_seed(0)
    vlm = RegionPLC(VLM, CHANNELS).to(device)
    compact, voxel = vlm.encode(scene)
    # A random network's features all point one way, and selection would accept every class.
    vlm.get_parameter("adapter.adapter.3.bias").sub_(vlm.lift(compact).mean(dim=0))
    features = lifted(vlm, compact, voxel)
    means = support_prototypes(shots, lambda _: features)
    # As in the row `labels`, selection is to leave two thirds of the unlabelled points to infilling.
    prototypes = means[BASE:].clone()
    prototypes[torch.arange(NOVEL) % 3 > 0] *= -1
    given = np.where(true < BASE, true, UNLABELLED).astype(np.int16)
    return Lesson([scene] * scenes, [given] * scenes, shots[BASE:], vlm, functional.normalize(means), prototypes)


@torch.no_grad()
def cached_labels(taught: Lesson, index: int) -> dict[str, np.ndarray]:
    """Do for one scene what the steps `features` and `labels` do."""
    compact, voxel = taught.vlm.encode(taught.scenes[index])
    seen = lifted(taught.vlm, compact.half(), voxel)
    given = torch.from_numpy(taught.given[index]).to(compact.device, torch.int64)
    made = pseudo_label(seen, best_class(seen, taught.text), given, taught.prototypes, BASE, SETTINGS)
    return {name: label.short().cpu().numpy() for name, label in vars(made).items()}


def check_same_targets(device: str) -> None:
    """An untrained network's loss hardly depends on its targets, so the teachers are compared on a clean scene."""
    taught = lesson(CHECKED_POINTS, 1, device)
    whole = Sample.of(taught.scenes[0], taught.given[0], 0)
    ours = CachedTeacher([cached_labels(taught, 0)]).targets(whole)
    theirs = PlainTeacher(taught.vlm, taught.text, taught.prototypes).targets(whole).cpu().numpy()
    shared = np.mean(ours == theirs, where=whole.label == UNLABELLED)
    assert shared > 0.98, f"the teachers are not close: they agree on {shared:.1%} of the unlabelled points"


def similar_losses(found: np.ndarray, expected: np.ndarray) -> None:
    """The sides draw other crops and have other teachers, so their losses can only be near each other."""
    np.testing.assert_allclose(found, expected, rtol=0.25, equal_nan=False)


def once(name: str, ours: Work, peer: Work) -> Row:
    """Take a side's time and its memory from one call. The five calls of a race would take minutes on a CPU."""
    found = []
    our_mib, their_mib = (added_mib(lambda: found.append(timed(work, 1, False))) for work in (ours, peer))  # noqa: B023
    seconds, losses = zip(*found, strict=True)
    similar_losses(*losses)
    return Row(name, *seconds, ours_mib=our_mib, peer_mib=their_mib)


def epochs(name: str, backbone: Backbone, settings: Finetune, scenes: int, device: str, loaders: int = 0) -> Row:
    taught = lesson(int(settings.crop * POINTS_PER_VOXEL), scenes, device)
    start = time.perf_counter()
    labels = [cached_labels(taught, index) for index in range(scenes)]
    caching = time.perf_counter() - start
    segmentor = Segmentor(Network(backbone=backbone), BASE).to(device)
    segmentor.add_classes(NOVEL)
    mix = NovelBaseMix(NovelBaseSettings(), taught.shots, taught.scenes)

    def side(kind: type[Crops], teacher: Teacher) -> Work:
        crops = kind(taught.scenes, taught.given, settings, segmentor.voxel_size, 0, mix)
        task = finetune_task(deepcopy(segmentor), crops, teacher, settings)
        return lambda: train(task, team=Team(loaders=loaders))["curve/loss"]

    ours = side(Crops, CachedTeacher(labels))
    peer = side(PlainCrops, PlainTeacher(taught.vlm, taught.text, taught.prototypes))
    row = race(name, ours, peer, similar_losses, gpu=True) if device == "cuda" else once(name, ours, peer)
    left = np.mean((taught.given[0] == UNLABELLED) & (labels[0]["selected"] == UNLABELLED))
    return replace(row, note=f"{scenes} scenes, cached once in {caching:.2f} s; infilling judges {left:.0%} of points")


def on_cpu(voxels: int) -> Row:
    check_same_targets("cpu")
    run = partial(epochs, "finetune", SpUNetSettings(), device="cpu")
    # A small run first, to compile the kernels.
    run(replace(EPOCH, crop=WARM_UP_VOXELS), scenes=1)
    return run(replace(EPOCH, crop=voxels), scenes=3)


def on_gpu(voxels: int, device: str = "cuda", scenes: int = 24) -> Row:
    check_same_targets(device)
    settings = replace(EPOCH, batch_size=3, crop=voxels, precision="bfloat16")
    return epochs("gpu_finetune", PTv3Settings(), settings, scenes, device, loaders=3)
