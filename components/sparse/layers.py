"""Sparse convolution layers. Each takes features and a `Level`, and picks its back end from their device."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from components.sparse import builtin, cpu, kernels, spconv_backend, spconv_check
from components.sparse.level import Level
from components.sparse.pairs import Pairs


class Norm(nn.BatchNorm1d):
    """Batch norm over sites. A single site has no variance, so it is normalised by the running statistics."""

    def forward(self, feat: Tensor) -> Tensor:
        if self.training and len(feat) < 2:
            return functional.batch_norm(
                feat, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
            )
        return super().forward(feat)

    def folded(self, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the scale and the shift that equal adding `bias` and then this norm in evaluation."""
        assert self.running_mean is not None
        assert self.running_var is not None
        scale = self.weight * torch.rsqrt(self.running_var + self.eps)
        return scale, self.bias - scale * (self.running_mean if bias is None else self.running_mean - bias)


class SparseConv(nn.Module):
    """What the three convolutions share. `weight` is (out, kx, ky, kz, in), as in checkpoints."""

    kind: ClassVar[str]

    def __init__(self, in_channels: int, out_channels: int, size: int, bias: bool) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.size = in_channels, out_channels, size
        bound = 1 / math.sqrt(in_channels * size**3)
        self.weight = nn.Parameter(torch.empty(out_channels, size, size, size, in_channels).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(out_channels)) if bias else None

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, size={self.size}, bias={self.bias is not None}"

    def ends(self, level: Level) -> tuple[Level, Level]:
        """Return the levels of the input and of the output."""
        raise NotImplementedError

    def pairs(self, level: Level) -> Pairs:
        raise NotImplementedError

    def kernel(self) -> Tensor:
        """Return the weight as the convolution reads it."""
        return self.weight

    def forward(
        self, feat: Tensor, level: Level, norm: Norm | None = None, residual: Tensor | None = None, relu: bool = False
    ) -> Tensor:
        """Return `relu(norm(convolution(feat)) + residual)`, leaving out the parts that are not asked for."""
        source, target = self.ends(level)
        _check_shape("features", feat, len(source), self.in_channels)
        if residual is not None:
            _check_shape("residual", residual, len(target), self.out_channels)
        if norm is not None and norm.num_features != self.out_channels:
            raise ValueError(f"the norm must have {self.out_channels} channels, got {norm.num_features}")
        feat = source.sort(feat)
        if feat.device.type == "cpu" and not torch.is_grad_enabled() and not (norm and norm.training):
            residual = None if residual is None else target.sort(residual)
            return target.unsort(self._in_one_pass(feat, level, norm, residual, relu))
        out = target.unsort(self._convolve(feat, level))
        if self.bias is not None:
            out = out + self.bias
        if norm is not None:
            out = norm(out)
        if residual is not None:
            out = out.add_(residual)
        return out.relu_() if relu else out

    def _convolve(self, feat: Tensor, level: Level) -> Tensor:
        dtype = _working_type(feat)
        # spconv has neither bfloat16 nor float64.
        theirs = torch.float32 if dtype == torch.bfloat16 else dtype
        usable = dtype != torch.float64 and spconv_check.trusted(feat.device, theirs)
        row_bytes = max(self.in_channels, self.out_channels) * theirs.itemsize
        if usable and spconv_backend.suits(self.kind, self.size, level, row_bytes):
            out = spconv_backend.convolve(self.kind, feat.to(theirs), self.kernel().to(theirs), level)
        else:
            out = builtin.convolve(feat, self.kernel(), self.pairs(level), dtype)
        return out.to(feat.dtype)

    def _in_one_pass(
        self, feat: Tensor, level: Level, norm: Norm | None, residual: Tensor | None, relu: bool
    ) -> Tensor:
        dtype = _working_type(feat)
        scale, shift = (None, self.bias) if norm is None else norm.folded(self.bias)
        summed = torch.promote_types(dtype, torch.float32)
        scale, shift, residual = (None if part is None else part.to(summed) for part in (scale, shift, residual))
        weight, pairs = self.kernel().flatten(1, 3).to(summed), self.pairs(level)
        out = cpu.convolve(feat.to(dtype), weight, pairs, scale=scale, shift=shift, residual=residual, relu=relu)
        return out.to(feat.dtype)


class SubmanifoldConv(SparseConv):
    """From the sites of `level` to the same sites, with a centred kernel of odd `size`."""

    kind = "submanifold"

    def __init__(self, in_channels: int, out_channels: int, size: int = 3, bias: bool = False) -> None:
        if size < 1 or size % 2 == 0:
            raise ValueError(f"size must be odd and positive, got {size}")
        super().__init__(in_channels, out_channels, size, bias)

    def ends(self, level: Level) -> tuple[Level, Level]:
        return level, level

    def pairs(self, level: Level) -> Pairs:
        return level.neighbours(self.size)


class DownConv(SparseConv):
    """From `level` to `level.coarser`, with size 2 and stride 2."""

    kind = "down"

    def __init__(self, in_channels: int, out_channels: int, bias: bool = False) -> None:
        super().__init__(in_channels, out_channels, 2, bias)

    def ends(self, level: Level) -> tuple[Level, Level]:
        return level, level.coarser

    def pairs(self, level: Level) -> Pairs:
        return level.parents


class UpConv(SparseConv):
    """From `level.coarser` back to `level`. A site with no parent receives nothing."""

    kind = "up"

    def __init__(self, in_channels: int, out_channels: int, bias: bool = False) -> None:
        super().__init__(in_channels, out_channels, 2, bias)

    def ends(self, level: Level) -> tuple[Level, Level]:
        return level.coarser, level

    def pairs(self, level: Level) -> Pairs:
        return level.parents.reversed()


def join(*parts: Tensor) -> Tensor:
    """Concatenate the channels of features (M, C) of one level."""
    if cpu.is_cpu_float32(parts[0]) and not torch.is_grad_enabled():
        return cpu.join(list(parts))
    return torch.cat(parts, dim=1)


def _check_shape(name: str, rows: Tensor, count: int, channels: int) -> None:
    """The kernels check no bounds, so a wrong shape must stop here."""
    if rows.shape != (count, channels):
        raise ValueError(f"{name} must have the shape ({count}, {channels}), got {tuple(rows.shape)}")


def _working_type(feat: Tensor) -> torch.dtype:
    """Return the type to compute in. It follows autocast, but the CPU kernels have at most bfloat16."""
    device = feat.device.type
    if feat.dtype == torch.float64:
        return feat.dtype
    asked = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else feat.dtype
    return asked if device != "cpu" or (asked == torch.bfloat16 and kernels.HAS_BFLOAT16) else torch.float32
