"""Scoring 100 pairs of β and ρ, against three plain passes that each score one."""

from itertools import product

import numpy as np
from scipy.special import softmax

from benchmarks.timing import Row, race
from components.training.metrics import confusion
from components.zeroshot.adaptive import calibrate
from components.zeroshot.crossings import find_crossings
from components.zeroshot.opinions import Opinions
from components.zeroshot.settings import AdaptiveSettings

CLASSES = 20
PAIRS = list(product(np.geomspace(0.3, 20, 10).tolist(), np.linspace(0, 2, 10).tolist()))


def scene(points: int) -> tuple[Opinions, np.ndarray]:
    """Return two noisy views of the truth, which disagree on about a third of the points, and that truth."""
    rng = np.random.default_rng(0)
    truth = rng.integers(CLASSES, size=points)
    noise = rng.standard_normal((2, points, CLASSES), dtype=np.float32)
    main, aux = softmax(2 * noise + 5.7 * np.eye(CLASSES, dtype=np.float32)[truth], axis=2)
    return Opinions(main, aux, noise[0, :, 0], np.arange(CLASSES) < 16), truth


def run(points: int) -> Row:
    """Every point is its own voxel, which is the worst case for us. Our time includes all preparation."""
    opinions, truth = scene(points)

    def ours() -> list[np.ndarray]:
        best, voxel = opinions.main.argmax(axis=1), np.arange(points)
        crossings = find_crossings(best, *opinions.disputed(), voxel, truth, "kurtosis")
        return [crossings.confusion(beta, rho) for beta, rho in PAIRS]

    def peer() -> list[np.ndarray]:
        labels = (calibrate(AdaptiveSettings(beta=b, rho=r), opinions).argmax(axis=1) for b, r in PAIRS[::44])
        return [confusion(truth, label, CLASSES) for label in labels]

    return race("calibration", ours, peer, lambda found, expected: np.testing.assert_array_equal(found[::44], expected))
