"""Moves arrays to a device without making the host wait for it."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor


def staged(parts: Sequence[np.ndarray], device: torch.device, dtype: torch.dtype) -> Tensor:
    """Join arrays on the host, in pinned memory if they are bound for a GPU. Any thread may call this."""
    pinned = device.type == "cuda"
    # A new thread would otherwise open the first GPU, whichever one its process trains on.
    with torch.cuda.device(device) if pinned else nullcontext():
        joined = torch.empty(sum(map(len, parts)), *parts[0].shape[1:], dtype=dtype, device="cpu", pin_memory=pinned)
    np.concatenate(parts, out=joined.numpy())
    return joined


def sent(array: np.ndarray, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Return a copy of `array` on `device`."""
    return staged([array], device, dtype).to(device, non_blocking=True)
