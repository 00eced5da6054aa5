"""The full-size SpUNet's forward and backward pass on a GPU, maps included: the built-in back end and spconv-triton."""

import runpy
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from unittest import mock

import torch
from torch import Tensor, nn

from benchmarks.scans import voxels
from benchmarks.timing import Row, alike, race
from components.backbones.settings import SpUNetSettings
from components.backbones.spunet import SpUNet
from components.sparse import spconv_check

TOLERANCE = 0.43
"""Rounding to 16 bits flips some ReLUs, which moves a deep network's gradients far. This keeps the cosine above 0.9."""


def on_spconv_triton(model: SpUNet) -> nn.Module:
    """Return the CPU rows' peer, with spconv-triton where that imports spconv."""
    aliases = {f"spconv{part}": import_module(f"spconv_triton{part}") for part in ("", ".pytorch")}
    with mock.patch.dict(sys.modules, aliases):
        return runpy.run_module("benchmarks.peers.spunet")["SpconvUNet"](model)


def run(count: int, device: str = "cuda") -> Row:
    """In float16 on a GPU, which is spconv-triton's quickest type."""
    gpu, given = device == "cuda", voxels(count).to(torch.device(device))
    torch.manual_seed(0)
    model = SpUNet(SpUNetSettings(), given.feat.shape[1]).to(device)
    # Scaled so that the weights' gradients stay within float16's range.
    grad = torch.randn(count, model.out_channels, device=device) / count**0.5

    def side(network: nn.Module) -> Callable[[], list[Tensor]]:
        def step() -> list[Tensor]:
            with torch.autocast(device, torch.float16, enabled=gpu):
                out = network(given)
            # The first gradient has come through the whole network.
            return [out.detach(), torch.autograd.grad(out, list(model.parameters()), grad.to(out.dtype))[0]]

        return step

    ours, peer = side(model), side(on_spconv_triton(model))
    with mock.patch.object(spconv_check, "trusted", return_value=False):
        return race("gpu_spunet", ours, peer, partial(alike, tolerance=TOLERANCE), gpu=gpu)
