"""Joins SemABC's two branches by a weighted geometric mean, so that either can veto a class."""

from dataclasses import dataclass

import numpy as np

from components.settings import Fraction
from components.zeroshot.opinions import Opinions
from components.zeroshot.settings import Calibration


@dataclass(frozen=True, kw_only=True)
class Geometric(Calibration):
    code = "mylab.calibrator:geometric_mean"

    weight: Fraction = 0.5
    """The fusion branch's share."""


def geometric_mean(settings: Geometric, opinions: Opinions) -> np.ndarray:
    """Return (N, C) probabilities."""
    # Floored, so that two sure branches that disagree leave something to divide by.
    product = (opinions.main ** (1 - settings.weight) * opinions.aux**settings.weight).clip(min=1e-30)
    return product / product.sum(axis=1, keepdims=True)
