"""What the kernels are timed on: a real ScanNet scan where `ANYSHOT3D_SAMPLES` has one, else a generated room."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from benchmarks.room import scanned_room
from components.backbones.inputs import Voxels
from components.data.raw.mesh import read_mesh
from components.data.scene import Scene
from components.sparse.voxels import voxelise

GAP = 1.0
"""Metres between copies of the room."""


def mesh_path() -> Path | None:
    folder = os.environ.get("ANYSHOT3D_SAMPLES")
    return min(Path(folder).glob("scannet-raw/scans/*/*_vh_clean_2.ply"), default=None) if folder else None


def _room() -> Scene:
    return _read(mesh_path())


@cache
def _read(path: Path | None) -> Scene:
    if path:
        return Scene(**read_mesh(path))
    room = scanned_room(100_000)
    colour, normal = np.hsplit(room.feat.numpy(), 2)
    unit = normal / np.linalg.norm(normal, axis=1, keepdims=True)
    # Anywhere in their cells: on a lattice, the smallest shift of the grid would merge whole planes of points.
    coord = room.coord.numpy() + np.random.default_rng(0).uniform(0, 0.02, room.coord.shape).astype(np.float32)
    return Scene(coord, ((colour + 1) * 127.5).astype(np.uint8), unit)


def scan(points: int, cell: float | None = None) -> Scene:
    """Return a part of the room, or copies of it side by side. With `cell`, a cell of that size has one point."""
    room = replace(_room(), coord=_room().coord - _room().coord.min(axis=0))
    if cell:
        room = room.take(voxelise(room.coord, cell, np.zeros(3)).picks)
    whole, rest = divmod(points, len(room))
    middle = room.coord.max(axis=0) * (0.3, 0.3, 0.4)
    part = np.sort(np.linalg.norm(room.coord - middle, axis=1).argsort(kind="stable")[:rest])
    found = room.take(np.concatenate([np.tile(np.arange(len(room)), whole), part]))
    # Copies lie whole cells apart, so that each falls on the grid as the first does.
    pitch = np.ceil((room.coord[:, 0].max() + GAP) / (cell or 1)) * (cell or 1)
    coord = found.coord.astype(np.float64)
    coord[:, 0] += np.arange(points) // len(room) * pitch
    return replace(found, coord=coord.astype(np.float32))


def voxels(count: int, cell: float = 0.02) -> Voxels:
    """Return `count` voxels with colour and normals. They are sorted, which is the kinder order for spconv."""
    # Rounding merges a few of a copy's cells.
    scene = scan(count + count // 100, cell)
    grid = voxelise(scene.coord, cell, np.zeros(3))
    scene, cells = scene.take(grid.picks[:count]), grid.cells[:count] - grid.cells[:count].min(axis=0)
    feat = np.hstack([scene.color / np.float32(127.5) - 1, scene.normal])
    return Voxels(*map(torch.from_numpy, (np.insert(cells, 0, 0, axis=1), scene.coord, feat)))


def crops(points: int, size: int, cell: float) -> Voxels:
    """Return a batch of `points` voxels, in crops of at most `size` around random spots."""
    room, rng = voxels(len(voxelise(_room().coord, cell).picks), cell), np.random.default_rng(0)
    coord, counts = room.coord, [min(size, points - first) for first in range(0, points, size)]
    near = [(coord - coord[rng.integers(len(coord))]).norm(dim=1).argsort()[:count].sort().values for count in counts]
    rows = torch.cat(near)
    sites = room.sites[rows]
    sites[:, 0] = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return Voxels(sites, coord[rows], room.feat[rows])
