"""The four serialisation orders in torch, one bit of one axis at a time."""

import torch
from torch import Tensor


def along_curve(sites: Tensor, order: str, depth: int) -> Tensor:
    scene, *axes = sites.long().T.contiguous()
    if order.endswith("-trans"):
        axes[0], axes[1] = axes[1], axes[0]
    hilbert = order.startswith("hilbert")
    if hilbert:
        axes = _untangled(axes, depth)
    code, parity = scene, torch.zeros_like(scene)
    for bit in reversed(range(depth)):
        for axis in axes:
            parity = parity ^ axis >> bit & 1 if hilbert else axis >> bit & 1
            code = code << 1 | parity
    return code.argsort()


def _untangled(axes: list[Tensor], depth: int) -> list[Tensor]:
    """Skilling's transform: each bit either mirrors the first axis's lower bits, or exchanges them with its own."""
    for bit in range(depth - 1, 0, -1):
        lower = (1 << bit) - 1
        for place in range(3):
            mirrored = (axes[place] >> bit & 1) * lower
            exchanged = (axes[0] ^ axes[place]) & (mirrored ^ lower)
            axes[0] = axes[0] ^ mirrored ^ exchanged
            if place:
                axes[place] = axes[place] ^ exchanged
    return axes
