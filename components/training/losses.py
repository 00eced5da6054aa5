"""Losses on given labels. `logits` is (N, C), and `target` is (N,) with -1 for points that do not count."""

import torch
from torch import Tensor
from torch.nn import functional

from components.data.scene import UNLABELLED
from components.sparse.cpu import is_cpu_float32
from components.sparse.voxels import sorted_rows


def cross_entropy(logits: Tensor, target: Tensor, class_weight: Tensor | None = None) -> Tensor:
    return functional.cross_entropy(logits, target, class_weight, ignore_index=UNLABELLED)


def lovasz_softmax(logits: Tensor, target: Tensor) -> Tensor:
    """Return the Lovász extension of 1 - IoU (Berman et al., 2018), averaged over the classes in `target`."""
    counted = target != UNLABELLED
    probability, target = logits[counted].softmax(dim=1), target[counted]
    present = target.unique()
    member = (target == present[:, None]).to(probability.dtype)  # (present, N)
    error = (member - probability.T[present]).abs()
    with torch.no_grad():
        order = _largest_first(error)
        hits = member.gather(1, order).cumsum(dim=1)
        size = hits[:, -1:]
        misses = torch.arange(1, len(target) + 1, device=logits.device) - hits
        jaccard = 1 - (size - hits) / (size + misses)
        # An error weighs what it adds to the loss when the larger ones have already been made.
        weight = torch.empty_like(error).scatter_(1, order, jaccard.diff(dim=1, prepend=torch.zeros_like(size)))
    return (error * weight).sum(dim=1).mean()


def _largest_first(error: Tensor) -> Tensor:
    """Return the stable order of each row of (C, N) numbers that are not negative."""
    if not is_cpu_float32(error):
        return error.argsort(dim=1, descending=True, stable=True)
    # Such numbers sort as their bits do.
    tagged = (~error.view(torch.int32)).long() << 32 | torch.arange(error.shape[1])
    return torch.from_numpy(sorted_rows(tagged.numpy(), 32))
