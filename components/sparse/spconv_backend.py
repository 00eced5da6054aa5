"""Runs our layers on spconv, or on spconv-triton, which has the same interface."""

from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from components.sparse.level import Level


def installed() -> str | None:
    """Return the name of the module to use, without importing it."""
    # spconv-triton comes first because `spconv` may be the build without CUDA that the benchmarks install.
    return next((name for name in ("spconv_triton", "spconv") if find_spec(name)), None)


@cache
def library() -> ModuleType:
    if installed() == "spconv_triton":
        import spconv_triton.pytorch

        return spconv_triton.pytorch
    import spconv.pytorch

    return spconv.pytorch


def spconv_layer(spconv: ModuleType, kind: str, weight_shape: torch.Size, key: str) -> nn.Module:
    """Return spconv's counterpart of a layer of ours, without a bias. Layers with the same `key` share a map."""
    out_channels, size, _, _, in_channels = weight_shape
    if kind == "down":
        return spconv.SparseConv3d(in_channels, out_channels, size, stride=2, bias=False, indice_key=key)
    layer = spconv.SparseInverseConv3d if kind == "up" else spconv.SubMConv3d
    return layer(in_channels, out_channels, size, bias=False, indice_key=key)


def suits(kind: str, size: int, level: Level, row_bytes: int) -> bool:
    """Say whether spconv can be given this convolution.

    It reads a weight of size 1 in another layout, and refuses an empty side, and features of 2 GiB. Grids that need
    more than 32 bits are kept from it too, since the check does not cover them.
    """
    x, y, z = _spatial_shape(level)
    fits = level.extents[0] * x * y * z < 2**31 and len(level) * row_bytes < 2**31
    return fits and size > 1 and len(level if kind == "submanifold" else level.coarser) > 0


def convolve(kind: str, feat: Tensor, weight: Tensor, level: Level) -> Tensor:
    """Do what `builtin.convolve` does with the map of this `kind`. Rows are in sorted order on both sides."""
    maps = level.foreign_maps
    if "sites" not in maps:
        sites = level.sort(level.sites).int().contiguous()
        maps["sites"] = library().SparseConvTensor(_no_features(sites), sites, _spatial_shape(level), level.extents[0])
    if kind == "submanifold":
        out = _apply(kind, maps["sites"], feat, weight, f"size{weight.shape[1]}")
        maps["sites"] = _without_features(out)
        return out.features
    if kind == "down":
        out = _apply(kind, maps["sites"], feat, weight, "parents")
        # spconv lists the parents in an order of its own.
        maps["parents"], maps["order"] = _without_features(out), Level(out.indices)
        return maps["order"].sort(out.features)
    if "parents" not in maps:
        # Only a strided convolution makes the map that the inverse one needs.
        convolve("down", feat.new_zeros(len(level), 8), feat.new_zeros(8, 2, 2, 2, 8), level)
    return _apply(kind, maps["parents"], maps["order"].unsort(feat), weight, "parents").features


def _apply(kind: str, sites: Any, feat: Tensor, weight: Tensor, key: str) -> Any:
    layer = _weightless_layer(kind, weight.shape, key)
    # Under autocast spconv would switch to float16, whichever type was asked for.
    with torch.autocast(feat.device.type, enabled=False):
        return torch.func.functional_call(layer, {"weight": weight.contiguous()}, sites.replace_feature(feat))


@cache
def _weightless_layer(kind: str, weight_shape: torch.Size, key: str) -> nn.Module:
    """The layer stays in training mode, in which its maps serve both directions. On `meta` it draws no numbers."""
    spconv = library()
    with torch.device("meta"):
        return spconv_layer(spconv, kind, weight_shape, key)


def _spatial_shape(level: Level) -> list[int]:
    """Even extents drop no site."""
    return list(level.shape or (extent + extent % 2 for extent in level.extents[1:]))


def _no_features(sites: Tensor) -> Tensor:
    return torch.empty(len(sites), 0, device=sites.device)


def _without_features(tensor: Any) -> Any:
    """Keep the sites and the maps, and let the activations go."""
    return tensor.replace_feature(_no_features(tensor.indices))
