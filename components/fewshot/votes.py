"""What a point's having no label says about its class."""

import torch
from torch import Tensor
from torch.nn import functional

from components.data.scene import UNLABELLED
from components.fewshot.settings import Probing
from components.fewshot.sight import Sight
from components.inference.traits import smoothed

STRAYS = 0.2
"""Novel points that are taken for a base class can make its labels seem about this incomplete."""
LEAST_MISSING = 1e-5
FEW_GAPS, CAUTION = 0.1, 10
"""With 30% of a scene's base labels missing, a novel class then needs three times the votes of a base class."""


def missing_shares(sight: Sight, chances: Tensor, num_base: int) -> Tensor:
    """Return the (num_base,) share of each base class's points that have no label in this scene.

    It is taken from the surer half of the voxels that (M, C) `chances` give to the class, where few others stray in.
    """
    sure, best = chances.max(dim=1)
    unlabelled, points = sight.unlabelled, sight.count()
    shares = chances.new_zeros(num_base)
    for label in best[best < num_base].unique().tolist():
        surer = (best == label) & (sure >= sure[best == label].median())
        shares[label] = unlabelled[surer].sum() / points[surer].sum()
    return shares


def votes(sight: Sight, chances: Tensor, odds: Tensor, settings: Probing) -> Tensor:
    """Return (M, C) votes for the class of each voxel's unlabelled points, from the voxel and those around it.

    `chances` is (M, C), and `odds` says for each base class how much more common it is than `chances` takes it to be.
    """
    found, caution = torch.zeros_like(chances), 1.0
    if settings.missing:
        missing = missing_shares(sight, chances, len(odds))
        odds = odds * (missing**3 / (missing**2 + STRAYS**2) + LEAST_MISSING)
        # Where labels have gaps, a labelled point speaks for the unlabelled ones beside it.
        voxel, label = (own[sight.given != UNLABELLED] for own in (sight.voxel, sight.given))
        found.index_put_((voxel, label), missing[label], accumulate=True)
        # A base point that is taught as novel does far more harm than a novel one that is left out.
        caution += CAUTION * max(missing[label].mean().item() - FEW_GAPS, 0) if len(label) else 0
    chances = functional.normalize(chances * functional.pad(odds, (0, chances.shape[1] - len(odds)), value=1), p=1)
    found = smoothed(found + chances * sight.unlabelled[:, None], sight.level, settings.smoothing)
    found[:, : len(odds)] *= caution
    return found
