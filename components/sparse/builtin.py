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


def convolve(feat: Tensor, weight: Tensor, pairs: Pairs, dtype: torch.dtype | None = None) -> Tensor:
    """Return (targets, out) from `feat` (sources, in) and `weight` (out, kx, ky, kz, in).

    Both are rounded to `dtype`, if it is given. Sums are made in at least float32.
    """
    dtype = dtype or feat.dtype
    return _Convolve.apply(feat, weight.flatten(1, 3).to(torch.promote_types(dtype, torch.float32)), pairs, dtype)


class _Convolve(torch.autograd.Function):
    """It rounds its own input, so that the gradient is not rounded too."""

    @staticmethod
    def forward(ctx: Any, feat: Tensor, weight: Tensor, pairs: Pairs, dtype: torch.dtype) -> Tensor:
        ctx.save_for_backward(feat := feat.to(dtype), weight)
        ctx.pairs = pairs
        return routines(feat.device).convolve(feat, weight, pairs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
        feat, weight = ctx.saved_tensors
        run, grad = routines(feat.device), grad.to(feat.dtype).contiguous()
        return (
            run.convolve(grad, weight, ctx.pairs.reversed(), back=True) if ctx.needs_input_grad[0] else None,
            run.weight_gradient(feat, grad, ctx.pairs) if ctx.needs_input_grad[1] else None,
            None,
            None,
        )
