"""The built-in convolution with its gradients: compiled kernels on the CPU, plain torch elsewhere."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from components.sparse import cpu, portable
from components.sparse.pairs import Pairs


def routines(device: torch.device) -> ModuleType:
    """Return the module whose `matches`, `convolve` and `weight_gradient` serve `device`."""
    return cpu if device.type == "cpu" else portable


def convolve(feat: Tensor, weight: Tensor, pairs: Pairs) -> Tensor:
    """Return (targets, out) from `feat` (sources, in) and `weight` (out, kx, ky, kz, in) of the same type."""
    return _Convolve.apply(feat, weight.flatten(1, 3), pairs)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, feat: Tensor, weight: Tensor, pairs: Pairs) -> Tensor:
        ctx.save_for_backward(feat, weight)
        ctx.pairs = pairs
        return routines(feat.device).convolve(feat, weight, pairs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        feat, weight = ctx.saved_tensors
        wants_feat, wants_weight, _ = ctx.needs_input_grad
        run, grad = routines(feat.device), grad.contiguous()
        return (
            run.convolve(grad.to(feat.dtype), weight, ctx.pairs.reversed(), back=True) if wants_feat else None,
            run.weight_gradient(feat, grad, ctx.pairs) if wants_weight else None,
            None,
        )
