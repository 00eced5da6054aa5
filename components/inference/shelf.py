"""Keeps a scan of any size so that the points of any place can be fetched, and their labels put back in order."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from components.data.formats.frame import Frame
from components.data.formats.scan import Scan, finite_rows
from components.data.scene import UNLABELLED
from components.inference.passes import Labelled
from components.inference.spool import Spool
from components.inference.tiling import CELL, Runs, first_of_each

BLOCK = 1_000_000
FIELDS = {"color": ("u1", (3,)), "normal": ("f4", (3,)), "intensity": ("f4", ())}
RESULT = np.dtype([("label", "i4"), ("confidence", "f4")])
STRAY_VOXELS = 256
"""Points beyond a gap this wide have no say in where the grid's corner is."""
INSET = np.array([0.3183, 0.4142, 0.5772])
"""Millimetres from the grid's corner to the scan's, so that no point is on a voxel's face, or ties for its centre."""


class Shelf:
    """`add` each stretch, `arrange`, `put` the labels of all runs, and read them back."""

    def __init__(self, fields: Sequence[str], voxel_size: float, folder: Path | None = None) -> None:
        self.fields, self.voxel_size = fields, voxel_size
        dtype = np.dtype([("mm", "i8", (3,)), ("row", "i4"), *((name, *FIELDS[name]) for name in fields)])
        self.points, self.results = Spool(dtype, folder), Spool(RESULT, folder)
        self.corner = np.zeros(3, dtype=np.int64)
        self._blocks: list[tuple[int, int, int]] = []  # its first row in the spools, its finite points, all its points
        self._spans: list[list[np.ndarray]] = [[], [], []]

    def close(self) -> None:
        self.points.close()
        self.results.close()

    def add(self, scan: Scan, frame: Frame) -> None:
        """A field that the scan lacks is zero."""
        for first in range(0, max(len(scan), 1), BLOCK):
            rows = finite_rows(scan.coord[first : first + BLOCK])
            points = np.zeros(len(rows), self.points.dtype)
            points["mm"], points["row"] = frame.millimetres(scan, first + rows), rows
            for name in self.fields:
                if (values := getattr(scan, name)) is not None:
                    values = values.take(first + rows, axis=0)
                    points[name] = (
                        frame.turned(np.nan_to_num(values, posinf=0, neginf=0)) if name == "normal" else values
                    )
            for spans, axis in zip(self._spans, points["mm"].T, strict=True):
                ordered = np.sort(axis)
                spans.append(self._merged(ordered, ordered, np.ones(len(rows), dtype=np.int64)))
            self._blocks.append((self.points.length, len(rows), min(BLOCK, len(scan) - first)))
            self.points.append(points)
            self.results.append(np.zeros(len(rows), RESULT))

    def arrange(self) -> Runs:
        """Sort each block by cell, and return where each cell's points are."""
        found = [(np.empty((0, 3), dtype=np.int64), np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int64))]
        if self.points.length:
            self.corner = self._find_corner()
        for start, points in self._filled():
            cells = np.floor(self.metres(points) / (CELL * self.voxel_size)).astype(np.int64)
            # Cells that are very far apart may share a key, which only makes more runs.
            order = np.argsort((cells[:, 0] << 42) + (cells[:, 1] << 21) + cells[:, 2])
            self.points.write(start, points.take(order))
            firsts = first_of_each(cells.take(order, axis=0))
            found.append((cells[order[firsts]], start + firsts, np.diff(firsts, append=len(order))))
        return Runs(*map(np.concatenate, zip(*found, strict=True)))

    def metres(self, points: np.ndarray) -> np.ndarray:
        """Return the (N, 3) float64 places of stored points, from the grid's corner."""
        return (points["mm"] - self.corner + INSET) / 1000

    def put(self, runs: Runs, label: np.ndarray, confidence: np.ndarray | float) -> None:
        results = np.empty(len(label), RESULT)
        results["label"], results["confidence"] = label, confidence
        self.results.scatter(runs.start, runs.count, results)

    def all_labels(self) -> Labelled:
        return Labelled(*map(np.concatenate, zip(*self.labels(), strict=True)))

    def labels(self) -> Iterator[Labelled]:
        """Yield the labels in the scan's order, a block at a time."""
        for start, finite, size in self._blocks:
            results = np.full(size, np.array((UNLABELLED, 0), RESULT))
            results[self.points.read(start, finite)["row"]] = self.results.read(start, finite)
            yield Labelled(results["label"].copy(), results["confidence"].copy())

    def sample(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Return points from all over the scan, and their labels."""
        step = max(1, -(-self.points.length // most))
        points, labels = [np.empty(0, self.points.dtype)], [np.empty(0, dtype=np.int32)]
        for start, block in self._filled():
            points.append(block[::step].copy())
            labels.append(self.results.read(start, len(block))["label"][::step].copy())
        return np.concatenate(points), np.concatenate(labels)

    def _filled(self) -> Iterator[tuple[int, np.ndarray]]:
        return ((start, self.points.read(start, finite)) for start, finite, _ in self._blocks if finite)

    def _find_corner(self) -> np.ndarray:
        """Return the lowest corner of the points that are in the fullest span of every axis."""
        fullest = []
        for spans in self._spans:
            joined = np.concatenate(spans)
            merged = self._merged(*joined[np.argsort(joined[:, 0])].T)
            fullest.append(merged[merged[:, 2].argmax()])
        low, high, counts = np.array(fullest).T
        if (counts == self.points.length).all():
            return low
        bulk = (
            points["mm"][((points["mm"] >= low) & (points["mm"] <= high)).all(axis=1)] for _, points in self._filled()
        )
        corners = [points.min(axis=0) for points in bulk if len(points)]
        return np.min(corners, axis=0) if corners else low

    def _merged(self, lows: np.ndarray, highs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Join spans of one axis, sorted by `lows`, that no wide gap parts. Returns rows of low, high and count."""
        reached = np.maximum.accumulate(highs)
        apart = lows[1:] - reached[:-1] > 1000 * STRAY_VOXELS * self.voxel_size
        firsts = np.flatnonzero(np.append(True, apart)[: len(lows)])
        return np.stack([lows[firsts], np.maximum.reduceat(highs, firsts), np.add.reduceat(counts, firsts)], axis=1)
