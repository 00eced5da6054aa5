"""A copy of RegionPLC's backbone on spconv's own layers, in which the layers of one level share their map."""

from typing import Any

import spconv.pytorch as spconv
import torch
from torch import Tensor, nn

from benchmarks.peers.spunet import on_spconv
from components.sparse.layers import SparseConv
from components.sparse.level import Shape
from components.vlm.regionplc import Backbone


def _chain(layers: Any, key: str) -> nn.Module:
    return spconv.SparseSequential(*(on_spconv(part, key) if isinstance(part, SparseConv) else part for part in layers))


class _Block(spconv.SparseModule):
    def __init__(self, block: Any, key: str) -> None:
        super().__init__()
        self.branch = _chain(block.conv_branch, key)
        self.shortcut = block.i_branch and block.i_branch[0].weight.flatten(1)

    def forward(self, tensor: spconv.SparseConvTensor) -> spconv.SparseConvTensor:
        feat = tensor.features
        out = self.branch(tensor.replace_feature(feat))
        out.features.add_(feat if self.shortcut is None else feat @ self.shortcut.T)
        return out


def _blocks(stage: nn.Module, level: int) -> nn.Module:
    return spconv.SparseSequential(*(_Block(block, f"level{level}") for block in stage.children()))


class _UNet(nn.Module):
    def __init__(self, unet: Any, level: int) -> None:
        super().__init__()
        self.blocks, self.inner = _blocks(unet.blocks, level), unet.u and _UNet(unet.u, level + 1)
        if self.inner:
            self.down, self.up = _chain(unet.conv, f"down{level}"), _chain(unet.deconv, f"down{level}")
            self.tail = _blocks(unet.blocks_tail, level)

    def forward(self, tensor: spconv.SparseConvTensor) -> spconv.SparseConvTensor:
        tensor = self.blocks(tensor)
        if not self.inner:
            return tensor
        skip, back = tensor.features, self.up(self.inner(self.down(tensor)))
        return self.tail(back.replace_feature(torch.cat([skip, back.features], dim=1)))


class SpconvRegionPLC(nn.Module):
    """Computes what `model` does, with the same parameters."""

    def __init__(self, model: Backbone) -> None:
        super().__init__()
        self.stem, self.unet, self.end = _chain(model.input_conv, "level0"), _UNet(model.unet, 0), model.output_layer

    def forward(self, feat: Tensor, sites: Tensor, shape: Shape) -> Tensor:
        return self.end(self.unet(self.stem(spconv.SparseConvTensor(feat, sites, list(shape), 1))).features)
