"""The full-size sparse networks' forward pass, neighbour maps included, against the same networks on spconv."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import nn

from benchmarks.peers.spunet import SpconvUNet
from benchmarks.scans import voxels
from benchmarks.timing import Row, race
from components.backbones.settings import SpUNetSettings
from components.backbones.spunet import SpUNet

Network = TypeVar("Network", bound=nn.Module)


def settled(make: Callable[[], Network], *inputs: Any) -> Network:
    """Return a random network whose norms fit `inputs`. Otherwise its outputs fade, and any two would agree."""
    torch.manual_seed(0)
    model = make()
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm1d):
            norm.momentum = 1.0
    with torch.no_grad():
        model(*inputs)
    return model.eval()


def spunet(count: int, name: str = "spunet", threads: int = 1) -> Row:
    given = voxels(count)
    ours = settled(lambda: SpUNet(SpUNetSettings(), given.feat.shape[1]), given)
    peer = SpconvUNet(ours).eval()
    with torch.inference_mode():
        return race(name, partial(ours, given), partial(peer, given), threads=threads)


def spunet_threads(count: int) -> Row:
    """spconv stays on one thread, because its results on the CPU are wrong with more."""
    return spunet(count, "spunet_threads", threads=2)
