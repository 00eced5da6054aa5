"""Selection and infilling, against the equations written with broadcasting."""

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.timing import Row, race
from components.fewshot.evidence import Features
from components.fewshot.pseudo_labels import pseudo_label
from components.fewshot.settings import Labels

BASE, NOVEL, CHANNELS = 12, 45, 512
SETTINGS = Labels(tau=0.6, delta=0.9)


def scene(points: int, unlabelled: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return features, the VLM's raw labels, the given labels and the support prototypes.

    The unlabelled points are of novel classes. The VLM takes half of them for a base class, and a third of the
    prototypes are unlike their class, so that selection and infilling each accept some points and refuse others.
    """
    torch.manual_seed(0)
    centres = torch.randn(BASE + NOVEL, CHANNELS)
    true = torch.cat([torch.randint(BASE, BASE + NOVEL, (unlabelled,)), torch.randint(BASE, (points - unlabelled,))])
    true = true[torch.randperm(points)]
    feat = torch.randn(points, CHANNELS).mul_(torch.where(torch.rand(points, 1) < 0.5, 0.3, 0.8)).add_(centres[true])
    raw = torch.where((true >= BASE) & (torch.rand(points) < 0.5), 0, true)
    prototypes = torch.where(torch.arange(NOVEL)[:, None] % 3 == 0, torch.randn(NOVEL, CHANNELS), centres[BASE:])
    return feat, raw, torch.where(true < BASE, true, -1), prototypes


def broadcast(feat: Tensor, raw: Tensor, given: Tensor, prototypes: Tensor, pasted: Tensor | None = None) -> Tensor:
    target, adaptive = given.clone(), prototypes.clone()
    for novel in range(NOVEL):
        predicted = raw == BASE + novel
        similar = functional.cosine_similarity(feat[predicted].mean(dim=0), prototypes[novel], dim=0) >= SETTINGS.tau
        if similar and (gained := predicted & (given == -1)).any():
            target[gained], adaptive[novel] = BASE + novel, feat[gained].mean(dim=0)
    empty = target == -1 if pasted is None else (target == -1) & ~pasted
    best, nearest = functional.cosine_similarity(feat[empty][:, None], adaptive[None], dim=2).max(dim=1)
    target[empty] = torch.where(best >= SETTINGS.delta, nearest + BASE, -1)
    return target


def run(points: int) -> Row:
    feat, raw, given, prototypes = scene(points, points * 3 // 10)
    features = Features(feat, torch.arange(points))

    def ours() -> Tensor:
        return pseudo_label(features, raw, given, prototypes, BASE, SETTINGS).target

    return race("labels", ours, lambda: broadcast(feat, raw, given, prototypes), torch.testing.assert_close)
