"""A training step of each full-size network: neighbour search, forward, backward and Adam's update."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import partial
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers import autograd
from benchmarks.peers.points import plain_torch
from benchmarks.scans import crops, voxels
from benchmarks.timing import Row, alike, race
from components.backbones.inputs import Voxels
from components.backbones.settings import Backbone, ConvPointSettings, FKAConvSettings, KPConvSettings, SpUNetSettings
from components.parts import build
from components.sparse import builtin

Setting = Callable[[], AbstractContextManager]


def _stepper(model: nn.Module, given: Voxels, setting: Setting) -> Callable[[], list[Tensor]]:
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    target = given.feat[:, :3].argmax(dim=1)

    def step() -> list[Tensor]:
        torch.default_generator.manual_seed(0)
        optimiser.zero_grad()
        with setting():
            out = model(given)
        functional.cross_entropy(out, target).backward()
        optimiser.step()
        # The gradient of the first parameter has come through the whole network.
        return [out.detach(), next(found.grad for found in model.parameters() if found.grad is not None)]

    return step


def _race(name: str, settings: Backbone, given: Voxels, theirs: Setting) -> Row:
    torch.manual_seed(0)
    model = build(settings, given.feat.shape[1])
    return race(name, _stepper(model, given, nullcontext), _stepper(deepcopy(model), given, theirs), alike)


def spunet(count: int) -> Row:
    """spconv has no backward pass on the CPU."""
    plain = partial(mock.patch.object, builtin, "convolve", autograd.convolve)
    return _race("spunet_train", SpUNetSettings(), voxels(count), plain)


def spunet_bfloat16(count: int) -> Row:
    """The peer is our own step in float32. A deep, untrained network's gradient is too sensitive to compare."""
    torch.manual_seed(0)
    model, given = build(SpUNetSettings(), 6), voxels(count)
    ours = _stepper(deepcopy(model), given, partial(torch.autocast, "cpu", torch.bfloat16))
    return race(
        "spunet_bfloat16", ours, _stepper(model, given, nullcontext), lambda one, other: alike(one[0], other[0])
    )


def fkaconv(points: int) -> Row:
    return _race("fkaconv", FKAConvSettings(), crops(points, 8192, 0.04), plain_torch)


def convpoint(points: int) -> Row:
    return _race("convpoint", ConvPointSettings(), crops(points, 8192, 0.04), plain_torch)


def kpconv(points: int) -> Row:
    return _race("kpconv", KPConvSettings(), crops(points, 5768, 0.06), plain_torch)
