"""The full-size sparse networks' forward pass, neighbour maps included, against the same networks on spconv."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from benchmarks.peers.ptv3 import SpconvPTv3
from benchmarks.peers.regionplc import SpconvRegionPLC
from benchmarks.peers.spunet import SpconvUNet
from benchmarks.scans import voxels
from benchmarks.timing import Row, race
from components.backbones.ptv3 import PTv3
from components.backbones.settings import PTv3Settings, SpUNetSettings
from components.backbones.spunet import SpUNet
from components.sparse.level import Level
from components.vlm.regionplc import Backbone, spatial_shape
from components.vlm.settings import RegionPLCSettings


def settled[Network: nn.Module](make: Callable[[], Network], *inputs: Any) -> Network:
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


def regionplc(count: int) -> Row:
    given = voxels(count)
    shape = spatial_shape(given.sites[:, 1:].numpy())
    ours = settled(lambda: Backbone(RegionPLCSettings()), given.feat, Level(given.sites, shape))
    peer = partial(SpconvRegionPLC(ours).eval(), given.feat, given.sites, shape)
    with torch.inference_mode():
        return race("regionplc", lambda: ours(given.feat, Level(given.sites, shape)), peer)


def ptv3(count: int) -> Row:
    given = voxels(count)
    ours = settled(lambda: PTv3(PTv3Settings(drop_path=0), given.feat.shape[1]), given)
    peer = SpconvPTv3(ours)
    with torch.inference_mode():
        return race("ptv3", partial(ours, given), partial(peer, given))
