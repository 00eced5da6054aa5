"""The generator's four losses (SemABC, equation 12). Features are (rows, d)."""

import torch
from torch import Tensor
from torch.nn import functional

from components.prototypes import farthest_points, group_means

KERNEL_VARIANCES = (2, 5, 10, 20, 40, 80)
PROTOTYPE_SHARE = 0.04


def squared_distances(rows: Tensor) -> Tensor:
    length = rows.square().sum(dim=1)
    return length[:, None] + length - 2 * rows @ rows.T


def discrepancy(real: Tensor, synthetic: Tensor) -> Tensor:
    """Return the maximum mean discrepancy under a sum of Gaussian kernels."""
    distance = squared_distances(torch.cat([real, synthetic]))
    # Floored, because exponentials that underflow are many times slower on a CPU.
    kernels = ((distance / (-2 * variance)).clamp(min=-50).exp() for variance in KERNEL_VARIANCES)
    kernel = sum(kernels, distance.new_zeros(()))
    sign = torch.cat([real.new_full((len(rows),), side / len(rows)) for rows, side in ((real, 1), (synthetic, -1))])
    return (sign @ kernel @ sign).clamp(min=1e-12).sqrt()


def contrast(synthetic: Tensor, positive: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """Return InfoNCE of each synthetic row against its own real row and the real rows of other classes."""
    query = functional.normalize(synthetic) / temperature
    own = (query * functional.normalize(positive)).sum(dim=1, keepdim=True)
    return -torch.cat([own, query @ functional.normalize(negatives).T], dim=1).log_softmax(dim=1)[:, 0].mean()


def feature_prototypes(real: Tensor) -> Tensor:
    """Return the means of the groups around seeds that farthest-point sampling picks among one class's features."""
    _, group = farthest_points(real, max(1, int(PROTOTYPE_SHARE * len(real))))
    return group_means(real, group)


def alignment(prototypes: Tensor, mapped: Tensor) -> Tensor:
    """Return the mean cosine distance, from 0 to 1, between a class's prototypes and its (d,) mapped embedding."""
    return (1 - functional.cosine_similarity(prototypes, mapped[None])).mean() / 2


def consistency(means: Tensor, text: Tensor) -> Tensor:
    """Return how differently the classes are spaced as (classes, d) mean features and as (classes, D) embeddings."""
    return (1 - functional.cosine_similarity(squared_distances(means), squared_distances(text))).sum() / 2
