"""The scenes of a folder: whole scans named `<file>`, and tiles of them named `<file>@<column>,<row>`."""

import json
import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from components.data.classes import relabel
from components.data.folder.labelled import class_of_points, read_labelled
from components.data.folder.listing import files_of, scans_by_split
from components.data.folder.split import Tile, hold_out, tiles_of
from components.data.folder.survey import Survey, survey, tile_values
from components.data.ground import above_ground
from components.data.reader import Record
from components.data.scene import UNLABELLED
from components.data.settings import IGNORE, OTHER, FolderSettings, Split
from components.settings import BadSetting

Remember = Callable[[list[Path], list[Any], Callable[[], Any]], Any]
"""Given some files, a question about them and how to find the answer, returns that. Both are JSON values."""
FEWEST_POINTS = 100
"""A tile with fewer labelled points is a sliver at a scan's edge, which is not worth a training step."""
MOST_POINTS = 2_000_000
"""Larger scans are scored tile by tile."""
SPACINGS = (1e-5, 5.0)
"""In metres. No scanner's points lie nearer or further apart than these."""
MOST_LISTED = 40


class ScanFolder:
    def __init__(self, settings: FolderSettings, remember: Remember = lambda files, question, find: find()) -> None:
        self.settings, self.remember = settings, remember

    def names(self, split: Split) -> list[str]:
        return self._scenes[split]

    def files(self, name: str) -> list[Path]:
        return files_of(self.settings, _parts(name)[0])

    def read(self, name: str) -> Record:
        return Tiles(self.settings).read(name)

    @cached_property
    def surveys(self) -> dict[str, Survey]:
        """Of every scan that is used."""
        found = {scan: self._ask(scan, survey) for scans in self._scans.values() for scan in scans}
        for scan, own in found.items():
            if own["spacing"] and not SPACINGS[0] < own["spacing"] < SPACINGS[1]:
                cause = f"read like this, the points of {scan} lie {own['spacing']:.3g} m apart. Name their unit"
                raise BadSetting("units", f"{cause}, or if they are degrees, project them")
        return found

    @cached_property
    def _scans(self) -> dict[Split, list[str]]:
        return scans_by_split(self.settings)

    def _ask(self, scan: str, function: Callable[..., Any], *arguments: float) -> Any:
        data = self.settings
        question = [function.__name__, *arguments, Path(scan).suffix, data.label_field, data.label_file]
        return self.remember(
            files_of(data, scan),
            [*question, data.units, data.up, data.columns],
            lambda: function(read_labelled(data, scan), *arguments),
        )

    @cached_property
    def _scenes(self) -> dict[Split, list[str]]:
        self._check_values()
        data, by_area = self.settings, self.settings.split_by == "area"
        shares = {"test": 0 if data.test else data.test_share, "tune": 0 if data.tune else data.tune_share}
        labelled = filter(self._labelled, self._scans["train"])
        places = {place for scan in labelled for place in (self._tiles(scan) if by_area else [self._originals[scan]])}
        held = hold_out(places, shares)
        scenes: dict[Any, list[str]] = {split: [] for split in self._scans}
        for named, scans in self._scans.items():
            for scan in scans:
                if named == "train" and by_area:
                    for tile in self._tiles(scan):
                        scenes[held.get(tile, named)].append(f"{scan}@{tile}")
                else:
                    split = held.get(self._originals[scan], named)
                    scenes[split] += self._pieces(scan, split)
        if not scenes["train"]:
            cause = f"no scan or tile that is left to train on has {FEWEST_POINTS} points that are not ignored"
            raise BadSetting("train", cause)
        if not scenes["test"] and not data.test:
            remedy = "Make data.tile smaller" if by_area else "Set data.split_by to area"
            raise BadSetting("test", f"there is only one {'tile' if by_area else 'scan'} to split. {remedy}")
        return scenes

    @cached_property
    def _originals(self) -> dict[str, str]:
        """For each scan, the first that has the same size and labels: itself, unless it is a copy in some format."""
        first: dict[str, tuple[str, Split]] = {}
        originals = {}
        for split, scans in self._scans.items():
            for scan in scans:
                found = self.surveys[scan]
                size = np.subtract(found["high"], found["low"]).round(2).tolist()
                # Tiles of a regular grid can be alike in all but their place.
                place = np.round(found["low"], 1).tolist() if self.settings.split_by == "area" else None
                traits = json.dumps([found["points"], found["values"], size, place])
                originals[scan], own = first.setdefault(traits, (scan, split))
                if own != split:
                    raise BadSetting(split, f"{scan} is a copy of {originals[scan]}, which is in data.{own}")
        return originals

    def _pieces(self, scan: str, split: str) -> list[str]:
        """A scan is scored whole while it fits, as `predict` would label it."""
        found = self.surveys[scan]
        is_wide = max(np.subtract(found["high"], found["low"])[:2]) > self.settings.tile
        if is_wide and (split in ("train", "vlm") or found["points"] > MOST_POINTS):
            return [f"{scan}@{tile}" for tile in self._tiles(scan)]
        return [scan] if self._labelled(scan) else []

    @cached_property
    def _ignored(self) -> set[int]:
        return {value for value, name in self.settings.labels if name == IGNORE}

    def _labelled(self, scan: str) -> int:
        return sum(count for value, count in self.surveys[scan]["values"] if value not in self._ignored)

    def _tiles(self, scan: str) -> list[str]:
        """Return those that have enough labelled points."""
        points: Counter[str] = Counter()
        for column, row, value, count in self._ask(scan, tile_values, self.settings.tile):
            points[f"{column},{row}"] += count * (value not in self._ignored)
        return [tile for tile, count in points.items() if count >= FEWEST_POINTS]

    def _check_values(self) -> None:
        mapped, points, first = dict(self.settings.labels), Counter[int](), dict[int, str]()
        for scan, found in self.surveys.items():
            unmapped = {value: count for value, count in found["values"] if value not in mapped}
            points.update(unmapped)
            first = dict.fromkeys(unmapped, scan) | first
        if points:
            listed = [f"{value} ({count:,} points)" for value, count in sorted(points.items())[:MOST_LISTED]]
            more = f" and {len(points) - MOST_LISTED:,} more" if len(points) > MOST_LISTED else ""
            raise BadSetting(
                "labels",
                f"the scans have values that the map lacks: {', '.join(listed)}{more}, as in {first[min(points)]}. "
                f"Give each a class, `{OTHER}` or `{IGNORE}`",
            )


