"""Each backbone at its full size, from a scan's points to its voxels' features."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.scans import scan
from benchmarks.survey.growth import grown
from benchmarks.timing import Row, Work
from components.backbones.encoder import Encoder
from components.backbones.settings import Backbone, Network

VOXELS = 40_000


def _encoding(encoder: Encoder, voxels: int) -> Work:
    return partial(encoder.encode, scan(voxels, encoder.voxel_size))


def rows(folder: Path) -> Iterator[Row]:
    for settings in Backbone.__subclasses__():
        encoder = Encoder(Network(backbone=settings(), voxel_size=getattr(settings, "cell", Network.voxel_size)))
        yield grown(f"encode {settings.kind}", partial(_encoding, encoder), VOXELS)
