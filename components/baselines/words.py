"""Geometric words: clusters of early features, and the sets of them that are typical of a class."""

import numpy as np
import torch
from torch import Tensor

from components.nearest import distances_by_chunk
from components.prototypes import squared_distances_from

CHUNK = 4096
TOLERANCE = 1e-4


def k_means(rows: Tensor, count: int, iterations: int, rng: np.random.Generator) -> Tensor:
    """Return (count, d) centres of (N, d) rows, from a k-means++ start. SciPy's holds every distance at once."""
    centres = _spread_seeds(rows, count, rng)
    settled = TOLERANCE * rows.var(dim=0, correction=0).mean()
    for _ in range(iterations):
        chunks = distances_by_chunk(rows, centres, centres.square().sum(dim=1), CHUNK)
        group = torch.cat([squared.argmin(dim=1) for _, squared in chunks])
        sizes = torch.bincount(group, minlength=count)[:, None]
        means = torch.zeros_like(centres).index_add_(0, group, rows) / sizes.clamp(min=1)
        before, centres = centres, means.where(sizes > 0, centres)
        if (centres - before).square().sum() <= settled:
            break
    return centres


def _spread_seeds(rows: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """Draw each seed with a chance in proportion to its squared distance from those before it."""
    seeds, squared_to = [int(rng.integers(len(rows)))], squared_distances_from(rows)
    gap = torch.full((len(rows),), torch.inf, device=rows.device)
    while len(seeds) < count:
        gap = gap.minimum(squared_to(seeds[-1]))
        reach = gap.double().cumsum(dim=0)
        seeds.append(int(torch.searchsorted(reach, reach[-1] * rng.random())))
    return rows[seeds]


def leading_part(centres: Tensor, energy: float) -> Tensor:
    """Rebuild (H, d) centres from the fewest singular values that make up `energy` of their sum."""
    left, values, right = torch.linalg.svd(centres, full_matrices=False)
    kept = values.cumsum(dim=0) - values < energy * values.sum()
    return left * (values * kept) @ right


def word_sets(counts: Tensor, share: float) -> Tensor:
    """From (C, H) counts, mark each class's most frequent words, until they cover more than `share` of its points."""
    ranked, order = counts.double().sort(dim=1, descending=True, stable=True)
    before = ranked.cumsum(dim=1) - ranked
    kept = (before <= share * ranked.sum(dim=1, keepdim=True)) & (ranked > 0)
    return torch.empty_like(kept).scatter_(1, order, kept)
