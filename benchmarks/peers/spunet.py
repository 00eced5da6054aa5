"""A copy of a SpUNet on spconv's own layers, in which the layers of one level share their map."""

from collections.abc import Iterable
from typing import Any

import spconv.pytorch as spconv
import torch
from torch import Tensor, nn

from components.backbones.inputs import Voxels
from components.backbones.spunet import SpUNet
from components.sparse.spconv_backend import spconv_layer


def on_spconv(conv: Any, key: str) -> nn.Module:
    """Return spconv's layer with the parameters of ours. Layers with the same `key` share a map."""
    layer = spconv_layer(spconv, conv.kind, conv.weight.shape, key)
    layer.weight, layer.bias = conv.weight, conv.bias
    return layer


def _conv_norm(parts: Iterable[Any], key: str, relu: bool = True) -> nn.Module:
    conv, norm = parts
    return spconv.SparseSequential(on_spconv(conv, key), norm, *([nn.ReLU(inplace=True)] if relu else []))


class _Block(spconv.SparseModule):
    def __init__(self, block: Any, key: str) -> None:
        super().__init__()
        self.first = _conv_norm((block.conv1, block.bn1), key)
        self.second = _conv_norm((block.conv2, block.bn2), key, relu=False)
        self.shortcut = nn.Identity() if block.proj is None else _conv_norm(block.proj, key, relu=False)

    def forward(self, tensor: spconv.SparseConvTensor) -> spconv.SparseConvTensor:
        out = self.second(self.first(tensor))
        out.features.add_(self.shortcut(tensor).features).relu_()
        return out


def _blocks(stage: nn.Module, level: int) -> nn.Module:
    return spconv.SparseSequential(*(_Block(block, f"level{level}") for block in stage.children()))


class SpconvUNet(nn.Module):
    """Computes what `model` does, with the same parameters."""

    def __init__(self, model: SpUNet) -> None:
        super().__init__()
        self.stem = _conv_norm(model.conv_input, "stem")
        self.down = nn.ModuleList(_conv_norm(down.children(), f"down{s}") for s, down in enumerate(model.down))
        self.up = nn.ModuleList(_conv_norm(up.children(), f"down{s}") for s, up in enumerate(model.up))
        self.enc = nn.ModuleList(_blocks(stage, s + 1) for s, stage in enumerate(model.enc))
        self.dec = nn.ModuleList(_blocks(stage, s) for s, stage in enumerate(model.dec))

    def forward(self, voxels: Voxels) -> Tensor:
        scenes, *extents = (voxels.sites.amax(dim=0) + 1).tolist()
        # No extent may become odd, or spconv would drop the sites at its end.
        shape = [extent + -extent % 2 ** len(self.down) for extent in extents]
        tensor = self.stem(spconv.SparseConvTensor(voxels.feat, voxels.sites, shape, scenes))
        skips = []
        for down, blocks in zip(self.down, self.enc, strict=True):
            skips.append(tensor.features)
            tensor = blocks(down(tensor))
        for up, blocks in zip(reversed(self.up), reversed(self.dec), strict=True):
            tensor = up(tensor)
            tensor = blocks(tensor.replace_feature(torch.cat([tensor.features, skips.pop()], dim=1)))
        return tensor.features