class Tiles:
    """Reads scenes, and keeps the last scan so that it is opened once for all its tiles."""

    def __init__(self, settings: FolderSettings, ground: float | None = None, removed: tuple[str, ...] = ()) -> None:
        """With `ground`, its cell, heights are found: in the whole scan, but without the `removed` classes."""
        self.settings, self.ground, self.removed = settings, ground, removed
        self.last: tuple[str, Record, dict[Tile, np.ndarray]] | None = None

    def read(self, name: str) -> Record:
        scan, tile = _parts(name)
        if self.last is None or self.last[0] != scan:
            self.last = None  # so that two scans are never held
            self.last = scan, *self._open(scan)
        _, record, rows = self.last
        return record if tile is None else record.take(rows[tile])

    def _open(self, name: str) -> tuple[Record, dict[Tile, np.ndarray]]:
        data, scan = self.settings, read_labelled(self.settings, name)
        color = np.zeros(scan.coord.shape, dtype=np.uint8) if scan.color is None else scan.color
        record = Record(scan.coord, color, class_of_points(data, scan), intensity=scan.intensity)
        if self.ground:
            kept = relabel(record.label, data.classes, self.removed) == UNLABELLED
            heights = np.zeros(len(kept), dtype=np.float32)
            if kept.any():
                heights[kept] = above_ground(scan.coord[kept], self.ground)
            record = record._replace(above_ground=heights)
        tiles, of_point = tiles_of(scan.coord, scan.corner, data.tile)
        rows = np.split(np.argsort(of_point, kind="stable"), np.bincount(of_point).cumsum()[:-1])
        return record, dict(zip(tiles, rows, strict=True))


def _parts(name: str) -> tuple[str, Tile | None]:
    match = re.fullmatch(r"(.+)@(-?\d+),(-?\d+)", name, re.DOTALL)
    return (match[1], (int(match[2]), int(match[3]))) if match else (name, None)
