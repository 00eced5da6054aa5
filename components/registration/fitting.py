"""Trains the detector of one class."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from components.inference.registered import Detectors
from components.training.loop import Losses, Task, train
from components.training.optimisers import Updater
from components.training.settings import Optimiser

HIDDEN, STEPS, ROWS = 64, 500, 128
OPTIMISER = Optimiser(method="adamw", rate=0.01, schedule="poly", weight_decay=0.01)
MISS = 0.3
"""What missing the class costs, where a false alarm costs 1. A new class is rarer than the rest."""


class Rows(NamedTuple):
    traits: Tensor
    """(R, T)."""
    counted: Tensor
    """(R, K) bool: which of the detectors that train side by side learn from each."""

    @classmethod
    def of(cls, traits: Tensor, detectors: int = 1, hidden_from: int = -1) -> "Rows":
        return cls(traits, (torch.arange(detectors) != hidden_from).expand(len(traits), -1))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(*map(torch.cat, zip(*parts, strict=True)))


def fit(inside: Rows, outside: Sequence[Rows], seed: int) -> Detectors:
    """Return K detectors of one class. The groups of `outside` weigh the same, and the first scales the traits."""
    mean, scale = outside[0].traits.mean(dim=0), outside[0].traits.std(dim=0, correction=0) + 0.01
    torch.manual_seed(seed)
    detectors = Detectors(inside.counted.shape[1], len(mean), HIDDEN)

    def loss_on(rows: Rows, count: int, sign: int) -> Tensor:
        drawn = torch.randint(len(rows.traits), (count,))
        losses = functional.softplus(-sign * detectors((rows.traits[drawn] - mean) / scale))
        counted = rows.counted[drawn]
        return ((losses * counted).sum(dim=0) / counted.sum(dim=0).clamp(min=1)).sum()

    def losses(step: int) -> Losses:
        alarms = torch.stack([loss_on(rows, 2 * ROWS // len(outside), -1) for rows in outside]).mean()
        return {"loss": MISS * loss_on(inside, ROWS, 1) + alarms}

    train(Task(detectors, [Updater(detectors.parameters(), OPTIMISER)], losses, STEPS, seed))
    detectors.requires_grad_(False)
    detectors.hidden_weight.div_(scale[:, None])
    detectors.hidden_bias.sub_(mean[None] @ detectors.hidden_weight)
    return detectors


def bar_for(detectors: Detectors, traits: Tensor, label: Tensor, share: float) -> Tensor:
    """Return the (K,) logits above which each detector takes `share` of the rows of an average class."""
    logits, order = detectors(traits).sort(dim=0, descending=True)
    weight = 1 / (label.bincount()[label] * len(label.unique()))
    allowed = (weight[order].cumsum(dim=0) <= share).sum(dim=0, keepdim=True)
    return logits.gather(0, allowed.clamp(max=len(label) - 1))[0]
