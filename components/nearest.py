"""The search for nearest rows in feature space, where a tree is no help."""

from collections.abc import Iterator

import torch
from torch import Tensor


def distances_by_chunk(rows: Tensor, others: Tensor, length: Tensor, size: int) -> Iterator[tuple[int, Tensor]]:
    """Yield, for each `size` of (N, d) rows, the first one's index and their (size, K) distances from (K, d) `others`.

    `length` is the others' (K,) squared lengths. The distances are squared, and lack the row's own squared length,
    which changes no order.
    """
    for start in range(0, len(rows), size):
        yield start, torch.addmm(length, rows[start : start + size], others.T, alpha=-2)
