"""Sparse convolution as torch's gather, matrix product and scatter, differentiated by autograd. It gets our maps."""

import torch
from torch import Tensor

from components.sparse.pairs import Pairs


def convolve(feat: Tensor, weight: Tensor, pairs: Pairs, dtype: torch.dtype) -> Tensor:
    # One gather serves all offsets, since the gradient of each would fill a tensor of the input's size.
    counts = pairs.starts.diff().tolist()
    gathered = feat.index_select(0, pairs.source).split(counts)
    products = [rows @ matrix.T for rows, matrix in zip(gathered, weight.flatten(1, 3).unbind(1), strict=True)]
    return feat.new_zeros(pairs.num_targets, len(weight)).index_add_(0, pairs.target.long(), torch.cat(products))
