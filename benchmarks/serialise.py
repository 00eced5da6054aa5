"""Putting voxels in PTv3's four orders."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchmarks.peers import curves as plain
from benchmarks.scans import voxels
from benchmarks.timing import Row, race
from components.backbones import curves
from components.backbones.settings import PTv3Settings


def run(count: int) -> Row:
    sites = voxels(count).sites
    depth = curves.depth_of(sites)

    def orders(along_curve: Callable[..., Tensor]) -> list[Tensor]:
        return [along_curve(sites, order, depth) for order in PTv3Settings.orders]

    ours, peer = partial(orders, curves.along_curve), partial(orders, plain.along_curve)
    return race("serialise", ours, peer, torch.testing.assert_close)
