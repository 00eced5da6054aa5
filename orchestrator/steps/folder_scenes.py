"""Reads one split of a folder of scans. The driver has chosen its scenes, so no other scan is opened."""

from typing import Any

from components.data.folder.reader import Tiles
from components.data.reader import Record
from components.data.settings import FolderSettings
from orchestrator.graph.context import Context, Shards
from orchestrator.steps.scenes import read_scenes


def run(
    context: Context,
    data: FolderSettings,
    names: tuple[str, ...],
    ground: float | None,
    intensity: bool,
    removed: tuple[str, ...],
    **rest: Any,
) -> Shards:
    tiles = Tiles(data, ground, removed)

    def read(name: str) -> Record:
        return tiles.read(name) if intensity else tiles.read(name)._replace(intensity=None)

    return read_scenes(context, names, read, data, removed=removed, **rest)
