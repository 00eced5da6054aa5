"""The occupied sites at one resolution, and the neighbour maps that its layers share."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from components.errors import BadInput
from components.sparse import builtin
from components.sparse.pairs import Pairs, mirrored

Shape = tuple[int, int, int]


class Level:
    """Distinct, non-negative `sites` (M, 4) in any order: the scene, then x, y and z.

    With a spatial `shape`, a site in the last cell of an odd extent has no parent. Without one, every site has.
    Maps are built on first use. They number the rows in sorted order, which keeps neighbours close in memory.
    """

    def __init__(self, sites: Tensor, shape: Shape | None = None) -> None:
        if sites.ndim != 2 or sites.shape[1] != 4 or sites.dtype not in (torch.int32, torch.int64):
            raise ValueError(f"sites must be int32 or int64 of shape (M, 4), got {sites.dtype} {tuple(sites.shape)}")
        self.sites, self.shape = sites, shape
        self.extents = _extents(sites)
        """The largest scene, x, y and z, each plus one."""
        if shape is not None and len(sites) and any(a > b for a, b in zip(self.extents[1:], shape, strict=True)):
            raise ValueError(f"sites span {self.extents[1:]} cells, more than the spatial shape {shape}")
        self._order = _sorting_order(_keys(sites, _strides(self.extents)))
        self._neighbours: dict[int, Pairs] = {}
        self.foreign_maps: dict[str, Any] = {}
        """Where a back end with maps of its own keeps them."""

    def __len__(self) -> int:
        return len(self.sites)

    def sort(self, rows: Tensor) -> Tensor:
        """Reorder `rows` (M, ...) by scene, x, y and z."""
        return rows if self._order is None else rows.index_select(0, self._order)

    def unsort(self, rows: Tensor) -> Tensor:
        """Undo `sort`."""
        return rows if self._order is None else rows.index_select(0, self._rank)

    def sorted(self) -> "Level":
        """Return a level of the sorted sites, on which layers have nothing to reorder."""
        return self if self._order is None else Level(self.sort(self.sites), self.shape)

    def neighbours(self, size: int) -> Pairs:
        """Return the map of a submanifold convolution of odd `size`."""
        if size not in self._neighbours:
            radius, centre = size // 2, size**3 // 2
            # The margin keeps a step off one edge from landing on a site at the other.
            strides = _strides(self.extents, margin=radius)
            reach = torch.arange(-radius, radius + 1, device="cpu")
            steps = _keys(torch.cartesian_prod(reach, reach, reach), strides[1:]).view(-1, size)
            keys = _keys(self.sort(self.sites), strides)
            half = builtin.routines(keys.device).matches(keys, steps[: math.ceil(centre / size)])[:centre]
            self._neighbours[size] = mirrored(half, torch.arange(len(self), dtype=torch.int32, device=keys.device))
        return self._neighbours[size]

    @property
    def coarser(self) -> "Level":
        """The level of the sites' parents at half the resolution, sorted."""
        return self._halved[0]

    @property
    def parents(self) -> Pairs:
        """The map from these sites to `coarser`."""
        return self._halved[1]

    @cached_property
    def parent_rows(self) -> Tensor:
        """(M,) int64: the row of each site's parent in `coarser`, or -1 if it has none."""
        rows = torch.full((len(self),), -1, device=self.sites.device)
        rows[self.parents.source] = self.parents.target.long()
        return self.unsort(rows)

    @cached_property
    def _rank(self) -> Tensor:
        assert self._order is not None
        return torch.empty_like(self._order).scatter_(0, self._order, torch.arange(len(self), device=self.sites.device))

    @cached_property
    def _halved(self) -> tuple["Level", Pairs]:
        sites = self.sort(self.sites)
        rows = torch.arange(len(sites), device=sites.device)
        shape = None
        if self.shape is not None:
            shape = (self.shape[0] // 2, self.shape[1] // 2, self.shape[2] // 2)
            rows = rows[(sites[:, 1:] < 2 * sites.new_tensor(shape)).all(dim=1)]
            sites = sites[rows]
        halves = sites >> torch.arange(4, dtype=sites.dtype, device=sites.device).clamp(max=1)  # all but the scene
        keys, parent = torch.unique(_keys(halves, _strides(self.extents)), return_inverse=True)
        coarse = halves.new_empty(len(keys), 4).index_copy_(0, parent, halves)
        offset = _keys(sites[:, 1:] & 1, (4, 2, 1))
        ordered, by_offset = offset.to(torch.uint8).sort(stable=True)
        starts = torch.searchsorted(ordered, torch.arange(9, dtype=torch.uint8, device=sites.device)).cpu()
        return Level(coarse, shape), Pairs(rows[by_offset].int(), parent[by_offset].int(), starts, len(self), len(keys))


def _extents(sites: Tensor) -> tuple[int, ...]:
    if not len(sites):
        return 1, 1, 1, 1
    # Read together, so that the host waits for the device once.
    lowest, *highest = torch.stack([sites.min(), *(column.max() for column in sites.T)]).tolist()
    if lowest < 0:
        raise ValueError(f"sites must not be negative, got {lowest}")
    return tuple(value + 1 for value in highest)


def _strides(extents: tuple[int, ...], margin: int = 0) -> tuple[int, ...]:
    """Return what the scene, x, y and z each count for in a site's key."""
    scenes, x, y, z = extents[0], *(extent + margin for extent in extents[1:])
    if scenes * x * y * z >= 2**63:
        raise BadInput(
            f"{scenes} scene(s) spanning {extents[1]} x {extents[2]} x {extents[3]} voxels are too large to index with "
            "64 bits. Check the units and the voxel size, and look for stray points."
        )
    return x * y * z, y * z, z, 1


def _keys(sites: Tensor, strides: tuple[int, ...]) -> Tensor:
    keys = torch.zeros(len(sites), dtype=torch.int64, device=sites.device)
    for column, stride in zip(sites.T, strides, strict=True):
        keys.add_(column, alpha=stride)
    return keys


def _sorting_order(keys: Tensor) -> Tensor | None:
    """Return the order that sorts `keys`, or None if they are sorted."""
    if (keys[1:] > keys[:-1]).all():
        return None
    keys, order = keys.sort()
    if (keys[1:] == keys[:-1]).any():
        raise ValueError("sites must be distinct, but one is repeated")
    return order
