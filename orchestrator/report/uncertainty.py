"""95% intervals, and whether a difference stands out of them."""

import math
from collections.abc import Callable, Hashable, Mapping
from statistics import fmean, variance
from typing import Any

import numpy as np

DOUBT = 0.05
Repeats = Mapping[tuple[Hashable, Hashable], float]
"""A score for each pair of a seed and a support set."""


def interval(scores: Repeats) -> float | None:
    """Return the half-width of Student's interval for the mean, or None if nothing was repeated that moves the score.

    Runs that share a seed or a support set are not independent. So each of the two adds the variance of its own means,
    and the degrees of freedom are Satterthwaite's. That counts the remaining noise twice, which errs on the safe side.
    """
    parts = []
    for factor in (0, 1):
        levels = dict.fromkeys(repeat[factor] for repeat in scores)
        means = [fmean(score for repeat, score in scores.items() if repeat[factor] == level) for level in levels]
        if len(means) > 1 and not math.isclose(min(means), max(means), abs_tol=1e-9):
            parts.append((variance(means) / len(means), len(means) - 1))
    if not parts:
        return None
    total = sum(part for part, _ in parts)
    return _half_width(total, total**2 / sum(part**2 / freedom for part, freedom in parts), DOUBT)


def paired_difference(scores: Repeats, reference: Repeats) -> dict[str, Any] | None:
    """Compare the runs that have the same seed and support set."""
    gaps = {repeat: score - reference[repeat] for repeat, score in scores.items() if repeat in reference}
    return _difference(fmean(gaps.values()), interval(gaps)) if gaps else None


def scene_difference(
    ours: np.ndarray, theirs: np.ndarray, score: Callable[[np.ndarray], float], rivals: int
) -> dict[str, Any]:
    """Compare two (scenes, C, C) stacks of confusion matrices, by a jackknife over the scenes.

    `ours` was picked as the best of `rivals` models on these scenes, so the interval is widened by Bonferroni's rule.
    """
    total, their_total, count = ours.sum(axis=0), theirs.sum(axis=0), len(ours)
    gap = score(total) - score(their_total)
    if count < 2:
        return _difference(gap, None)
    without = [score(total - own) - score(their_total - other) for own, other in zip(ours, theirs, strict=True)]
    return _difference(gap, _half_width(variance(without) * (count - 1) ** 2 / count, count - 1, DOUBT / rivals))


def _half_width(squared_error: float, freedom: float, doubt: float) -> float:
    from scipy.special import stdtrit  # which `plan` should not wait for

    return float(stdtrit(freedom, 1 - doubt / 2)) * math.sqrt(squared_error)


def _difference(mean: float, half_width: float | None) -> dict[str, Any]:
    return {"mean": mean, "interval": half_width, "clear": half_width is not None and abs(mean) > half_width}
