"""Many prototypes for one class."""

from collections.abc import Callable

import torch
from torch import Tensor


def squared_distances_from(rows: Tensor) -> Callable[[Tensor | int], Tensor]:
    """Return a function from one of (N, d) rows' indices to all their squared distances from it, in one pass."""
    rows = rows - rows.mean(dim=0)  # spares them a cancellation
    length = torch.linalg.vector_norm(rows, dim=1).square()
    return lambda index: torch.addmv(length + length[index], rows, rows[index], alpha=-2).clamp_(min=0)


@torch.no_grad()
def farthest_points(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Sample (N, d) rows by farthest points, from the first. Return the (count,) seeds and each row's nearest one."""
    gap = torch.full((len(rows),), torch.inf, device=rows.device)
    group = torch.zeros(len(rows), dtype=torch.int64, device=rows.device)
    seeds, squared_to = [], squared_distances_from(rows)
    for number in range(count):
        seeds.append(gap.argmax())
        distance = squared_to(seeds[-1])
        group.masked_fill_(distance < gap, number)
        gap = torch.minimum(gap, distance)
    return torch.stack(seeds), group


def group_means(rows: Tensor, group: Tensor) -> Tensor:
    """Return the mean of the (N, d) rows in each group that has any, in the order of the (N,) groups' numbers."""
    member = (group == group.unique()[:, None]).to(rows.dtype)
    return member @ rows / member.sum(dim=1, keepdim=True)
