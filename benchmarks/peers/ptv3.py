"""A copy of a PTv3 on spconv and torch's own layers, with torch's fused attention, for one scene in evaluation."""

from typing import Any

import spconv.pytorch as spconv
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers.curves import along_curve
from benchmarks.peers.spunet import on_spconv
from components.backbones.inputs import Voxels
from components.backbones.patches import Patches, attend_by_torch, cut
from components.backbones.ptv3 import Block, PTv3


def _plain(layers: Any, feat: Tensor) -> Tensor:
    """Run a layer, or nested containers of them, on torch's own operations."""
    if isinstance(layers, nn.Linear):
        return functional.linear(feat, layers.weight, layers.bias)
    if not isinstance(layers, nn.Sequential):
        return layers(feat)
    for layer in layers:
        feat = _plain(layer, feat)
    return feat


class _Level:
    """Keeps spconv's map and the patches for all of a level's blocks."""

    def __init__(self, sites: Tensor, depth: int, model: PTv3) -> None:
        self.sites, self.depth, self.settings = sites, depth, model.settings
        self.tensor = spconv.SparseConvTensor(sites.float(), sites, (sites[:, 1:].amax(dim=0) + 1).tolist(), 1)
        self.cut: dict[str, Patches] = {}

    def convolve(self, conv: nn.Module, feat: Tensor) -> Tensor:
        self.tensor = conv(self.tensor.replace_feature(feat))
        return self.tensor.features

    def patches(self, block: int) -> Patches:
        if (order := self.settings.orders[block % len(self.settings.orders)]) not in self.cut:
            self.cut[order] = cut(along_curve(self.sites, order, self.depth), [len(self.sites)], self.settings.patch)
        return self.cut[order]


class SpconvPTv3:
    """Computes what `model` does, with the same parameters."""

    def __init__(self, model: Any) -> None:
        self.model, self.stem = model, on_spconv(model.embedding["stem"].conv, "stem").eval()
        blocks = (block for block in model.modules() if isinstance(block, Block))
        # On the CPU spconv adds a bias only in training mode, which otherwise does the same.
        self.convs = {block: on_spconv(block.cpe[0], "cpe") for block in blocks}

    def __call__(self, voxels: Voxels) -> Tensor:
        level = _Level(voxels.sites, int(voxels.sites.max()).bit_length(), self.model)
        feat = functional.gelu(self.model.embedding["stem"].norm(level.convolve(self.stem, voxels.feat)))
        skips = []
        for stage in self.model.enc.values():
            if hasattr(stage, "down"):
                x, y, z = (level.sites[:, 1:].long() >> 1).T
                keys, parent = torch.unique(x << 42 | y << 21 | z, return_inverse=True)
                skips.append((feat, level, parent))
                feat = _plain(stage.down.proj, feat)
                pooled = feat.new_full((len(keys), feat.shape[1]), -torch.inf)
                feat = stage.down.norm(pooled.scatter_reduce_(0, parent[:, None].expand_as(feat), feat, "amax"))
                sites = level.sites.new_empty(len(keys), 4).index_copy_(0, parent, level.sites >> 1)
                level = _Level(sites, max(level.depth - 1, 0), self.model)
            feat = self._blocks(stage, feat, feat, level)
        for stage in reversed(list(self.model.dec.values())):
            skip, level, parent = skips.pop()
            skip = _plain(stage.up.proj_skip, skip)
            feat = self._blocks(stage, _plain(stage.up.proj, feat).index_select(0, parent).add_(skip), skip, level)
        return feat

    def _blocks(self, stage: nn.Module, feat: Tensor, convolved: Tensor, level: _Level) -> Tensor:
        for index, block in enumerate(child for child in stage.children() if isinstance(child, Block)):
            _, linear, norm = block.cpe
            feat = norm(_plain(linear, level.convolve(self.convs[block], convolved))).add_(feat)
            qkv = _plain(block.attn.qkv, block.norm1(feat)).unflatten(1, (3, block.attn.heads, -1))
            feat = _plain(block.attn.proj, attend_by_torch(qkv, level.patches(index))).add_(feat)
            convolved = feat = _plain(block.mlp, block.norm2(feat)).add_(feat)
        return feat
